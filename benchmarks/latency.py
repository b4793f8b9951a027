"""Time from producing a call record to a read_committed consumer getting its alert, at set rates.

python -m benchmarks.latency --rate 1000 --rate 50000
"""

import argparse
import json
import os
import threading
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import OFFSET_END, Producer, TopicPartition

from benchmarks.load import EVENTS_A_DAY, Load, default_models
from benchmarks.processes import own_namespace, running_workers, servers, wait_for, wait_for_view
from churnwatch.features.events import DAY_MS
from churnwatch.features.settings import Settings
from churnwatch.features.spec import to_ms
from churnwatch.stream.cluster import reader
from churnwatch.stream.kafka import client_config, ensure_topics
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import connect

UNTIMED_S = 3
_WARM_UP_RECORDS, _WARM_UP_RATE = 30_000, 2000
ALERTS_A_SECOND = 40
_TICK_S = 0.002
# As in service, most of the silent are in a cooldown, so that midnight raises about the default budget's alerts.
_COOLING = 0.85


def alerting_threshold(load: Load, settings: Settings, models: Path, rate: int) -> float:
    """A threshold that enough events pass to give percentiles."""
    fold = Load(min(load.subscribers, 100_000)).journal(msgspec.structs.replace(settings, partitions=1), 0).scorer.fold
    moments = fold.moments(fold.known_rows())
    scores = Models.load(models, settings).churn.score(moments[moments.silent_days == 0])
    return float(np.quantile(scores, 1 - ALERTS_A_SECOND / rate))


def _producer(settings: Settings) -> Producer:
    return Producer(client_config(settings, partitioner="murmur2_random", compression_type="lz4", linger_ms=2))


def _first_paced(load: Load, rate: int, seconds: float) -> int:
    return max(load.records_before_midnight - int(rate * (seconds + UNTIMED_S)) // 2, 0)


def warm_up(load: Load, settings: Settings, rate: int, seconds: float) -> int:
    """Trickle earlier records, since a backlog would warm up the code for large fetches only. Returns how many."""
    count, producer = min(_first_paced(load, rate, seconds), _WARM_UP_RECORDS), _producer(settings)
    for keys, values in load.records(count):
        for key, value in zip(keys, values, strict=True):
            producer.produce(settings.topic("cdr"), value, key)
            time.sleep(1 / _WARM_UP_RATE)
    producer.flush()
    return count


def paced_latencies(load: Load, settings: Settings, rate: int, seconds: float, topic: str = "retention") -> dict:
    """Feed cdr at `rate`, across midnight, and time the alerts on `topic`, which need a `time` and a `trigger`."""
    count = int(rate * (seconds + UNTIMED_S))
    chunks = list(load.records(count, _first_paced(load, rate, seconds)))
    keys, values = ([item for chunk in chunks for item in chunk[part]] for part in (0, 1))
    first_ms, spacing_ms = (
        to_ms(datetime.fromisoformat(json.loads(values[0])["time"])),
        DAY_MS / EVENTS_A_DAY / load.subscribers,
    )
    consumer = reader(settings, "latency", enable_partition_eof=False, fetch_wait_max_ms=10)
    consumer.assign([TopicPartition(settings.topic(topic), p, OFFSET_END) for p in range(settings.partitions)])
    producer, received, done = _producer(settings), [], threading.Event()

    def receive() -> None:
        while not done.is_set():
            if message := consumer.poll(0.1):
                received.append((time.monotonic(), message.value()))

    receiver = threading.Thread(target=receive)
    receiver.start()
    began, sent, cdr = time.monotonic() + 1, 0, settings.topic("cdr")
    while sent < count:
        time.sleep(_TICK_S)
        due = min(max(int((time.monotonic() - began) * rate), sent), count)
        for key, value in zip(keys[sent:due], values[sent:due], strict=True):
            producer.produce(cdr, value, key)
        producer.poll(0)
        sent = due
    producer.flush()
    time.sleep(5)
    done.set()
    receiver.join()
    consumer.close()

    # Timed from when each record was due, so a producer that falls behind hides nothing.
    latencies_ms, on_silence = [], []
    for at, value in received:
        alert = json.loads(value)
        due_s = (to_ms(datetime.fromisoformat(alert["time"])) - first_ms) / spacing_ms / rate
        if alert["trigger"] == "silence":  # these are dated midnight
            on_silence.append(at - began - due_s)
        elif due_s >= UNTIMED_S:
            latencies_ms.append((at - began - due_s) * 1000)
    p50, p99, most = np.percentile(latencies_ms or [np.nan], [50, 99, 100]).tolist()
    midnight = {"alerts_on_silence": len(on_silence), "rescoring_s": max(on_silence)} if on_silence else {}
    return {"rate": rate, "alerts": len(latencies_ms), "p50_ms": p50, "p99_ms": p99, "max_ms": most} | midnight


def measure(load: Load, settings: Settings, models: Path, rate: int, seconds: float) -> dict:
    threshold = alerting_threshold(load, settings, models, rate)
    with own_namespace(settings) as settings:
        prefix = f"{settings.namespace}."
        settings = msgspec.structs.replace(settings, topic_prefix=prefix, threshold=threshold, daily_budget="100%")
        ensure_topics(settings)
        replace(load, cooling=_COOLING).seed_redis(settings)
        with running_workers(settings, models) as (worker,):
            wait_for(lambda: sum(worker.metric("churnwatch_subscribers")) >= load.subscribers)
            wait_for_view(connect(settings))
            os.sync()
            warm_up(load, settings, rate, seconds)
            return paced_latencies(load, settings, rate, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subscribers", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, action="append", help="events a second; may be repeated")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    load, models = Load(options.subscribers), options.models or default_models()
    with servers() as settings:
        for rate in options.rate or [1000]:
            figures = measure(load, settings, models, rate, options.seconds)
            print(json.dumps({name: round(figure, 1) for name, figure in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
