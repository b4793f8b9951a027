"""Where a replay's alerts go: a file, standard output, or a topic that is not a live one."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec
from confluent_kafka import KafkaError, Producer

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.kafka import TIMEOUT_S, client_config, create_topics, partition_counts
from churnwatch.stream.messages import OUTPUT_TOPICS, Alert

Sink = Callable[[list[Alert]], None]


@contextmanager
def file_sink(path: Path) -> Iterator[Sink]:
    """JSON Lines; `-` is standard output."""
    encoder = msgspec.json.Encoder()
    path.parent.mkdir(parents=True, exist_ok=True)
    with nullcontext(sys.stdout.buffer) if str(path) == "-" else path.open("wb") as file:

        def write(alerts: list[Alert]) -> None:
            file.write(encoder.encode_lines(alerts))
            file.flush()

        yield write


@contextmanager
def topic_sink(settings: Settings, topic: str) -> Iterator[Sink]:
    # By the ending, so that another deployment's prefix is no way round.
    if topic.endswith((*TOPICS, *OUTPUT_TOPICS, lasting_facts.topic_of(settings))):
        raise ChurnwatchError(f"A replay never writes to a live topic, as {topic} may be. Try {topic}-replay.")
    if topic not in partition_counts(settings):
        create_topics(settings, [topic], settings.partitions, {})
    failures: list[KafkaError | None] = []
    producer = Producer(client_config(settings, enable_idempotence=True, partitioner="murmur2_random"))

    def write(alerts: list[Alert]) -> None:
        for alert in alerts:
            value = msgspec.json.encode(alert)
            producer.produce(topic, value, alert.subscriber_id, on_delivery=lambda error, _: failures.append(error))
        if producer.flush(TIMEOUT_S) or any(failures):
            raise ChurnwatchError(
                f"Kafka did not take the alerts for {topic}: {next(filter(None, failures), 'timeout')}."
            )
        failures.clear()

    yield write
