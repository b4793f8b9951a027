"""Reading the retention topic."""

from collections.abc import Callable, Iterator

import msgspec
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, TopicPartition

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.cluster import reader
from churnwatch.stream.kafka import partition_counts
from churnwatch.stream.messages import RETENTION, Alert

_decode = msgspec.json.Decoder(Alert).decode


def read_alerts(
    settings: Settings, *, follow: bool = True, new_only: bool = False, stop: Callable[[], bool] = lambda: False
) -> Iterator[Alert]:
    """Committed alerts, from the oldest that the topic holds. Without `follow`, up to its present end."""
    topic = settings.topic(RETENTION)
    unfinished = set(range(partition_counts(settings).get(topic, 0)))
    if not unfinished:
        raise ChurnwatchError(f"Kafka has no topic {topic}. A worker creates it when it starts.")
    consumer = reader(settings, f"{settings.namespace}-reader", auto_offset_reset="earliest")
    try:
        consumer.assign([TopicPartition(topic, p, OFFSET_END if new_only else OFFSET_BEGINNING) for p in unfinished])
        while (follow or unfinished) and not stop():
            message = consumer.poll(0.1)
            if message is None:
                continue
            if not (error := message.error()):
                yield _decode(message.value() or b"")
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
            else:
                raise ChurnwatchError(f"Can't read {topic}: {error.str()}.")
    finally:
        consumer.close()


def describe(alert: Alert) -> str:
    """One line for a terminal."""
    reasons = "; ".join(reason.text for reason in alert.reasons)
    line = f"{alert.time:%Y-%m-%d %H:%M}  {alert.subscriber_id}  {alert.churn_probability:4.0%}  {alert.trigger:7}  {reasons}"
    return "".join(character if character.isprintable() else " " for character in line)
