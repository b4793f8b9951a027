"""Times a peer from outside, by the offsets that it commits: only work that is durable counts."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.latency import alerting_threshold, paced_latencies, warm_up
from benchmarks.load import Load
from benchmarks.peers.check import Reference, compare
from benchmarks.peers.subscriber import decode
from benchmarks.peers.systems import ALERTS, PEERS, PeerProcess, running
from benchmarks.processes import cpu_s, resident_bytes
from churnwatch.features.settings import Settings
from churnwatch.stream.cluster import read_to_end, reader
from churnwatch.stream.kafka import TIMEOUT_S, delete_topics, ensure_topics, partition_counts

_PATIENCE_S = 180
_FLOOR_EVENTS = 3_000_000


class Commit(NamedTuple):
    at: float
    offsets: np.ndarray
    cpu_s: float


def commits(peer: PeerProcess, settings: Settings) -> Iterator[Commit]:
    places = [TopicPartition(peer.job.topic, partition) for partition in range(settings.partitions)]
    last = Commit(time.monotonic(), np.zeros(len(places), int), 0)
    with closing(reader(settings, peer.job.group)) as consumer:
        while peer.running and time.monotonic() < last.at + _PATIENCE_S:
            offsets = np.array([max(place.offset, 0) for place in consumer.committed(places, TIMEOUT_S)])
            if (offsets != last.offsets).any():
                spent_s = sum(cpu_s(server.pid) for server in (peer, peer.redis) if server)
                yield (last := Commit(time.monotonic(), offsets, spent_s))
            time.sleep(0.05)
    raise RuntimeError(f"{peer.name} stopped committing:\n{peer.log.read_text(errors='replace')[-3000:]}")


def throughput(
    name: str, load: Load, settings: Settings, models: Path, expected: Reference, seconds: float, **tuning: Any
) -> dict[str, Any]:
    """With no `seconds`, the peer takes in the whole topic and is only checked."""
    checked = {"threshold": expected.threshold, "checked_before": expected.checked_before}
    if PEERS[name].tuning.get("commit_s", 0) > seconds:
        tuning = {"commit_s": max(seconds, 1)} | tuning
    with running(name, load, settings, models, **checked | tuning) as peer:
        idle_bytes, ends = resident_bytes(peer.pid), _end_offsets(settings)
        if seconds:
            figures, last = _timed(peer, settings, ends, seconds)
        else:
            figures, last = {}, next(one for one in commits(peer, settings) if (one.offsets >= ends).all())
        figures["worker_bytes_per_subscriber"] = (resident_bytes(peer.pid) - idle_bytes) / load.subscribers
        peer.kill()
        if peer.redis:
            used = peer.redis.command("INFO", "memory").partition("used_memory:")[2].split()[0]
            figures["redis_bytes_per_subscriber"] = int(used) / load.subscribers
        else:
            on_disk = sum(file.stat().st_size for file in Path(peer.job.state).rglob("*.sst"))
            figures["disk_bytes_per_subscriber"] = on_disk / load.subscribers
        alerts = [message.value() for message in read_to_end(settings, ALERTS, range(settings.partitions))]
        return figures | compare(expected, Path(peer.job.scores_file), alerts, last.offsets)


def _timed(peer: PeerProcess, settings: Settings, ends: np.ndarray, seconds: float) -> tuple[dict[str, float], Commit]:
    """From the commit that ends the warm-up to the one nearest to `seconds` later."""
    job, partitions = peer.job, list(range(settings.partitions))
    warm = time.monotonic() + job.warm_up_s / 2  # the peer's own clock started before it was ready
    # Threads commit at different times, so then each partition is timed by its own commits.
    groups = [[partition] for partition in partitions] if job.threads > 1 else [partitions]
    spans: list[list[Commit]] = [[] for _ in groups]
    before = np.zeros_like(ends)

    def complete(span: list[Commit]) -> bool:
        return len(span) > 1 and span[-1].at - span[0].at >= seconds - job.commit_s / 2

    for commit in commits(peer, settings):
        for group, span in zip(groups, spans, strict=True):
            if complete(span) or (commit.offsets == before)[group].all():
                continue
            if (commit.offsets >= ends)[group].all():
                raise RuntimeError(f"{peer.name} ran out of records before its time was up. Raise --events.")
            if commit.at >= warm:
                span.append(commit)
        before = commit.offsets
        if all(map(complete, spans)):
            break
    rate = cores = elapsed = 0.0
    for group, (first, *_, last) in zip(groups, spans, strict=True):
        rate += float((last.offsets - first.offsets)[group].sum() / (last.at - first.at))
        cores += (last.cpu_s - first.cpu_s) / (last.at - first.at) / len(groups)
        elapsed += (last.at - first.at) / len(groups)
    return {"events_per_second": rate, "cpu_us_per_event": cores / rate * 1e6, "seconds": elapsed}, commit


def latency(name: str, load: Load, settings: Settings, models: Path, rate: int, seconds: float) -> dict[str, Any]:
    """The peer as it is tuned for throughput, but committing often, which keeps each pause short."""
    settings = msgspec.structs.replace(settings, topic_prefix=f"latency-{name}.")
    fields = {"threshold": alerting_threshold(load, settings, models, rate), "warm_up_s": 2, "commit_s": 2}
    try:
        ensure_topics(settings)
        with running(name, load, settings, models, **fields) as peer:
            sent = warm_up(load, settings, rate, seconds)
            next(commit for commit in commits(peer, settings) if commit.offsets.sum() >= sent)
            return paced_latencies(load, settings, rate, seconds, ALERTS)
    finally:
        delete_topics(settings, [name for name in partition_counts(settings) if name.startswith(settings.topic_prefix)])


def floor(settings: Settings) -> dict[str, float]:
    """Fetching and decoding alone, with confluent-kafka and msgspec, in this process."""
    count = min(_FLOOR_EVENTS, int(_end_offsets(settings).sum()))
    options = {"enable_partition_eof": False, "fetch_queue_backoff_ms": 10}
    with closing(reader(settings, "floor", **options)) as consumer:
        consumer.assign([TopicPartition(settings.topic("cdr"), number, 0) for number in range(settings.partitions)])
        consumer.consume(1, TIMEOUT_S)
        began, cpu_before, done = time.monotonic(), time.process_time(), 1
        while done < count:
            if not (messages := consumer.consume(min(2000, count - done), TIMEOUT_S)):
                raise RuntimeError("Kafka stopped answering.")
            done += len([decode(message.value()) for message in messages])
        elapsed, spent_s = time.monotonic() - began, time.process_time() - cpu_before
    return {"events_per_second": done / elapsed, "cpu_us_per_event": spent_s / done * 1e6, "seconds": elapsed}


def _end_offsets(settings: Settings) -> np.ndarray:
    places = [TopicPartition(settings.topic("cdr"), partition) for partition in range(settings.partitions)]
    with closing(reader(settings, "ends")) as consumer:
        return np.array([consumer.get_watermark_offsets(place, TIMEOUT_S)[1] for place in places])
