"""What the worker and the tools ask of Kafka besides fetching: where topics begin and end, and what has been sent."""

from collections.abc import Generator, Iterable
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream.kafka import TIMEOUT_S, client_config
from churnwatch.stream.trail import Offsets


def reader(settings: Settings, group: str, **extra: Any) -> Consumer:
    """A consumer that sees committed records only, commits nothing by itself, and reports each partition's end."""
    options = {"auto_offset_reset": "error", "enable_partition_eof": True, "fetch_wait_max_ms": 100} | extra
    return Consumer(
        client_config(settings, group_id=group, enable_auto_commit=False, isolation_level="read_committed", **options)
    )


def read_to_end(
    settings: Settings, topic: str, partitions: Iterable[int], start: int = OFFSET_BEGINNING
) -> Generator[Any, None, None]:
    """Every committed message that those partitions of one of our topics hold now."""
    unfinished = set(partitions)
    consumer = reader(settings, f"{settings.namespace}-reader", auto_offset_reset="earliest", fetch_queue_backoff_ms=10)
    try:
        consumer.list_topics(settings.topic(topic), TIMEOUT_S)  # or the first fetch waits half a second for a leader
        consumer.assign([TopicPartition(settings.topic(topic), partition, start) for partition in unfinished])
        waited_s = 0.0
        while unfinished:
            messages = consumer.consume(10_000, 0.05)
            waited_s = 0 if messages else waited_s + 0.05
            if waited_s > TIMEOUT_S:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no answer on {settings.topic(topic)}"))
            for message in messages:
                if not (error := message.error()):
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(error)
    finally:
        consumer.close()


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._admin = AdminClient(client_config(settings))
        # No consumer joins this group. Its offsets are those whose output has been sent.
        self._sent = reader(settings, f"{settings.topic(settings.namespace)}-sent")
        self.sent_group = self._sent.consumer_group_metadata()

    def beginnings(self, partitions: Iterable[int]) -> dict[int, Offsets]:
        return self._list(partitions, OffsetSpec.earliest())

    def ends(self, partitions: Iterable[int], *, committed: bool = False) -> dict[int, Offsets]:
        """Unless `committed`, open transactions count: their records are a backlog that is about to appear."""
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        return self._list(partitions, OffsetSpec.latest(), isolation)

    def sent(self, partition: int) -> Offsets | None:
        """None if nothing was ever sent, or if Kafka has forgotten, as it does after a week without workers."""
        asked = [TopicPartition(self._settings.topic(topic), partition) for topic in TOPICS]
        found = self._sent.committed(asked, TIMEOUT_S)
        for answer in found:
            if answer.error:
                raise KafkaException(answer.error)
        offsets = {topic: answer.offset for topic, answer in zip(TOPICS, found, strict=True)}
        return offsets if min(offsets.values()) >= 0 else None

    def partition_counts(self) -> set[int]:
        names = map(self._settings.topic, TOPICS)
        return {len(self._admin.list_topics(name, TIMEOUT_S).topics[name].partitions) for name in names}

    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        names = {topic: self._settings.topic(topic) for topic in topics}
        found = self._admin.describe_topics(TopicCollection(list(names.values())), request_timeout=5)
        return {topic: str(found[name].result().topic_id) for topic, name in names.items()}

    def workers(self) -> int:
        """The members of the consumer group. One that was killed counts until its session ends."""
        (group,) = self._admin.describe_consumer_groups([self._settings.namespace], request_timeout=TIMEOUT_S).values()
        try:
            return len(group.result().members)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise
            return 0

    def close(self) -> None:
        self._sent.close()

    def _list(
        self, partitions: Iterable[int], spec: Any, isolation: Any = IsolationLevel.READ_UNCOMMITTED
    ) -> dict[int, Offsets]:
        asked = {p: {topic: TopicPartition(self._settings.topic(topic), p) for topic in TOPICS} for p in partitions}
        specs = {place: spec for places in asked.values() for place in places.values()}
        answers = self._admin.list_offsets(specs, isolation_level=isolation, request_timeout=5) if specs else {}
        return {p: {topic: answers[place].result().offset for topic, place in asked[p].items()} for p in asked}
