from pathlib import Path

import click

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.options import FOLD, SERVICES, with_settings

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command("doctor")
@click.option("--models", type=click.Path(path_type=Path), default="models", help="Holds churn/ and complaint/.")
@with_settings(*SERVICES, *FOLD)
def command(settings: Settings, models: Path) -> None:
    """Check the models, Kafka, Redis and the stored state. It changes nothing."""
    from churnwatch.stream.doctor import examine

    problems = 0
    for level, subject, text in examine(settings, models):
        problems += level == "problem"
        click.echo(f"{click.style(level.ljust(7), _COLOURS[level])}  {subject:6}  {text}")
    if problems:
        raise ChurnwatchError(f"Problems found: {problems}.")
