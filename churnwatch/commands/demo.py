import click

from churnwatch.features.settings import Settings
from churnwatch.options import with_settings


@click.command("demo")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=45, help="How long to stream alerts.")
@click.option("--web", metavar="HOST:PORT", help="Where the page is served. The default is 127.0.0.1:6066.")
@with_settings("broker", "redis")
def command(settings: Settings, seconds: float, web: str | None) -> None:
    """Simulate, train and stream, and show the alerts.

    Whichever of --broker and --redis is not given runs inside this process.
    """
    from churnwatch.demo import run_demo, say
    from churnwatch.stream.logs import configure_logging

    configure_logging("warning")
    run_demo(settings, seconds, web, lambda url: say(f"The worker serves {url}"))
