"""The commands that read a history, a table or tickets."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as parquet

from benchmarks.commands.timing import timed
from churnwatch.features.settings import Settings

_DAYS, _EVENTS_A_DAY = 120, 5
_CHURN_METHODS = ("auto", "xgboost", "fisher-risk", "rwbc", "iga-bp", "swa-dnn")


def simulate(folder: Path, subscribers: int) -> tuple[Path, int]:
    """The history, and its number of events."""
    history = folder / f"history-{subscribers}"
    size = ("--subscribers", subscribers, "--days", _DAYS, "--events-per-day", _EVENTS_A_DAY, "--seed", 7)
    timed("simulate", subscribers * _DAYS * _EVENTS_A_DAY, "simulate", *size, "--format", "parquet", "--out", history)
    return history, sum(parquet.read_metadata(path).num_rows for path in history.glob("*.parquet"))


def time_history(settings: Settings, history: Path, count: int, models: Path) -> None:
    table = history.with_suffix(".csv")
    timed("replay", count, "replay", history, "--models", models, "--alerts", history.with_suffix(".jsonl"))
    timed("features", count, "features", history, out=table)
    services = ("--broker", settings.broker, "--topic-prefix", f"{history.name}.")
    timed("ingest, a history", count, "ingest", history, *services)
    timed("replay, of topics", count, "replay", "--models", models, *services)


def time_scoring(history: Path, rows: int, models: Path) -> None:
    """After `time_history`, whose features it scores."""
    sources = {"churn": pd.read_csv(history.with_suffix(".csv"), dtype=str)}
    sources["complaint"] = pd.read_parquet(history / "tickets.parquet")
    for bundle, source in sources.items():
        source.sample(rows, replace=True, random_state=0).to_csv(table := history.parent / "scored.csv", index=False)
        timed(f"score, {bundle}", rows, "score", models / bundle, table)


def time_training(history: Path, count: int) -> None:
    out, tickets = history.parent / "trained", history / "tickets.parquet"
    for method in _CHURN_METHODS:
        timed(f"train churn --method {method}", count, "train", "churn", history, "--method", method, "--out", out)
    for method in ("auto", "subspace-er"):
        arguments = ("train", "complaint", tickets, "--method", method, "--out", out.with_name(method))
        timed(f"train complaint --method {method}", parquet.read_metadata(tickets).num_rows, *arguments)
