"""The input topics read as a history, for replay, training and `verify`. It joins no group and commits nothing."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Events
from churnwatch.features.merge import Merge
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream.cluster import Cluster, reader
from churnwatch.stream.decoder import Decoder
from churnwatch.stream.intake import Fetched, Intake
from churnwatch.stream.kafka import input_partitions
from churnwatch.stream.trail import Offsets, covers

_BATCH_RECORDS = 50_000
_MOST_QUEUED = 200_000  # of one partition, while it waits for the others
_SILENCE_S = 60


class TopicHistory:
    """What the topics hold when this is made, in the order in which workers would take it as a backlog."""

    def __init__(self, settings: Settings, until: Mapping[int, Offsets] | None = None) -> None:
        """`until` gives the partitions to read and the offsets to stop at."""
        partitions = input_partitions(settings)
        self.settings = msgspec.structs.replace(settings, partitions=partitions)
        cluster = Cluster(settings)
        try:
            self.until = dict(until or cluster.ends(range(partitions), committed=True))
            self.beginnings = cluster.beginnings(self.until)
        finally:
            cluster.close()
        sizes = {t: sum(max(self.until[p][t] - self.beginnings[p][t], 0) for p in self.until) for t in TOPICS}
        self.topics = tuple(topic for topic in TOPICS if sizes[topic])
        self.count = sum(sizes.values())  # transaction markers and bad records too
        self.bad_rows = 0  # of the last reading

    def events(self, topics: tuple[Topic, ...] = TOPICS) -> Iterator[Events]:
        self.bad_rows = 0
        intakes = {
            partition: Intake(
                self.settings,
                partition,
                start,
                {t: (self.until[partition] if t in topics else start)[t] for t in TOPICS},
            )
            for partition, start in self.beginnings.items()
        }
        merge, unfinished = Merge(intakes), set(intakes)
        consumer = reader(self.settings, f"{self.settings.namespace}-reader", fetch_queue_backoff_ms=10)
        decoder = Decoder()
        try:
            fetching = _Fetching(consumer, self.settings, intakes, decoder)
            while unfinished:
                fetching.fetch({partition for partition in unfinished if len(merge.queues[partition]) < _MOST_QUEUED})
                for partition in list(unfinished):
                    intake = intakes[partition]
                    events, refused = intake.release({})
                    merge.add(partition, events)
                    self.bad_rows += len(refused)
                    if covers(intake.offsets, intake.until or {}):
                        unfinished.remove(partition)
                if len(events := merge.release(unfinished)):
                    yield events
        finally:
            consumer.close()
            decoder.close()


class _Fetching:
    def __init__(self, consumer: Consumer, settings: Settings, intakes: dict[int, Intake], decoder: Decoder) -> None:
        self._consumer, self._settings, self._intakes, self._decoder = consumer, settings, intakes, decoder
        self._topics = {settings.topic(topic): topic for topic in TOPICS}
        self._assigned: set[tuple[str, int]] = set()
        self._waited_s = 0.0

    def fetch(self, partitions: set[int]) -> None:
        """Give more records to those of `partitions` that want them."""
        name = self._settings.topic
        wanted = {(name(t), p): at for p in partitions for t, at in self._intakes[p].wanted().items()}
        if leaving := self._assigned - wanted.keys():
            self._consumer.incremental_unassign([TopicPartition(*place) for place in leaving])
        if joining := wanted.keys() - self._assigned:
            self._consumer.incremental_assign([TopicPartition(*place, wanted[place]) for place in joining])
        self._assigned = set(wanted)

        began = time.monotonic()
        messages = self._consumer.consume(_BATCH_RECORDS, 0.05) if wanted else []
        self._waited_s = 0 if messages else self._waited_s + time.monotonic() - began
        if self._waited_s > _SILENCE_S:
            raise ChurnwatchError(f"Kafka at {self._settings.broker} stopped answering while the topics were read.")
        records: defaultdict[Any, list[Message]] = defaultdict(list)
        positions: dict[Any, int] = {}
        for message in messages:
            if not message.error():
                records[message.topic(), message.partition()].append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:  # type: ignore[union-attr]
                positions[message.topic(), message.partition()] = message.offset() or 0
            else:
                raise ChurnwatchError(f"Can't read {message.topic()}: {message.error()}.")
        fetched: defaultdict[int, dict[Topic, Fetched]] = defaultdict(dict)
        for place in records.keys() | positions.keys():
            fetched[place[1]][self._topics[place[0]]] = _columns(records[place], positions.get(place, 0))
        for partition, intake in self._intakes.items():
            intake.take(fetched[partition], self._decoder)


def _columns(messages: list[Message], end: int) -> Fetched:
    offsets = np.fromiter(map(Message.offset, messages), np.int64)
    position = max(end, int(offsets[-1]) + 1 if messages else 0)
    return Fetched(offsets, list(map(Message.value, messages)), lambda index: messages[index].key(), position)
