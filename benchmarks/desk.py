"""The desk with many subscribers: what it costs the scorer, how fast it answers, and what an open page costs.

python -m benchmarks.desk --subscribers 1000000 [--only cost|pages]
"""

import argparse
import json
import threading
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Producer

from benchmarks.load import Load, default_models
from benchmarks.processes import WorkerProcess, running_workers, servers, wait_for, wait_for_view
from churnwatch.features.decode import decode
from churnwatch.features.events import Events
from churnwatch.features.partitioning import split_by_partition
from churnwatch.features.settings import Settings
from churnwatch.stream.desk.watcher import Desk
from churnwatch.stream.kafka import client_config, ensure_topics
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import connect

PAGE = ("status", "alerts", "at-risk")  # what the first view asks for, every 2 s
PATHS = ("", *(f"api/{name}" for name in (*PAGE, "complaints", "model", "call-list.csv?capacity=500")))
_FULL_RATE = 150_000


def watching_cost(load: Load, settings: Settings, folder: Path) -> dict[str, float]:
    """Processor time in one partition's desk, with a tick for every second's worth of events at the full rate."""
    models, scorer = Models.load(folder, settings), load.journal(settings, 0).scorer
    owner: Any = SimpleNamespace(models=models, lag={}, redis=connect(settings))
    desk, spent = Desk(owner, "benchmark")(0, scorer), 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> None:
            nonlocal spent
            began = time.thread_time()
            function(*arguments)
            spent += time.thread_time() - began

        return run

    def feed(events: Events, size: int) -> float:
        nonlocal spent
        spent, due = 0.0, 0
        for start in range(0, len(events), size):
            part = events[start : start + size]
            timed(desk.record)(part, scorer.process(part, models, observe=timed(desk.observe)))
            if start >= due:
                timed(desk.tick)(models)
                due += _FULL_RATE // settings.partitions
        return spent * 1e6

    # From midnight, since only a whole day is sampled.
    chunks = load.records(min(4 * load.subscribers, 2_000_000), skip=load.records_before_midnight)
    decoded = (decode("cdr", values, np.arange(len(values)))[0] for _, values in chunks)
    events = Events.concat([dict(split_by_partition(part, settings.partitions))[0] for part in decoded])
    feed(events[:20_000], 5000)
    return {
        "us_per_batch_of_10": feed(events[20_000:30_000], 10) / 1000,
        "us_per_event": feed(events[30_000:], 5000) / (len(events) - 30_000),
    }


def pages(load: Load, settings: Settings, folder: Path, rate: int, seconds: float, count: int) -> dict[str, Any]:
    ensure_topics(settings)
    load.seed_redis(settings)
    stop = threading.Event()
    with running_workers(settings, folder, count) as workers:
        wait_for(lambda: sum(len(it.metric("churnwatch_subscribers")) for it in workers) == settings.partitions)
        wait_for_view(connect(settings))
        threading.Thread(target=_produce, args=(load, settings, rate, stop), daemon=True).start()
        try:
            time.sleep(seconds)
            closed, opened = np.mean(
                [[_cpu_share(workers, it, seconds) for it in ((), PAGE)] for _ in range(3)], axis=0
            )
            url, ids = workers[0].url, np.random.default_rng(0).choice(load.ids, 200)
            # The pause outlasts the half second for which answers are reused.
            took = {f"/{path}": [_get(f"{url}/{path}", 0.55) for _ in range(12)] for path in PATHS}
            took["/api/subscriber"] = [_get(f"{url}/api/subscriber?id={who}", 0.02) for who in ids]
            lag = sum(sum(it.metric("churnwatch_lag_records")) for it in workers)
        finally:
            stop.set()
    figures = {path: np.percentile(times, [50, 95, 100]).round(1).tolist() for path, times in took.items()}
    return {"median_p95_worst_ms": figures, "cores_page_closed": closed, "cores_page_open": opened, "lag": lag}


def _produce(load: Load, settings: Settings, rate: int, stop: threading.Event) -> None:
    producer = Producer(client_config(settings, partitioner="murmur2_random", compression_type="lz4", linger_ms=20))
    due = time.monotonic()
    for keys, values in load.records(10**9):
        due = max(due, time.monotonic())  # making a chunk takes a moment
        for start in range(0, len(keys), step := max(rate // 50, 1)):
            for key, value in zip(keys[start : start + step], values[start : start + step], strict=True):
                producer.produce(settings.topic("cdr"), value, key)
            producer.poll(0)
            due += step / rate
            if stop.wait(due - time.monotonic()):
                return


def _cpu_share(workers: list[WorkerProcess], polled: tuple[str, ...], seconds: float) -> float:
    def used() -> float:
        return sum(worker.metric("process_cpu_seconds_total")[0] for worker in workers)

    before, began = used(), time.monotonic()
    while time.monotonic() < began + seconds:
        for name in polled:
            _get(f"{workers[0].url}/api/{name}", 0)
        time.sleep(2)
    return (used() - before) / (time.monotonic() - began)


def _get(url: str, pause_s: float) -> float:
    time.sleep(pause_s)
    began = time.perf_counter()
    with urllib.request.urlopen(url, timeout=60) as response:
        response.read()
    return (time.perf_counter() - began) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=10_000, help="Events a second while pages are timed.")
    parser.add_argument(
        "--seconds", type=float, default=10, help="Each of the six spells with the page open or closed."
    )
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--only", choices=["cost", "pages"])
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    load, models = Load(options.subscribers), options.models or default_models()
    with servers() as settings:
        if options.only != "pages":
            print(
                json.dumps(watching_cost(load, msgspec.structs.replace(settings, namespace="cost"), models)), flush=True
            )
        if options.only != "cost":
            print(json.dumps(pages(load, settings, models, options.rate, options.seconds, options.workers), indent=1))


if __name__ == "__main__":
    main()
