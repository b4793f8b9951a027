"""Kafka client settings, and the topics that churnwatch needs."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import DAY_MS
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream.messages import OUTPUT_TOPICS
from churnwatch.stream.security import librdkafka_options

TIMEOUT_S = 15
_REBUILD_MARGIN_DAYS = 30
_log = logging.getLogger("churnwatch.librdkafka")
_log.addHandler(logging.NullHandler())


def client_config(settings: Settings, **extra: Any) -> dict[str, Any]:
    """Settings for any confluent-kafka client. In the names of `extra`, underscores stand for dots."""
    if not settings.broker:
        raise ChurnwatchError("No Kafka broker is set. Give --broker HOST:PORT, or set CHURNWATCH_BROKER.")
    own = {"bootstrap.servers": settings.broker.removeprefix("kafka://"), "client.id": "churnwatch", "logger": _log}
    return own | librdkafka_options(settings) | {name.replace("_", "."): value for name, value in extra.items()}


def input_retention_ms(settings: Settings) -> int:
    """Long enough to rebuild lost state: the longest window, the allowed lateness and a margin."""
    return (max(settings.windows) + settings.lateness_days + _REBUILD_MARGIN_DAYS) * DAY_MS


def partition_counts(settings: Settings) -> dict[str, int]:
    """The partitions of each topic that the broker has."""
    problems: list[KafkaError] = []
    config: dict[str, Any] = {"error_cb": problems.append}
    admin = AdminClient(client_config(settings) | config)
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return {name: len(topic.partitions) for name, topic in admin.list_topics(timeout=2).topics.items()}
        except KafkaException as error:
            admin.poll(0)
            telling = [problem for problem in problems if problem.code() != KafkaError._ALL_BROKERS_DOWN]
            if telling or time.monotonic() > deadline:
                cause = (telling or error.args)[-1].str()
                raise ChurnwatchError(
                    f"Can't reach Kafka at {settings.broker}: {cause}. Check --broker and the [kafka] settings."
                ) from None


def input_partitions(settings: Settings) -> int:
    """The number of partitions of the input topics, which must all exist."""
    counts = partition_counts(settings)
    if missing := [name for name in map(settings.topic, TOPICS) if name not in counts]:
        raise ChurnwatchError(f"Kafka has no topic {missing[0]}. `churnwatch ingest` or a worker creates it.")
    return _common_partitions(settings, counts)


def ensure_topics(settings: Settings) -> int:
    """Create our missing topics. Returns the number of partitions that the inputs have."""
    counts = partition_counts(settings)
    partitions = _common_partitions(settings, counts)
    missing = [name for name in map(settings.topic, (*TOPICS, *OUTPUT_TOPICS)) if name not in counts]
    create_topics(settings, missing, partitions, {"retention.ms": str(input_retention_ms(settings))})
    return partitions


def _common_partitions(settings: Settings, counts: dict[str, int]) -> int:
    inputs = {name: counts[name] for name in map(settings.topic, TOPICS) if name in counts}
    if len(set(inputs.values())) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in inputs.items())
        raise ChurnwatchError(
            f"The input topics need the same number of partitions, but {found}. A subscriber's events would reach "
            "different workers. Create them again with one number, or relay them to new topics with "
            "`churnwatch ingest --topic` and a `topic_prefix`."
        )
    return next(iter(inputs.values()), settings.partitions)


def create_topics(settings: Settings, names: Iterable[str], partitions: int, config: dict[str, str]) -> None:
    """Create topics with the broker's default replication, and wait until they can be used."""
    topics = [NewTopic(name, partitions, config=config) for name in names]
    if not topics:
        return
    admin = AdminClient(client_config(settings))
    for name, created in admin.create_topics(topics, operation_timeout=TIMEOUT_S, request_timeout=TIMEOUT_S).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise ChurnwatchError(
                    f"Can't create the topic {name}: {error.args[0].str()}. Create it with {partitions} partitions."
                ) from None
    deadline = time.monotonic() + TIMEOUT_S
    while any(topic.topic not in admin.list_topics(timeout=TIMEOUT_S).topics for topic in topics):
        if time.monotonic() > deadline:
            raise ChurnwatchError("Kafka accepted the new topics but does not list them. Check the cluster's health.")
        time.sleep(0.05)


def delete_topics(settings: Settings, names: list[str]) -> None:
    admin = AdminClient(client_config(settings))
    for deleted in admin.delete_topics(names, operation_timeout=TIMEOUT_S, request_timeout=TIMEOUT_S).values():
        deleted.exception()  # waits; a topic that was never made is no fault
