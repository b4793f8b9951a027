"""A simulated history to stream, and models trained on another."""

from pathlib import Path

import click

from churnwatch.features.settings import Settings
from churnwatch.training.simulator import Scenario, write_history

with_models = click.option(
    "--models", type=click.Path(exists=True, path_type=Path), help="Use these, in place of training some first."
)


def simulated_history(folder: Path, subscribers: int, days: int, seed: int) -> Path:
    write_history(Scenario(subscribers=subscribers, days=days, seed=seed), folder / "history", "parquet")
    return folder / "history"


def trained_models(folder: Path) -> Path:
    from churnwatch.training.complaint import train_complaint
    from churnwatch.training.from_events import train_from_events

    training, models = folder / "training", folder / "models"
    write_history(Scenario(subscribers=1500, days=120, seed=4, events_per_day=3), training, "parquet")
    train_from_events(training, models / "churn", Settings(), method="xgboost")
    train_complaint(training / "tickets.parquet", models / "complaint", Settings())
    return models
