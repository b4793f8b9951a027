import click

from churnwatch.features.settings import Settings
from churnwatch.options import SERVICES, with_settings


@click.command("alerts")
@click.option("--json", "as_json", is_flag=True, help="Print each alert as a JSON line.")
@click.option("--follow/--no-follow", default=True, help="Wait for more at the end of the topic.")
@click.option("--new", "new_only", is_flag=True, help="Start at the end of the topic.")
@with_settings(*SERVICES)
def command(settings: Settings, as_json: bool, follow: bool, new_only: bool) -> None:
    """Follow the retention alerts."""
    import contextlib

    import msgspec

    from churnwatch.stream.alerts import describe, read_alerts

    with contextlib.suppress(KeyboardInterrupt):
        for alert in read_alerts(settings, follow=follow, new_only=new_only):
            click.echo(msgspec.json.encode(alert) if as_json else describe(alert))
