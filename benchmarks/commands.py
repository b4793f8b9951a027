"""Times the commands as users run them, start-up included, on simulated histories of the same subscribers.

python -m benchmarks.commands --events-per-day 5 --events-per-day 50 --only replay --only train
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as parquet
from confluent_kafka import Producer

from benchmarks.load import default_models
from benchmarks.processes import own_namespace, running_workers, servers, wait_for
from churnwatch.features.settings import Settings
from churnwatch.stream.kafka import client_config

FLOOD_RECORDS = 100_000
PARTS = ("help", "replay", "train", "features", "ingest", "floods")


def timed(label: str, count: int, *arguments: object, out: Path | None = None) -> None:
    began = time.monotonic()
    with open(out or os.devnull, "wb") as stdout:
        process = subprocess.Popen([sys.executable, "-m", "churnwatch", *map(str, arguments)], stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    outcome = "FAILED" if status else f"{seconds:.2f} | {count / seconds:,.0f} | {usage.ru_maxrss / 1024:,.0f}"
    print(f"| {label} | {count:,} | {outcome} |", flush=True)


def time_history(folder: Path, events_per_day: int, models: Path, parts: list[str]) -> None:
    history, table = folder / f"history-{events_per_day}", folder / "features.csv"
    size = ("--subscribers", 5000, "--days", 120, "--events-per-day", events_per_day)
    timed(
        "simulate", 5000 * 120 * events_per_day, "simulate", *size, "--seed", 7, "--format", "parquet", "--out", history
    )
    count = sum(parquet.read_metadata(path).num_rows for path in history.glob("*.parquet"))
    if "replay" in parts:
        timed("replay", count, "replay", history, "--models", models, "--alerts", folder / "alerts.jsonl")
    if "train" in parts:
        timed(
            "train churn --method xgboost",
            count,
            "train",
            "churn",
            history,
            "--method",
            "xgboost",
            "--out",
            folder / "m",
        )
    if "features" in parts:
        timed("features", count, "features", history, out=table)
        rows = pd.concat([pd.read_csv(table, dtype=str)] * 40)
        rows.to_csv(table, index=False)
        timed("score", len(rows), "score", models / "churn", table)
    if "ingest" in parts:
        with servers() as settings:
            timed("ingest", count, "ingest", history, "--broker", settings.broker)
            timed("replay, of topics", count, "replay", "--models", models, "--broker", settings.broker)


def time_flood(settings: Settings, models: Path, label: str, topic: str, template: str) -> None:
    with own_namespace(settings) as settings, running_workers(settings, models) as (worker,):
        wait_for(lambda: len(worker.metric("churnwatch_subscribers")) == settings.partitions)
        producer = Producer(client_config(settings, partitioner="murmur2_random", compression_type="lz4"))
        began = time.monotonic()
        for number in range(FLOOD_RECORDS):
            producer.produce(settings.topic(topic), template % (number, number), str(number))
        producer.flush()
        wait_for(lambda: sum(worker.metric("churnwatch_events_total")) >= FLOOD_RECORDS)
        seconds = time.monotonic() - began
    print(f"| worker, {label} | {FLOOD_RECORDS:,} | {seconds:.2f} | {FLOOD_RECORDS / seconds:,.0f} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events-per-day", type=int, action="append", help="5 gives 3 million events")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    models, parts = options.models or default_models(), options.only or list(PARTS)
    print("| command | rows | seconds | rows a second | peak MB |\n|---|---:|---:|---:|---:|")
    if "help" in parts:
        timed("--help", 0, "--help")
    with tempfile.TemporaryDirectory() as folder:
        for events_per_day in options.events_per_day or [5]:
            time_history(Path(folder), events_per_day, models, parts)
    if "floods" in parts:
        start = '{"event_id": "%d", "subscriber_id": "%d", "time": "2024-01-01T12:00:00Z", '
        with servers() as settings:
            text = '"text": "My calls keep dropping at home and the last bill was far too high"}'
            time_flood(settings, models, "tickets", "tickets", start + text)
        with servers() as settings:
            time_flood(settings, models, "bad records", "cdr", start + '"duration_s": -1}')


if __name__ == "__main__":
    main()
