import click

from churnwatch.features.settings import Settings
from churnwatch.options import SERVICES, with_settings


@click.command("reset")
@with_settings(*SERVICES, "on_gap")
def command(settings: Settings) -> None:
    """Delete the state in Redis, so that the next worker rebuilds it from the topics.

    It refuses while workers run, and if the topics no longer fill the windows.
    """
    from churnwatch.stream.faults import explained
    from churnwatch.stream.reset import reset

    with explained():
        views = reset(settings)
    click.echo(
        f"Deleted the state of {settings.namespace} and {views:,} views. "
        "The next worker rebuilds them from the topics, and alerts nobody again."
    )
