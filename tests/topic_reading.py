"""Read back what a feed has sent, as the worker would see it."""

import json
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from churnwatch.stream.kafka import client_config


def read_topic(settings, name):
    """The committed records, partition by partition."""
    topic = settings.topic(name)
    config = client_config(
        settings,
        group_id=uuid.uuid4().hex,
        enable_auto_commit=False,
        enable_partition_eof=True,
        isolation_level="read_committed",
        fetch_wait_max_ms=10,
    )
    # A commit returns before its markers are written, so the true end comes from a reader of everything.
    with Consumer(config | {"isolation.level": "read_uncommitted"}) as probe:
        partitions = probe.list_topics(topic, 10).topics[topic].partitions
        ends = {p: probe.get_watermark_offsets(TopicPartition(topic, p), 10)[1] for p in partitions}
    records = []
    with Consumer(config) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in ends])
        while ends:
            message = consumer.poll(15)
            assert message is not None, "a transaction was left open"
            if not message.error():
                records.append(message)
            elif message.offset() >= ends.get(message.partition(), 0):
                ends.pop(message.partition(), None)
    return sorted(records, key=lambda record: (record.partition(), record.offset()))


def read_values(settings, name):
    return [json.loads(record.value()) for record in read_topic(settings, name)]
