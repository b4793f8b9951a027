"""Sends a partition's outbox to Kafka, in transactions that also record the input offsets that they cover."""

import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from churnwatch.features.settings import Settings
from churnwatch.stream.kafka import TIMEOUT_S, client_config
from churnwatch.stream.messages import Outgoing
from churnwatch.stream.trail import Offsets

_TRANSACTION_TIMEOUT_MS = 60_000
_MOST_MESSAGES_A_TRANSACTION = 50_000
_MOST_UNSENT_ENTRIES, _MOST_UNSENT_BYTES = 200, 32 << 20


class OutboxEntry(msgspec.Struct):
    offsets: Offsets
    messages: list[Outgoing]

    @property
    def size(self) -> int:
        return sum(len(message.value or b"") for message in self.messages)


class Sender:
    """Making one ends the last owner's open transaction, and stops that owner from sending any more."""

    def __init__(self, settings: Settings, partition: int, sent_group: Any) -> None:
        self._settings, self._partition, self._sent_group = settings, partition, sent_group
        self._producer = Producer(
            client_config(
                settings,
                transactional_id=f"{settings.topic(settings.namespace)}-{partition}",
                transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
                partitioner="murmur2_random",
                compression_type="lz4",
                retry_backoff_ms=2,
                linger_ms=1,
            )
        )
        # Without a connection, librdkafka waits half a second before it looks for the coordinator again.
        self._producer.list_topics(settings.topic("cdr"), TIMEOUT_S)
        self._producer.init_transactions(TIMEOUT_S)
        self._queue: queue.SimpleQueue[tuple[OutboxEntry, Callable[[], None] | None] | None] = queue.SimpleQueue()
        self._queued = self.sent = 0
        self._queued_bytes = self._sent_bytes = 0
        self._error: Exception | None = None
        self._closed = False
        self._answer_due = math.inf
        threading.Thread(target=self._run, name=f"churnwatch-sender-{partition}", daemon=True).start()

    @property
    def unsent(self) -> int:
        """Entries not yet committed in Kafka. Raises what stopped the sender, if anything did."""
        if self._error:
            raise self._error
        # After a broker's restart, librdkafka may wait for a coordinator far past the timeout that it was given.
        if time.monotonic() > self._answer_due:
            raise _timed_out()
        return self._queued - self.sent

    @property
    def is_full(self) -> bool:
        return self.unsent >= _MOST_UNSENT_ENTRIES or self._queued_bytes - self._sent_bytes > _MOST_UNSENT_BYTES

    def send(self, entry: OutboxEntry, on_sent: Callable[[], None] | None = None) -> None:
        self._queued += 1
        self._queued_bytes += entry.size
        self._queue.put((entry, on_sent))

    def drain(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while self.unsent and time.monotonic() < deadline:
            time.sleep(0.002)

    def flush(self) -> None:
        self.drain(_TRANSACTION_TIMEOUT_MS / 1000)
        if self.unsent:
            raise _timed_out()

    def close(self) -> None:
        """What is unsent stays in Redis for the next owner."""
        self._closed = True
        self._queue.put(None)

    def _run(self) -> None:
        try:
            while (first := self._queue.get()) and not self._closed:
                batch, messages = [first], len(first[0].messages)
                while messages < _MOST_MESSAGES_A_TRANSACTION and not self._queue.empty():
                    if not (more := self._queue.get()):
                        return
                    batch.append(more)
                    messages += len(more[0].messages)
                self._transact([entry for entry, _ in batch])
                self._sent_bytes += sum(entry.size for entry, _ in batch)
                self.sent += len(batch)
                for _, on_sent in batch:
                    if on_sent:
                        on_sent()
        except Exception as error:  # `unsent` raises it on the worker's thread
            self._error = error
        finally:
            self._producer.purge(blocking=False)
            del self._producer  # the error's traceback would keep its threads and sockets

    def _transact(self, entries: list[OutboxEntry]) -> None:
        producer, name = self._producer, self._settings.topic
        producer.begin_transaction()
        for entry in entries:
            for message in entry.messages:
                try:
                    producer.produce(name(message.topic), message.value, message.key, message.partition)
                except BufferError:
                    producer.flush(TIMEOUT_S)
                    producer.produce(name(message.topic), message.value, message.key, message.partition)
        covered = [TopicPartition(name(topic), self._partition, at) for topic, at in entries[-1].offsets.items()]
        self._answer_due = time.monotonic() + TIMEOUT_S
        producer.send_offsets_to_transaction(covered, self._sent_group, TIMEOUT_S)
        self._answer_due = time.monotonic() + TIMEOUT_S
        producer.commit_transaction(TIMEOUT_S)
        self._answer_due = math.inf


def _timed_out() -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, "output was not committed in time"))
