"""Relay the operator's own topics to ours. Events, dead letters and offsets go in one transaction."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.bad_rows import say
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream.ingest import Record, Sender, feed_name, kafka_errors
from churnwatch.stream.kafka import TIMEOUT_S, client_config, ensure_topics, partition_counts
from churnwatch.stream.messages import DEAD_LETTERS, OUTPUT_TOPICS
from churnwatch.stream.relay_avro import AvroReader
from churnwatch.stream.relay_mapping import Relayed, TopicMapper

_POLL_RECORDS = 20_000
_HELD_RECORDS = 20_000  # of one partition, while it waits for the others
_SILENT_PARTITION_S = 30
_UPKEEP_S = 60
_NEIGHBOURS = 2


@dataclass
class _Partition:
    received_to: int
    held: list[Relayed] = field(default_factory=list)
    heard: float = field(default_factory=time.monotonic)
    at_end: bool = False
    paused: bool = False

    @property
    def next_offset(self) -> int:
        return self.held[0].offset if self.held else self.received_to

    def clock(self) -> NDArray[np.int64]:
        """For each held record, how far the partition has come in event time. A wrong date doesn't move it."""
        times = np.array([record.arrived_ms or 0 for record in self.held], np.int64)
        dated = np.flatnonzero(times)
        if len(dated):
            padded = np.pad(times[dated], _NEIGHBOURS, "reflect")
            times[dated] = np.median(np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1), axis=1)
        return np.maximum.accumulate(times)


class Relay:
    """A backlog is merged by event time: read a partition at a time, most of it would reach the worker too late."""

    def __init__(self, sources: Mapping[str, Topic], settings: Settings, schema_registry: str | None = None) -> None:
        self.settings = settings
        self.sent: Counter[str] = Counter()
        avro = AvroReader(schema_registry) if schema_registry else None
        self._mappers = {theirs: TopicMapper(theirs, ours, settings, avro) for theirs, ours in sources.items()}
        existing = partition_counts(settings)
        for theirs in sources:
            if theirs in map(settings.topic, (*TOPICS, *OUTPUT_TOPICS)):
                raise ChurnwatchError(
                    f"churnwatch writes to {theirs} itself. Set a `topic_prefix`, for the worker too."
                )
            if theirs not in existing:
                raise ChurnwatchError(f"Kafka has no topic {theirs}.")
        ensure_topics(settings)
        # One group for all relays, so that a topic keeps its place when it is relayed in other company.
        config = client_config(
            settings,
            group_id=feed_name(settings, "relay", ""),
            enable_auto_commit=False,
            enable_partition_eof=True,
            isolation_level="read_committed",
            auto_offset_reset="earliest" if settings.on_gap == "continue" else "error",
        )
        self._sender = Sender(settings, feed_name(settings, "relay", sorted(sources)))
        self._consumer = Consumer({"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10} | config)
        self._partitions: dict[tuple[str, int], _Partition] = {}
        self._kept_up = -float("inf")

    def run(self, until_idle: bool = False) -> None:
        try:
            while self.step() or not until_idle:
                pass
        finally:
            self._consumer.close()

    def step(self) -> bool:
        """Relay what has come. Returns whether more is waiting."""
        with kafka_errors():
            # Kafka forgets offsets that aren't renewed, and a topic may gain partitions.
            if upkeep := time.monotonic() - self._kept_up > _UPKEEP_S:
                self._assign_new_partitions()
                self._kept_up = time.monotonic()
            self._receive()
            records, moved = self._release()
            if moved or upkeep:
                self._commit(records)
            self._limit_held()
        return any(partition.held or not partition.at_end for partition in self._partitions.values())

    def _assign_new_partitions(self) -> None:
        for topic, mapper in self._mappers.items():
            numbers = self._consumer.list_topics(topic, TIMEOUT_S).topics[topic].partitions
            new = [TopicPartition(topic, number) for number in numbers if (topic, number) not in self._partitions]
            for place in self._consumer.committed(new, 4 * TIMEOUT_S) if new else ():
                if place.error:
                    raise KafkaException(place.error)
                oldest = self._consumer.get_watermark_offsets(place, TIMEOUT_S)[0]
                mapper.proven |= place.offset > oldest
                start = place.offset if place.offset >= 0 else oldest
                self._partitions[topic, place.partition] = _Partition(start)
                self._consumer.incremental_assign([TopicPartition(topic, place.partition, start)])

    def _receive(self) -> None:
        by_topic: dict[str, list[Any]] = defaultdict(list)
        messages: list[Any] = self._consumer.consume(_POLL_RECORDS, 0.2)
        now = time.monotonic()
        for message in messages:
            error, topic = message.error(), message.topic()
            if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise ChurnwatchError(
                    f"{topic}, partition {message.partition()}, lacks the records that come next: Kafka deleted "
                    'them before they were relayed. Set `on_gap = "continue"` to go on without them.'
                )
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            partition = self._partitions[topic, message.partition()]
            partition.at_end, partition.heard = bool(error), now
            # The end may lie beyond the last record, past transaction markers that retention will delete.
            partition.received_to = message.offset() + (not error)
            if not error:
                by_topic[topic].append(message)
        for topic, received in by_topic.items():
            for message, relayed in zip(received, self._mappers[topic].map(received), strict=True):
                self._partitions[topic, message.partition()].held.append(relayed)

    def _release(self) -> tuple[list[Record], bool]:
        """What no partition with a backlog can still precede, in order."""
        partitions, now = list(self._partitions.values()), time.monotonic()
        clocks = [partition.clock() for partition in partitions]
        behind = [
            clock[-1] if len(clock) else 0
            for partition, clock in zip(partitions, clocks, strict=True)
            if not partition.at_end and (partition.paused or now - partition.heard < _SILENT_PARTITION_S)
        ]
        released: list[tuple[int, int, Relayed]] = []
        for (topic, _), partition, clock in zip(self._partitions, partitions, clocks, strict=True):
            if count := int(clock.searchsorted(min(behind), "right")) if behind else len(clock):
                rank = TOPICS.index(self._mappers[topic].ours)
                released += zip(clock.tolist(), [rank] * count, partition.held, strict=False)
                del partition.held[:count]
        released.sort(key=lambda item: item[:2])
        return [record for _, _, relayed in released for record in relayed.records], bool(released)

    def _commit(self, records: list[Record]) -> None:
        offsets = [TopicPartition(*place, partition.next_offset) for place, partition in self._partitions.items()]
        with self._sender.transaction():
            self._sender.send(records)
            self._sender.producer.send_offsets_to_transaction(offsets, self._consumer.consumer_group_metadata(), 60)
        had_dead_letters = self.sent[DEAD_LETTERS]
        self.sent.update(topic for topic, _, _ in records)
        if self.sent[DEAD_LETTERS] and not had_dead_letters:
            say(f"Some records can't be mapped. They go to {self.settings.topic(DEAD_LETTERS)}, with their reasons.")

    def _limit_held(self) -> None:
        for place, partition in self._partitions.items():
            if partition.paused != (len(partition.held) > _HELD_RECORDS / (2 if partition.paused else 1)):
                partition.paused, partition.heard = not partition.paused, time.monotonic()
                (self._consumer.pause if partition.paused else self._consumer.resume)([TopicPartition(*place)])
