"""The worker's partitions, and what happens when Redis or Kafka fails: drop the partition, and load it again."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import pyarrow as pa
from confluent_kafka import KafkaException
from redis import Redis

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream import metrics
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.decoder import Decoder
from churnwatch.stream.faults import KAFKA_FAULTS, REDIS_FAULTS, explain
from churnwatch.stream.intake import Fetched
from churnwatch.stream.models import Models
from churnwatch.stream.partition import Partition
from churnwatch.stream.redis_client import Client
from churnwatch.stream.store import Fenced
from churnwatch.stream.trail import Offsets
from churnwatch.stream.watcher import WatcherFactory

log = logging.getLogger(__name__)

Place = tuple[Topic, int]

# Longer than a heartbeat, so that a worker which was frozen learns of its loss before it claims anything again.
_RETRY_S = 2.0
_DRAIN_S = 20.0
_REPORT_S = 1.0
_LAYOUT_CHECK_S = 5.0
_NOTICE_S = 10.0
BEHIND_RECORDS = 5_000  # with more lag than this, the view waits


class Worker:
    """Not thread-safe, apart from reading its plain attributes. `models` may be replaced between steps."""

    def __init__(self, settings: Settings, models: Models, redis: Client) -> None:
        self.settings, self.models, self.redis = settings, models, redis
        self.spec = models.churn.spec_for(settings)
        self.cluster = Cluster(settings)
        self.watch: WatcherFactory | None = None
        self.decoder: Decoder | None = None
        self.assigned: set[int] | None = None  # None until the group has answered
        self.partitions: dict[int, Partition] = {}
        self.lag: dict[int, int] = {}
        self.is_busy = False  # more work is due, so the next fetch should not wait
        self.trouble: dict[int, str] = {}  # why an assigned partition is not running
        self.kafka_answers = True
        self._stepped_at = time.monotonic()
        self._moved_at: dict[int, float] = {}  # when each assigned partition last made progress or had nothing to do
        self._retry_at: dict[int, float] = {}
        self._ends: dict[int, Offsets] = {}
        self._due: dict[str, float] = {}
        self._suppressed: Counter[str] = Counter()

    @property
    def stalled_s(self) -> float:
        """How long the worst partition has had work waiting and got nowhere."""
        return time.monotonic() - min([self._stepped_at, *self._moved_at.values()])

    def assign(self, partitions: Iterable[int]) -> None:
        self.assigned = set(partitions)
        for number in self.partitions.keys() - self.assigned:
            self._drop(number)
        self.trouble = {number: cause for number, cause in self.trouble.items() if number in self.assigned}
        self._moved_at = {number: self._moved_at.get(number, self._stepped_at) for number in self.assigned}

    def wanted(self) -> dict[Place, int]:
        """Where to fetch next."""
        wanted: dict[Place, int] = {}
        for number, partition in list(self.partitions.items()):
            with self._surviving(number):
                wanted |= {(topic, number): offset for topic, offset in partition.wanted().items()}
        return wanted

    def committed(self) -> dict[Place, int]:
        running = [partition for partition in self.partitions.values() if not partition.is_rebuilding]
        return {(topic, p.number): offset for p in running for topic, offset in p.progress.offsets.items()}

    def step(self, fetched: Mapping[Place, Fetched]) -> None:
        try:
            for number, partition in self.partitions.items():
                own = {topic: fetched[topic, number] for topic in TOPICS if (topic, number) in fetched}
                partition.intake.take(own, self.decoder)
        except ChurnwatchError:
            with suppress(KafkaException):
                self._check_partition_counts()  # added partitions first show as records in the wrong one
            raise
        more_to_open = self._open_next()
        reporting = self._is_due("report", _REPORT_S)
        waiting = [n for n, p in self.partitions.items() if p.intake.holds_records or p.is_rebuilding]
        # Asked after the fetch, so that whatever was sent before the fetched records counts as a backlog.
        if (waiting or reporting) and self._ask_kafka():
            for number in waiting:
                self._process(number)
            self._stepped_at = time.monotonic()
            self._moved_at |= {number: self._stepped_at for number, lag in self.lag.items() if lag <= 0}
        self._tidy()
        self.is_busy |= more_to_open or any(partition.intake.is_decoding for partition in self.partitions.values())
        if reporting:
            self._report()

    def reload(self, number: int, cause: str) -> None:
        """Drop a partition. It is loaded again from Redis if it is still ours."""
        if self.trouble.get(number) != cause:
            log.warning("Partition %d is paused and will be loaded again: %s", number, cause)
        self.trouble[number], self._retry_at[number] = cause, time.monotonic() + _RETRY_S
        self._drop(number)

    def finish_sending(self) -> None:
        for number, partition in list(self.partitions.items()):
            with self._surviving(number):
                partition.sender.drain(_RETRY_S)

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_S
        for number, partition in list(self.partitions.items()):
            with self._surviving(number):
                partition.drain(self.models, deadline)
        self._report(final=True)

    def close(self) -> None:
        self.assign(())
        self.cluster.close()
        if self.decoder:
            self.decoder.close()

    def _open_next(self) -> bool:
        """One a step: loading takes time, and by then the group may have given the next to another worker."""
        missing = (self.assigned or set()) - self.partitions.keys()
        due = sorted((self._retry_at.get(number, 0), number) for number in missing)
        if not due or time.monotonic() < due[0][0]:
            return False
        number, began = due[0][1], time.monotonic()
        with self._surviving(number):
            self.partitions[number] = Partition(number, self.settings, self.spec, self.redis, self.cluster, self.watch)
            pa.system_memory_pool().release_unused()  # the C library would keep what loading needed
            self.trouble.pop(number, None)
            size = self.partitions[number].scorer.fold.subscribers.size
            log.info("Took partition %d with %d subscribers in %.1f s.", number, size, time.monotonic() - began)
        return len(due) > 1

    def _ask_kafka(self) -> bool:
        try:
            self._ends = self.cluster.ends(self.partitions)
            if self._is_due("layout", _LAYOUT_CHECK_S):
                self._check_partition_counts()
        except KafkaException as error:
            if self._is_due("kafka", _NOTICE_S):
                log.warning("Waiting for Kafka at %s: %s", self.settings.broker, error.args[0].str())
            self.kafka_answers = False
            return False
        self.kafka_answers = True
        self.lag = {number: self._lag_of(partition) for number, partition in self.partitions.items()}
        return True

    def _check_partition_counts(self) -> None:
        if counts := self.cluster.partition_counts() - {self.settings.partitions, 0}:
            raise ChurnwatchError(
                f"An input topic went from {self.settings.partitions} partitions to {max(counts)}, which moves "
                "subscribers away from their history. See 'Changing the partitions' in docs/operation.md."
            )

    def _lag_of(self, partition: Partition) -> int:
        return sum(self._ends[partition.number].values()) - sum(partition.progress.offsets.values())

    def _process(self, number: int) -> None:
        partition, before = self.partitions[number], self.lag[number]
        with self._surviving(number):
            partition.process(self._ends[number], self.models)
            self.lag[number] = self._lag_of(partition)
            if self.lag[number] < before:
                self._moved_at[number] = time.monotonic()

    def _tidy(self) -> None:
        behind, self.is_busy = sum(self.lag.values()) > BEHIND_RECORDS, False
        for number, partition in list(self.partitions.items()):
            with self._surviving(number):
                self.is_busy |= partition.tidy(self.models, behind=behind)

    def _report(self, *, final: bool = False) -> None:
        for number, partition in self.partitions.items():
            fold, label = partition.scorer.fold, str(number)
            for topic in TOPICS if number in self._ends else ():
                metrics.LAG.labels(topic, label).set(
                    max(self._ends[number][topic] - partition.progress.offsets[topic], 0)
                )
            metrics.SUBSCRIBERS.labels(label).set_function(fold.count_known)  # a pass over all, so only when asked
            metrics.WAITING.labels(label).set(sum(map(len, fold.waiting)))
            metrics.OUTAGE.labels(label).set(fold.day.follows_outage)
            for reason, count in partition.scorer.policy.suppressed.items():
                metrics.SUPPRESSED.labels(reason).inc(count)
            self._suppressed += partition.scorer.policy.suppressed
            partition.scorer.policy.suppressed.clear()
        if self._suppressed["expired"] and (final or self._is_due("expired", _NOTICE_S)):
            log.warning(
                "Catching up: %d scores over the threshold raised no alert, because it would already have expired. "
                "To alert on old events, use --clock event or `churnwatch replay`.",
                self._suppressed.pop("expired"),
            )

    def _is_due(self, job: str, interval_s: float) -> bool:
        due = time.monotonic() >= self._due.get(job, 0)
        if due:
            self._due[job] = time.monotonic() + interval_s
        return due

    def _drop(self, number: int) -> None:
        self.lag.pop(number, None)
        if partition := self.partitions.pop(number, None):
            partition.sender.close()
            metrics.forget_partition(number)

    @contextmanager
    def _surviving(self, number: int) -> Iterator[None]:
        """The arrays may be ahead of Redis after any of these, so they are never used again."""
        try:
            yield
            return
        except Fenced:
            kind, cause = "fenced", "another worker has taken it, or Redis has lost recent writes."
        except REDIS_FAULTS as error:
            kind, cause = "redis", explain(error)
            if isinstance(self.redis, Redis):  # after a failover, open connections still lead to the old primary
                self.redis.connection_pool.disconnect(inuse_connections=False)
        except KAFKA_FAULTS as error:
            kind, cause = "kafka", explain(error)
        metrics.RECOVERIES.labels(kind).inc()
        self.reload(number, cause)
