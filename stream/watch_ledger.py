"""What a watched folder has sent. It is kept in Kafka, and written in the transactions that carry the events."""

import time

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from msgspec import Struct

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.ingest import Record, kafka_errors
from churnwatch.stream.kafka import TIMEOUT_S, client_config

LEDGER_TOPIC = "ingested-files"
_PATIENCE_S = 120  # longer than another feed's abandoned transaction can stay open


class SentFile(Struct, array_like=True):
    name: bytes
    size: int
    modified_ns: int
    sent_at: float


class Progress(Struct, array_like=True):
    """How far the unfinished group of files got. `reading` changes if they would now give other events."""

    reading: str = ""
    sent: int = 0


class Ledger:
    """Files are known by a hash of their content, so one that is renamed or delivered again is not sent again."""

    def __init__(self, settings: Settings, feed: str) -> None:
        self._prefix = f"{feed}/"
        with kafka_errors():
            values = _read_latest(settings, self._prefix)
        self.unfinished = msgspec.json.decode(values.pop("group", b"[]"), type=list[str])
        self.progress = msgspec.json.decode(values.pop("progress", b"[]"), type=Progress)
        self.files = {digest: msgspec.json.decode(value, type=SentFile) for digest, value in values.items()}

    def begin(self, digests: list[str]) -> list[Record]:
        return [self._record("group", digests)]

    def advance(self, progress: Progress) -> list[Record]:
        return [self._record("progress", progress)]

    def finish(self, files: dict[str, SentFile]) -> list[Record]:
        self.files |= files
        self.unfinished, self.progress = [], Progress()
        return [self._record(name, value) for name, value in (files | {"group": None, "progress": None}).items()]

    def forget(self, present: set[str], before: float) -> list[Record]:
        """Drop files that were sent long ago and have left the folder."""
        gone = [digest for digest, file in self.files.items() if file.sent_at < before and digest not in present]
        for digest in gone:
            del self.files[digest]
        return [self._record(digest, None) for digest in gone]

    def _record(self, name: str, value: object) -> Record:
        return LEDGER_TOPIC, self._prefix + name, None if value is None else msgspec.json.encode(value)


def _read_latest(settings: Settings, prefix: str) -> dict[str, bytes]:
    topic = settings.topic(LEDGER_TOPIC)
    config = client_config(settings, group_id=f"{settings.namespace}-ledger", enable_auto_commit=False)
    # Only a reader of uncommitted records is told the true end, which may lie beyond another feed's open transaction.
    with Consumer(config | {"isolation.level": "read_uncommitted"}) as probe:
        partitions = probe.list_topics(topic, TIMEOUT_S).topics[topic].partitions
        ends = {p: probe.get_watermark_offsets(TopicPartition(topic, p), TIMEOUT_S)[1] for p in partitions}
    ends = {partition: end for partition, end in ends.items() if end}
    values: dict[str, bytes] = {}
    with Consumer(config | {"isolation.level": "read_committed", "enable.partition.eof": True}) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in ends])
        heard = time.monotonic()
        while ends:
            if time.monotonic() - heard > _PATIENCE_S:
                raise ChurnwatchError(f"Can't read {topic} to its end. Check Kafka for a hanging transaction.")
            for message in consumer.consume(10_000, 0.1):
                heard, error, partition = time.monotonic(), message.error(), message.partition() or 0
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error and (message.offset() or 0) >= ends.get(partition, 0):
                    ends.pop(partition, None)
                elif not error and (name := (message.key() or b"").decode(errors="replace")).startswith(prefix):
                    values[name.removeprefix(prefix)] = message.value() or b""
    return {name: value for name, value in values.items() if value}
