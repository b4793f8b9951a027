"""Events into Kafka, in transactions, so that a worker sees all three topics advance together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from xxhash import xxh3_64_hexdigest

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.history import History, Message
from churnwatch.features.settings import Settings
from churnwatch.stream.kafka import client_config, ensure_topics

TRANSACTION_RECORDS = 20_000
_TIMEOUT_S = 60
_ABORT_TIMEOUT_S = 5

Record = tuple[str, str | bytes | None, bytes | None]  # the topic without its prefix, the key and the value


def ingest(
    history: History,
    settings: Settings,
    transaction_records: int = TRANSACTION_RECORDS,
    after_transaction: Callable[[int], object] | None = None,
) -> Counter[str]:
    """Send a history in its order. `after_transaction` gets the number sent so far, and may wait to set a pace."""
    ensure_topics(settings)
    sender = Sender(settings, feed_name(settings, "ingest", Path(history.source).resolve()))
    sent: Counter[str] = Counter()
    for messages in transactions(history, transaction_records):
        with sender.transaction():
            sender.send(messages)
        sent.update(topic for topic, _, _ in messages)
        if after_transaction:
            after_transaction(sent.total())
    return sent


def transactions(history: History, size: int, skip: int = 0) -> Iterator[list[Message]]:
    messages = islice(chain.from_iterable(history.messages()), skip, None)
    while part := list(islice(messages, size)):
        yield part


def feed_name(settings: Settings, kind: str, source: object) -> str:
    """The same after a restart, so that Kafka ends what the last run left open and shuts that run out."""
    digest = xxh3_64_hexdigest(f"{settings.topic_prefix} {source}".encode(errors="replace"))
    return f"{settings.namespace}-{kind}-{digest}"


class Sender:
    def __init__(self, settings: Settings, name: str) -> None:
        self._settings = settings
        config = client_config(settings, transactional_id=name, partitioner="murmur2_random")
        self.producer = Producer({"compression.type": "lz4", "linger.ms": 20, "retry.backoff.ms": 20} | config)
        with kafka_errors():
            self.producer.init_transactions(_TIMEOUT_S)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with kafka_errors():
            self.producer.begin_transaction()
            try:
                yield
                self.producer.commit_transaction(_TIMEOUT_S)
            except BaseException:
                # Left open, it would hold up every reader until it timed out.
                with suppress(KafkaException):
                    self.producer.abort_transaction(_ABORT_TIMEOUT_S)
                raise

    def send(self, records: Iterable[Record]) -> None:
        """Kafka stamps each record with the time of sending, so retention doesn't delete old history at once."""
        produce, prefix = self.producer.produce, self._settings.topic_prefix
        for topic, key, value in records:
            try:
                produce(prefix + topic, value, key)
            except BufferError:
                self.producer.flush(_TIMEOUT_S)
                produce(prefix + topic, value, key)


@contextmanager
def kafka_errors() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        cause: Any = error.args[0]
        if cause.code() in (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH):
            raise ChurnwatchError("Another `churnwatch ingest` took over this source, so this one stops.") from None
        raise ChurnwatchError(f"Kafka failed: {cause.str()}. Run the command again; nothing counts twice.") from None
