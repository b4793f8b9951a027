"""One worker's rate on a backlog, through Kafka and Redis, until the feature view is current.

python -m benchmarks.worker --subscribers 200000 --events 3000000
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.load import Load, default_models
from benchmarks.processes import (
    WorkerProcess,
    cpu_s,
    own_namespace,
    resident_bytes,
    running_workers,
    servers,
    wait_for,
    wait_for_view,
)
from churnwatch.features.settings import Settings
from churnwatch.stream.redis_client import Client, connect
from churnwatch.stream.store import read_progress


def measure(load: Load, settings: Settings, models_folder: Path, events: int, workers: int = 1) -> dict[str, float]:
    """The cdr topic must hold `events` records of `load`."""
    with own_namespace(settings) as settings:
        redis = connect(settings)
        load.seed_redis(settings)
        os.sync()
        partitions = range(settings.partitions)

        def applied() -> np.ndarray:
            for one in running:
                one.check()
            return np.array([read_progress(redis, settings, partition).applied for partition in partitions])

        launched = time.monotonic()
        with running_workers(settings, models_folder, workers) as running:
            idle_bytes = sum(
                wait_for(lambda one=one: one.metric("process_resident_memory_bytes"))[0] for one in running
            )
            # Recovery ends, and the clock starts, once every partition has committed a batch.
            wait_for(lambda: applied().all())
            began, early, cpu_before = time.monotonic(), applied().sum(), _cpu_s(running, redis)
            wait_for(lambda: applied().sum() >= events)
            caught_up = time.monotonic()
            elapsed = wait_for_view(redis) - began
            spent_s = _cpu_s(running, redis) - cpu_before
            worker_bytes = sum(resident_bytes(one.process.pid) for one in running) - idle_bytes
            redis_bytes = redis.info("memory")["used_memory"]
            alerts = sum(sum(one.metric("churnwatch_alerts_total")) for one in running)
    timed = int(events - early)
    return {
        "events_per_second": timed / elapsed,
        "events_per_second_without_view": timed / (caught_up - began),
        "cpu_us_per_event": spent_s / timed * 1e6,
        "worker_bytes_per_subscriber": worker_bytes / load.subscribers,
        "redis_bytes_per_subscriber": redis_bytes / load.subscribers,
        "view_s": elapsed - (caught_up - began),
        "recovery_s": began - launched,
        "seconds": elapsed,
        "alerts": alerts,
    }


def _cpu_s(workers: list[WorkerProcess], redis: Client) -> float:
    of_redis = sum(redis.info("cpu")[f"used_cpu_{part}"] for part in ("sys", "user", "sys_children", "user_children"))
    return of_redis + sum(cpu_s(one.process.pid) for one in workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=200_000)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--skewed", action="store_true")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    load, models = Load(options.subscribers, options.skewed), options.models or default_models()
    with servers() as settings:
        load.produce(settings, options.events)
        for _ in range(options.runs):
            figures = measure(load, settings, models, options.events, options.workers)
            print(json.dumps({name: round(figure, 1) for name, figure in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
