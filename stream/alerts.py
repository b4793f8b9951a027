"""Reading the retention topic."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, TopicPartition

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.features.spec import to_ms
from churnwatch.stream.cluster import reader
from churnwatch.stream.kafka import partition_counts
from churnwatch.stream.messages import RETENTION, Alert

log = logging.getLogger(__name__)
_decode = msgspec.json.Decoder(Alert).decode

HEADING = f"{'time (UTC)':16}  {'subscriber':12}  risk  {'trigger':7}  {'team':9}  reasons"


@dataclass(frozen=True)
class Filter:
    """An alert must meet every condition, and an empty one is no condition."""

    min_probability: float = 0
    teams: Collection[str] = ()
    reasons: Collection[str] = ()  # groups, of any of the alert's reasons
    causes: Collection[str] = ()
    triggers: Collection[str] = ()
    subscribers: Collection[str] = ()
    since_ms: int | None = None

    def __call__(self, alert: Alert) -> bool:
        return (
            alert.churn_probability >= self.min_probability
            and (not self.teams or alert.team in self.teams)
            and (not self.reasons or any(reason.group in self.reasons for reason in alert.reasons))
            and (not self.causes or alert.complaint_cause in self.causes)
            and (not self.triggers or alert.trigger in self.triggers)
            and (not self.subscribers or alert.subscriber_id in self.subscribers)
            and (self.since_ms is None or to_ms(alert.time) >= self.since_ms)
        )


def retention_partitions(settings: Settings) -> set[int]:
    topic = settings.topic(RETENTION)
    if not (count := partition_counts(settings).get(topic)):
        raise ChurnwatchError(f"Kafka has no topic {topic}. A worker creates it when it starts.")
    return set(range(count))


def messages_of(consumer: Any, unfinished: set[int] | None, stop: Callable[[], bool]) -> Iterator[tuple[Alert, Any]]:
    """Each alert with its Kafka message, until `stop`, or until the partitions in `unfinished` have been read."""
    while (unfinished is None or unfinished) and not stop():
        if (message := consumer.poll(0.1)) is None:
            continue
        if error := message.error():
            if error.code() != KafkaError._PARTITION_EOF:
                raise ChurnwatchError(f"Can't read the alerts: {error.str()}.")
            if unfinished:
                unfinished.discard(message.partition())
            continue
        try:
            alert = _decode(message.value() or b"")
        except (msgspec.DecodeError, UnicodeDecodeError) as problem:
            log.warning("Offset %d of partition %d is no alert: %s.", message.offset(), message.partition(), problem)
        else:
            yield alert, message


def read_alerts(
    settings: Settings, *, follow: bool = True, new_only: bool = False, stop: Callable[[], bool] = lambda: False
) -> Iterator[Alert]:
    """Committed alerts, from the oldest that the topic holds. Without `follow`, up to its present end."""
    topic, partitions = settings.topic(RETENTION), retention_partitions(settings)
    consumer = reader(settings, f"{settings.namespace}-reader", auto_offset_reset="earliest")
    try:
        consumer.assign([TopicPartition(topic, p, OFFSET_END if new_only else OFFSET_BEGINNING) for p in partitions])
        for alert, _ in messages_of(consumer, None if follow else partitions, stop):
            yield alert
    finally:
        consumer.close()


def describe(alert: Alert) -> str:
    """One line under HEADING, with nothing that a terminal would obey."""
    reasons = "; ".join(reason.text for reason in alert.reasons)
    line = f"{alert.time:%Y-%m-%d %H:%M}  {alert.subscriber_id:12}  {alert.churn_probability:4.0%}  {alert.trigger:7}  "
    line += f"{alert.team:9}  {reasons}"
    return line if line.isprintable() else "".join(letter if letter.isprintable() else " " for letter in line)
