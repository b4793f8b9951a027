"""Delete a namespace's state from Redis, once it is sure that workers can rebuild it."""

from contextlib import closing
from itertools import islice

import msgspec

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.claim import check_claim, read_claim
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.kafka import input_partitions
from churnwatch.stream.recovery import check_rebuild
from churnwatch.stream.redis_client import connect
from churnwatch.stream.store import KEYS, check_layout, partition_key, read_layout, read_progress
from churnwatch.stream.view_reading import view_key


def refuse_while_workers_run(settings: Settings, cluster: Cluster) -> None:
    if workers := cluster.workers():
        raise ChurnwatchError(
            f"The namespace {settings.namespace} has running workers ({workers}). Stop them first. "
            "One that was killed counts for a few seconds more."
        )


def reset(settings: Settings) -> int:
    """Returns the number of views deleted. The desk's own keys stay: a rebuild could not bring them back."""
    redis, settings = connect(settings), msgspec.structs.replace(settings, partitions=input_partitions(settings))
    partitions = range(settings.partitions)
    if claim := read_claim(settings):
        check_claim(settings, claim)
    with closing(Cluster(settings)) as cluster:
        refuse_while_workers_run(settings, cluster)
        ids = cluster.topic_ids(TOPICS)
        for partition, beginnings in cluster.beginnings(partitions).items():
            if layout := read_layout(redis, settings, partition):
                check_layout(layout, settings)
            trail = lasting_facts.read(settings, partition).trail if claim else None
            if trail and trail.marks and trail.is_on(ids):
                check_rebuild(settings, partition, trail, beginnings)
            elif read_progress(redis, settings, partition).applied and settings.on_gap == "stop":
                raise ChurnwatchError(
                    f"Kafka lacks the records or the lasting facts of partition {partition}, so Redis holds the only "
                    "copy of its state. Nothing was deleted. To delete it all the same, pass --on-gap continue."
                )
    # Views go first: if this is cut short, state that is left writes its views again.
    views, deleted = redis.scan_iter(view_key(settings, "*"), count=10_000), 0
    while keys := list(islice(views, 10_000)):
        deleted += redis.unlink(*keys)
    for partition in partitions:
        redis.unlink(*(partition_key(settings, partition, name) for name in KEYS))
    return deleted
