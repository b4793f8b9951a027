"""A simulated history to stream, and models trained on another."""

from pathlib import Path

from churnwatch.features.settings import Settings
from churnwatch.training.complaint import train_complaint
from churnwatch.training.from_events import train_from_events
from churnwatch.training.simulator import Scenario, write_history


def simulate_and_train(folder: Path, subscribers: int, days: int, seed: int) -> tuple[Path, Path]:
    training, history, models = folder / "training", folder / "history", folder / "models"
    write_history(Scenario(subscribers=1500, days=120, seed=seed + 1, events_per_day=3), training, "parquet")
    train_from_events(training, models / "churn", Settings(), method="xgboost")
    train_complaint(training / "tickets.parquet", models / "complaint", Settings())
    write_history(Scenario(subscribers=subscribers, days=days, seed=seed), history, "parquet")
    return history, models
