import os
import signal
import sys
import webbrowser

import click

from churnwatch.features.settings import Settings
from churnwatch.options import with_settings

_UNATTENDED_S = 45


@click.command("demo")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 86_400, min_open=True),
    help=f"How long to stream alerts. The default is until Ctrl-C on a terminal, and {_UNATTENDED_S} elsewhere.",
)
@click.option("--web", metavar="HOST:PORT", help="Where the page is served. The default is 127.0.0.1:6066.")
@click.option("--browser/--no-browser", default=True, help="Open the page, on a terminal with a display.")
@with_settings("broker", "redis")
def command(settings: Settings, seconds: float | None, web: str | None, browser: bool) -> None:
    """Simulate, train and stream, and show the alerts.

    Whichever of --broker and --redis is not given runs inside this process.
    """
    attended = sys.stdout.isatty()
    # Without a display, Python would start a text browser over the demo's output.
    has_display = sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    on_page = webbrowser.open if browser and attended and has_display else str
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from churnwatch.demo import run_demo
        from churnwatch.stream.logs import configure_logging

        configure_logging("warning")
        run_demo(settings, seconds or (None if attended else _UNATTENDED_S), web, on_page)
    except KeyboardInterrupt:
        click.echo("The demo was stopped.", err=True)
