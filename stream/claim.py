"""Which namespace a set of topics belongs to. A second one would know no cooldown, and alert everyone again."""

from contextlib import closing

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.cluster import read_to_end
from churnwatch.stream.kafka import TIMEOUT_S, client_config, create_topics, partition_counts
from churnwatch.stream.store import FORMAT, check_format


class Claim(msgspec.Struct):
    format: int
    namespace: str
    partitions: int
    finished: bool = True  # false while `churnwatch repartition` fills the topics


def claim_topics(settings: Settings) -> None:
    """Create the topic of lasting facts if need be, and refuse topics that are not this namespace's to use."""
    if claim := read_claim(settings):
        check_claim(settings, claim)
    else:
        write_claim(settings)


def read_claim(settings: Settings) -> Claim | None:
    topic, claim = lasting_facts.topic_of(settings), None
    if settings.topic(topic) not in partition_counts(settings):
        return None
    with closing(read_to_end(settings, topic, [0])) as messages:
        for message in messages:
            if message.key() == lasting_facts.CLAIM_KEY:
                found = msgspec.json.decode(message.value())
                check_format(str(found["format"]), f"The topic {settings.topic(topic)}")
                claim = msgspec.convert(found, Claim)
                if claim.finished:
                    break
    return claim


def check_claim(settings: Settings, claim: Claim, *, any_partitions: bool = False) -> None:
    topics = f"The topics with prefix {settings.topic_prefix!r}"
    if not claim.finished:
        raise ChurnwatchError(
            f"{topics} are from a `churnwatch repartition` that has not finished. Wait for it, or delete them and "
            "run it again."
        )
    if claim.namespace != settings.namespace:
        raise ChurnwatchError(
            f"{topics} belong to the namespace {claim.namespace}, and a second one would alert people again. Use that "
            "namespace (an empty Redis is rebuilt from the topics), or give this one its own `topic_prefix`."
        )
    if claim.partitions != settings.partitions and not any_partitions:
        raise ChurnwatchError(
            f"{topics} went from {claim.partitions} partitions to {settings.partitions}, which moves subscribers "
            "away from their history. See 'Changing the partitions' in docs/operation.md."
        )


def write_claim(settings: Settings, *, finished: bool = True) -> None:
    topic = settings.topic(lasting_facts.topic_of(settings))
    if topic not in partition_counts(settings):
        create_topics(settings, [topic], settings.partitions, lasting_facts.TOPIC_CONFIG)
    errors: list[KafkaError | None] = []
    producer = Producer(client_config(settings, message_timeout_ms=TIMEOUT_S * 1000))
    claim = msgspec.json.encode(Claim(FORMAT, settings.namespace, settings.partitions, finished))
    producer.produce(topic, claim, lasting_facts.CLAIM_KEY, 0, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if errors[0]:
        raise KafkaException(errors[0])
