"""`churnwatch ingest`: files, a folder that keeps filling, or the operator's own topics, to our topics."""

import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.file_options import with_file_options
from churnwatch.options import KAFKA, with_settings

if TYPE_CHECKING:
    from churnwatch.stream.relay import Relay
    from churnwatch.stream.watch import Watcher


@click.command()
@click.argument("path", required=False)
@click.option("--dry-run", is_flag=True, help="Print the events as JSON Lines, and send nothing.")
@click.option("--watch", is_flag=True, help="Keep following the folder PATH, and send each finished file once.")
@click.option(
    "--settle",
    type=click.FloatRange(0),
    default=10,
    metavar="SECONDS",
    show_default=True,
    help="A watched file is finished when it has not changed for this long.",
)
@click.option("--marker", metavar="SUFFIX", help="Or when a file of its name and this suffix, such as .done, appears.")
@click.option(
    "--topic",
    "topics",
    metavar="THEIRS[=OURS]",
    multiple=True,
    help="Relay this Kafka topic to cdr, tickets or accounts.",
)
@click.option("--schema-registry", metavar="URL", envvar="CHURNWATCH_SCHEMA_REGISTRY", help="For Avro in --topic.")
@click.option("--until-idle", is_flag=True, help="End --watch or --topic once it has caught up.")
@with_settings(*KAFKA, "timezone")
@with_file_options
def command(
    settings: Settings,
    path: str | None,
    dry_run: bool,
    watch: bool,
    settle: float,
    marker: str | None,
    topics: tuple[str, ...],
    schema_registry: str | None,
    until_idle: bool,
) -> None:
    """Send a file, folder or glob of events, or another topic, to churnwatch's topics."""
    if bool(path) == bool(topics) or (watch and topics):
        raise click.UsageError("Give either PATH, with or without --watch, or --topic.")
    if dry_run and (watch or topics):
        raise click.UsageError("--dry-run reads files once; it doesn't go with --watch or --topic.")
    # A container's stop signal then ends the open transaction, as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    if not path:
        from churnwatch.stream.relay import Relay

        _follow(Relay(dict(_route(topic, settings) for topic in topics), settings, schema_registry), until_idle)
    elif watch:
        from churnwatch.stream.watch import Watcher

        watcher = Watcher(Path(path), settings, settle, marker)
        _follow(watcher, until_idle)
        if until_idle and watcher.failed:
            raise ChurnwatchError(f"These files were not sent: {', '.join(map(str, watcher.failed[:10]))}.")
    elif dry_run:
        _print_events(path, settings)
    else:
        _send_once(path, settings)


def _route(argument: str, settings: Settings) -> tuple[str, Topic]:
    from churnwatch.features.files.sources import topic_of_feed

    theirs, _, named = argument.partition("=")
    ours = next((topic for topic in TOPICS if topic == named), None) if named else topic_of_feed(theirs, settings)
    if ours is None:
        raise click.UsageError(f"Say what the topic holds: --topic {theirs}=cdr, =tickets or =accounts.")
    return theirs, ours


def _follow(feed: "Relay | Watcher", until_idle: bool) -> None:
    if not until_idle:
        click.echo("Following; Ctrl-C stops.", err=True)
    with suppress(*(() if until_idle else (KeyboardInterrupt,))):
        feed.run(until_idle)
    _report(feed.sent, feed.settings)


def _print_events(path: str, settings: Settings) -> None:
    from churnwatch.features.files import History

    for messages in History(path, settings).messages():
        click.echo(b"\n".join(value for _, _, value in messages))


def _send_once(path: str, settings: Settings) -> None:
    from tqdm import tqdm

    from churnwatch.features.files import History
    from churnwatch.stream.ingest import ingest
    from churnwatch.stream.kafka import partition_counts

    partition_counts(settings)  # a wrong address shows before a long read
    history = History(path, settings)
    with tqdm(total=history.count, unit=" events", unit_scale=True, disable=None, leave=False) as bar:
        sent = ingest(history, settings, after_transaction=lambda done: bar.update(done - bar.n))
    _report(sent, settings)


def _report(sent: Counter[str], settings: Settings) -> None:
    counts = [f"{count:,} to {settings.topic(topic)}" for topic, count in sorted(sent.items())]
    click.echo(f"Sent {', '.join(counts) or 'nothing'}.")
