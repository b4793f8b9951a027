from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import click

from churnwatch.features.settings import Settings
from churnwatch.options import SERVICES, with_settings

if TYPE_CHECKING:
    from churnwatch.stream.messages import DeadLetter

_by_reason = click.option("--reason", multiple=True, help="Only those refused for this reason, such as invalid.")


@click.group("dead-letters")
def command() -> None:
    """List refused records, export them to mend, and send them again."""


@command.command("list")
@_by_reason
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="Letters shown before the counts.")
@with_settings(*SERVICES)
def list_letters(settings: Settings, reason: tuple[str, ...], limit: int) -> None:
    """Show where and why records were refused, and count them by topic and reason."""
    counts: Counter[tuple[str, str]] = Counter()
    for number, letter in enumerate(_letters(settings, reason)):
        counts[letter.topic, letter.reason] += 1
        if number < limit:
            line = (
                f"{letter.topic} partition {letter.partition} offset {letter.offset}  {letter.reason}: {letter.detail}"
            )
            click.echo("".join(character if character.isprintable() else " " for character in line))
    for (topic, why), count in counts.most_common():
        click.echo(f"{count:>12,}  {topic}  {why}")
    click.echo(f"{counts.total():>12,}  in all")


@command.command("export")
@_by_reason
@with_settings(*SERVICES)
def export(settings: Settings, reason: tuple[str, ...]) -> None:
    """Write them as JSON lines, each with its `record` to mend."""
    from churnwatch.stream.dead_letters import to_line

    for letter in _letters(settings, reason):
        click.echo(to_line(letter))


@command.command("resend")
@click.argument("file", type=click.File("rb"))
@with_settings(*SERVICES)
def resend(settings: Settings, file: BinaryIO) -> None:
    """Send the mended records of an exported FILE. Sending one twice counts it once."""
    from churnwatch.stream.dead_letters import from_lines
    from churnwatch.stream.ingest import Sender, feed_name
    from churnwatch.stream.kafka import input_partitions

    name = getattr(file, "name", "the input")
    mended = from_lines(file, settings, name)
    input_partitions(settings)
    sender = Sender(settings, feed_name(settings, "resend", name))
    with sender.transaction():
        sender.send(mended)
    click.echo(f"Sent {len(mended):,} records. Any that is older than the allowed lateness is refused as too_late.")


def _letters(settings: Settings, reasons: tuple[str, ...]) -> Iterator["DeadLetter"]:
    from churnwatch.stream.dead_letters import read_letters
    from churnwatch.stream.faults import explained

    with explained():
        yield from (letter for letter in read_letters(settings) if not reasons or letter.reason in reasons)
