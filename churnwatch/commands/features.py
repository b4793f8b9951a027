import sys
from datetime import datetime

import click

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.file_options import with_file_options
from churnwatch.options import FOLD, SERVICES, TIME, in_zone, with_settings


@click.command("features")
@click.argument("source", required=False)
@click.option("--at", type=TIME, help="Use the events up to this time. The default is all of them.")
@click.option("--subscriber", metavar="ID", multiple=True, help="Only this one: from Redis, unless SOURCE is given.")
@with_settings(*SERVICES, *FOLD)
@with_file_options
def command(settings: Settings, source: str | None, at: datetime | None, subscriber: tuple[str, ...]) -> None:
    """Write subscribers' features as CSV, from history or from Redis."""
    from churnwatch.features.rows import write_csv

    if source is None and (at or not subscriber):
        raise click.UsageError("Name a folder of history, or give --subscriber, without --at, to read Redis.")
    if source is None:
        from churnwatch.stream.redis_client import connect
        from churnwatch.stream.view_reading import read_view

        redis = connect(settings)
        found = {wanted: row for wanted in subscriber if (row := read_view(redis, settings, wanted))}
    else:
        from churnwatch.features.files import History
        from churnwatch.features.history_fold import feature_rows

        found = feature_rows(History(source, settings), settings, in_zone(at, settings))
    if unknown := [wanted for wanted in subscriber if wanted not in found]:
        where = source or f"Redis, under the namespace {settings.namespace}"
        raise ChurnwatchError(f"There is no subscriber {unknown[0]!r} in {where}. Ids are text: leading zeros count.")
    rows = [found[wanted] for wanted in subscriber or sorted(found)]
    write_csv(rows, tuple(sorted(set(settings.windows))), sys.stdout, scored=source is None)
