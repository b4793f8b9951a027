"""One partition's fetched records on their way to the fold: decoded, merged by time, and accounted for by offset."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.decode import Refusal, decode
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Events
from churnwatch.features.merge import Merge
from churnwatch.features.partitioning import partitions_of
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream.decoder import Decoded, Decoder
from churnwatch.stream.messages import DeadLetter
from churnwatch.stream.trail import Offsets

_LIVE_RECORDS = 200
_MOST_QUEUED = 20_000  # records of a topic that wait for another topic
_MOST_HELD_BYTES, _BYTES_A_RECORD = 32 << 20, 300  # a run of bad records waits behind the good one before it
_MOST_VALUE_BYTES, _MOST_KEY_BYTES = 600_000, 10_000  # in base64 these fit Kafka's default limit of 1 MB


class Fetched(NamedTuple):
    offsets: NDArray[np.int64]
    values: list[bytes | None]
    key_at: Callable[[int], bytes | None]
    position: int  # where the next fetch starts; transaction markers and compaction leave holes
    timestamp_ms: int = 0  # Kafka's, of the first record


class Intake:
    def __init__(self, settings: Settings, partition: int, start: Offsets, until: Offsets | None = None) -> None:
        self.settings, self.partition, self.until = settings, partition, until
        self.positions = dict(start)  # fetched
        self.offsets = dict(start)  # released
        self._merge = Merge()
        self._fetched: dict[Topic, deque[Fetched]] = {topic: deque() for topic in TOPICS}
        self._refusals: dict[Topic, list[Refusal]] = {topic: [] for topic in TOPICS}
        self._clogged: list[Topic] = []
        self._decoding: tuple[Fetched, Future[Decoded]] | None = None  # call records that follow `positions`

    def wanted(self) -> Offsets:
        """Where to fetch next, for the topics that need more."""
        positions = dict(self.positions)
        if self._decoding:
            positions["cdr"] = self._decoding[0].position
        return {
            topic: position
            for topic, position in positions.items()
            if len(self._merge.queues[topic]) < _MOST_QUEUED
            and topic not in self._clogged
            and (self.until is None or position < self.until[topic])
        }

    @property
    def holds_records(self) -> bool:
        return self.offsets != self.positions

    @property
    def is_decoding(self) -> bool:
        return self._decoding is not None

    @property
    def oldest_timestamp_ms(self) -> int:
        """When the oldest of the topics' latest fetches was produced."""
        return min((fetches[-1].timestamp_ms for fetches in self._fetched.values() if fetches), default=0)

    def take(self, fetches: Mapping[Topic, Fetched], decoder: Decoder | None = None) -> None:
        """Call records that `decoder` accepts join the merge on the next call, which may bring nothing new."""
        for topic, fetched in fetches.items():
            self._add(topic, fetched, decoder)
        if "cdr" not in fetches:
            self._finish_decoding()

    def _add(self, topic: Topic, fetched: Fetched, decoder: Decoder | None) -> None:
        if self.until is not None and fetched.position > self.until[topic]:
            kept = int(np.searchsorted(fetched.offsets, self.until[topic]))
            fetched = fetched._replace(
                offsets=fetched.offsets[:kept], values=fetched.values[:kept], position=self.until[topic]
            )
        if topic == "cdr":
            decoding = decoder and decoder.submit(fetched.values, fetched.offsets)
            self._finish_decoding()
            if decoding:
                self._decoding = fetched, decoding
                return
        self._queue(topic, fetched, *decode(topic, fetched.values, fetched.offsets))

    def _finish_decoding(self) -> None:
        if self._decoding:
            (fetched, decoding), self._decoding = self._decoding, None
            self._queue("cdr", fetched, *decoding.result())

    def _queue(self, topic: Topic, fetched: Fetched, events: Events, refusals: list[Refusal]) -> None:
        if fetched.values:
            misplaced = partitions_of(events.subscriber_ids, self.settings.partitions) != self.partition
            if misplaced.any():
                refusals = sorted(refusals + self._refuse_misplaced(topic, events[misplaced]))
                events = events[~misplaced]
            self._merge.add(topic, events)
            self._refusals[topic] += refusals
            self._fetched[topic].append(fetched)
        self.positions[topic] = fetched.position

    def release(self, ends: Mapping[Topic, int]) -> tuple[Events, list[DeadLetter]]:
        """What can be taken in order, given where the topics end, and the refused records among it."""
        for topic, fetches in self._fetched.items():
            while fetches and fetches[0].position <= self.offsets[topic]:
                fetches.popleft()
        ends = self.until or ends
        unread = {topic: ends[topic] - self.positions[topic] for topic in TOPICS if self.positions[topic] < ends[topic]}
        # A live feed is always a few records ahead, and waiting to see those would delay every alert.
        live = [topic for topic in unread if unread[topic] <= _LIVE_RECORDS and self.until is None]
        events = self._merge.release(unread, self._clogged + live)
        letters = []
        for topic in TOPICS:
            queue = self._merge.queues[topic]
            self.offsets[topic] = int(queue.records["position"][0]) if len(queue) else self.positions[topic]
            passed = bisect_left(self._refusals[topic], (self.offsets[topic],))
            letters += [self.dead_letter(topic, refusal) for refusal in self._refusals[topic][:passed]]
            del self._refusals[topic][:passed]
        self._clogged = [t for t in TOPICS if self._refusals[t] and self._held_bytes(t) > _MOST_HELD_BYTES]
        return events, letters

    def _held_bytes(self, topic: Topic) -> int:
        held = [fetched.values for fetched in self._fetched[topic] if fetched.position > self.offsets[topic]]
        return sum(_BYTES_A_RECORD * len(values) + sum(map(len, filter(None, values))) for values in held)

    def dead_letter(self, topic: Topic, refusal: Refusal) -> DeadLetter:
        """For any record of the last release."""
        fetched = next(fetched for fetched in self._fetched[topic] if refusal.position < fetched.position)
        index = int(fetched.offsets.searchsorted(refusal.position))
        key, value = fetched.key_at(index), fetched.values[index]
        return DeadLetter(
            topic=self.settings.topic(topic),
            partition=self.partition,
            offset=refusal.position,
            reason=refusal.reason,
            detail=refusal.detail,
            key=key and key[:_MOST_KEY_BYTES],
            value=value and value[:_MOST_VALUE_BYTES],
            truncated=len(value or b"") > _MOST_VALUE_BYTES or len(key or b"") > _MOST_KEY_BYTES,
        )

    def _refuse_misplaced(self, topic: Topic, events: Events) -> list[Refusal]:
        offsets = events.records["position"].tolist()
        if self.settings.wrong_partition == "stop":
            raise ChurnwatchError(
                f"The record at offset {offsets[0]} of {self.settings.topic(topic)} is in partition {self.partition}, "
                f"and its subscriber belongs in {partitions_of(events.subscriber_ids, self.settings.partitions)[0]}. "
                "Key records by subscriber_id with murmur2 (in librdkafka, partitioner=murmur2_random), "
                "or relay the topic with `churnwatch ingest --topic`. To get past the records already there, start "
                "the worker with --wrong-partition dead-letter."
            )
        return [Refusal(offset, "wrong_partition", "not keyed by subscriber_id with murmur2") for offset in offsets]
