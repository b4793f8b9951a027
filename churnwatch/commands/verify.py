import click

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.options import SERVICES, with_settings

_SHOWN = 20


@click.command("verify")
@click.option("--sample", type=click.IntRange(1), default=1000, show_default=True, help="Subscribers to compare.")
@click.option("--subscriber", metavar="ID", multiple=True, help="Compare this one, in place of a sample.")
@with_settings(*SERVICES)
def command(settings: Settings, sample: int, subscriber: tuple[str, ...]) -> None:
    """Recompute subscribers from the topics and compare them with Redis. Workers may be running."""
    from churnwatch.stream.faults import explained
    from churnwatch.stream.verify import verify

    with explained():
        report = verify(settings, sample, subscriber)
    for line in report.differences[:_SHOWN] + [f"Not compared. {note}" for note in report.not_compared]:
        click.echo(line)
    click.echo(
        f"Compared {report.compared['state']:,} subscribers with the topics and {report.compared['view']:,} views "
        f"with the state: {len(report.differences):,} differences."
    )
    if report.differences:
        raise ChurnwatchError(
            "Redis differs from the topics. A worker that starts writes its views again; to rebuild the state too, "
            "stop all workers and run `churnwatch reset`."
        )
    if not report.compared["state"]:
        raise ChurnwatchError("No subscriber could be compared with the topics.")
