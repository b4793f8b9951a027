"""Copy a deployment to topics with another number of partitions, as if its workers had always run there."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING

from churnwatch.features.decode import decode
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.merge import LOOKAHEAD
from churnwatch.features.partitioning import partition_of
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.claim import check_claim, read_claim, write_claim
from churnwatch.stream.cluster import Cluster, read_to_end
from churnwatch.stream.dead_letters import read_letters
from churnwatch.stream.ingest import TRANSACTION_RECORDS, Sender, feed_name
from churnwatch.stream.kafka import ensure_topics, partition_counts
from churnwatch.stream.lasting_facts import SENT_KEY, TRAIL_KEY, Lasting, Remembered, Sent
from churnwatch.stream.messages import Outgoing
from churnwatch.stream.recovery import check_rebuild
from churnwatch.stream.reset import refuse_while_workers_run
from churnwatch.stream.trail import Mark, Offsets, Trail

_DECODED_AT_ONCE = 2000


def repartition(old: Settings, new: Settings) -> int:
    """Returns the number of records copied. The old topics and state are only read.

    Records whose output was sent are copied first, and noted as sent beside the lasting facts. The first worker on the
    new topics finds that with no state in Redis, so it rebuilds in silence, and then scores the rest.
    """
    if not (claim := read_claim(old)):
        raise ChurnwatchError(f"No worker has run on the topics with prefix {old.topic_prefix!r}. Check the prefix.")
    check_claim(old, claim, any_partitions=True)
    counts = partition_counts(old)
    if new.namespace == old.namespace:
        raise ChurnwatchError("The new topics need a namespace of their own.")
    if taken := [name for name in map(new.topic, (*TOPICS, lasting_facts.topic_of(new))) if name in counts]:
        raise ChurnwatchError(f"The topic {taken[0]} exists. Choose a prefix that is not in use.")
    remembered = [lasting_facts.read(old, partition) for partition in range(claim.partitions)]
    with closing(Cluster(old)) as cluster:
        refuse_while_workers_run(old, cluster)
        beginnings = cluster.beginnings(range(claim.partitions))
    for partition, found in enumerate(remembered):
        check_rebuild(old, partition, found.trail, beginnings[partition])

    write_claim(new, finished=False)
    ensure_topics(new)
    copier = _Copier(old, new, counts, [found.sent.offsets for found in remembered])
    copier.copy(sent=True)
    lost_through = max(found.trail.lost_through(beginnings[partition]) for partition, found in enumerate(remembered))
    today = max((mark.day for found in remembered for mark in found.trail.marks), default=lost_through)
    notes = list(_moved_facts(new, remembered))
    for partition, ends in copier.ends.items():
        trail = Trail([Mark(lost_through, dict.fromkeys(TOPICS, 0)), Mark(today, ends)])
        notes += [lasting_facts.note(new, partition, *it) for it in ((TRAIL_KEY, trail), (SENT_KEY, Sent(ends)))]
    copier.send(notes)
    copier.copy(sent=False)
    write_claim(new)
    return copier.copied


def _moved_facts(new: Settings, remembered: list[Remembered]) -> Iterator[Outgoing]:
    parse, topic = msgspec.json.Decoder(Lasting).decode, lasting_facts.topic_of(new)
    newest: dict[int, tuple[int, str | None, bytes]] = {}  # an earlier repartition may have left copies
    for key, value in (record for found in remembered for record in found.subscribers.items()):
        lasting = parse(value)
        changed_ms = max(lasting.facts[name] for name in ("newest_ms", "afresh_ms", "consent_ms"))
        if key not in newest or changed_ms > newest[key][0]:
            newest[key] = changed_ms, lasting.subscriber_id, value
    for key, (_, subscriber_id, value) in newest.items():
        # Of one who was erased or idle only the hashed key is left, so the opt-out goes to every partition.
        homes = range(new.partitions) if subscriber_id is None else [partition_of(subscriber_id, new.partitions)]
        yield from (Outgoing(topic, lasting_facts.record_key(key), value, home) for home in homes)


class _Copier:
    def __init__(self, old: Settings, new: Settings, counts: dict[str, int], sent: list[Offsets]) -> None:
        self._old, self._new, self._counts, self._sent = old, new, counts, dict(enumerate(sent))
        self._sender = Sender(new, feed_name(new, "repartition", old.topic_prefix))
        # In another order, a record that was refused as late might count.
        self._refused = {(letter.topic, letter.partition, letter.offset) for letter in read_letters(old)}
        self.ends: dict[int, Offsets] = {partition: dict.fromkeys(TOPICS, 0) for partition in range(new.partitions)}
        self.copied = 0

    def copy(self, *, sent: bool) -> None:
        """Each topic's records from before, or from after, the last output, merged by time."""
        for topic in TOPICS:
            partitions = range(self._counts[self._old.topic(topic)])
            timed = (_timed(topic, self._read(topic, partition, sent)) for partition in partitions)
            self.copied += self.send(record for _, record in heapq.merge(*timed, key=itemgetter(0)))

    def send(self, messages: Iterable[Outgoing]) -> int:
        messages, count, produce = iter(messages), 0, self._sender.producer.produce
        while part := list(islice(messages, TRANSACTION_RECORDS)):
            with self._sender.transaction():
                for it in part:
                    produce(self._new.topic(it.topic), it.value, it.key, it.partition, on_delivery=self._delivered)
            count += len(part)
        return count

    def _delivered(self, error: object, message: Any) -> None:
        topic = message.topic().removeprefix(self._new.topic_prefix)
        if not error and topic in TOPICS:
            self.ends[message.partition()][topic] = message.offset() + 1

    def _read(self, topic: Topic, partition: int, sent: bool) -> Iterator[Any]:
        divide, name = self._sent.get(partition, {}).get(topic, 0), self._old.topic(topic)
        with closing(read_to_end(self._old, topic, [partition], OFFSET_BEGINNING if sent else divide)) as messages:
            for message in messages:
                if sent and message.offset() >= divide:
                    return
                if (name, partition, message.offset()) not in self._refused:
                    yield message


def _timed(topic: Topic, messages: Iterator[Any]) -> Iterator[tuple[int, Outgoing]]:
    """Each record, keyed by its subscriber if it can be read, with a time that one wrong date can't hold up."""
    while part := list(islice(messages, _DECODED_AT_ONCE)):
        events, _ = decode(topic, [message.value() for message in part], np.arange(len(part)))
        keys = dict(zip(events.records["position"].tolist(), events.subscriber_ids.tolist(), strict=True))
        times = np.zeros(len(part), np.int64)
        times[events.records["position"]] = events.records["arrived_ms"]
        padded = np.pad(times, (0, LOOKAHEAD), "edge")
        times = np.lib.stride_tricks.sliding_window_view(padded, LOOKAHEAD + 1).min(axis=1)
        for index, (time_ms, message) in enumerate(zip(times.tolist(), part, strict=True)):
            yield time_ms, Outgoing(topic, keys[index].encode() if index in keys else message.key(), message.value())
