"""Commands read history from files or from the input topics alike."""

from pathlib import Path

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.stream.topic_history import TopicHistory


def open_history(source: str | Path | None, settings: Settings) -> tuple[History | TopicHistory, Settings]:
    """The files of `source`, or else the topics, whose number of partitions then replaces that of the settings."""
    if source is not None:
        return History(source, settings), settings
    if not settings.broker:
        raise ChurnwatchError("Name a folder of history, or give --broker to read the topics.")
    history = TopicHistory(settings)
    if not history.count:
        raise ChurnwatchError("The input topics are empty. Fill them with `churnwatch ingest`, or name a folder.")
    return history, history.settings
