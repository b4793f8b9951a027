"""What the workers left in Kafka and Redis, against one clean run of the same history without them."""

from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from churnwatch.features.files import History
from churnwatch.features.partitioning import split_by_partition
from churnwatch.features.rows import to_json
from churnwatch.features.settings import Settings
from churnwatch.stream.cluster import Cluster, read_to_end
from churnwatch.stream.messages import COMPLAINT_CAUSES, DEAD_LETTERS, RETENTION, DeadLetter
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import Client, connect
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.store import partition_key, read_progress
from churnwatch.stream.view_reading import view_key


def is_caught_up(settings: Settings, cluster: Cluster, redis: Client) -> bool:
    """Whether every record is committed in Redis, and all output is in Kafka."""
    return all(
        sum(read_progress(redis, settings, partition).offsets.values()) == sum(ends.values())
        and not redis.llen(partition_key(settings, partition, "outbox"))
        for partition, ends in cluster.ends(range(settings.partitions)).items()
    )


def clean_run(history: History, settings: Settings, models_folder: Path) -> dict[str, Counter[Any]]:
    models = Models.load(models_folder, settings)
    scorers = [Scorer(models.churn.spec_for(settings), settings, number) for number in range(settings.partitions)]
    expected: dict[str, Counter[Any]] = {RETENTION: Counter(), COMPLAINT_CAUSES: Counter(), "views": Counter()}
    for events in history.events():
        for partition, part in split_by_partition(events, settings.partitions):
            for message in scorers[partition].process(part, models).messages():
                expected[message.topic][message.value] += 1
    for fold in (scorer.fold for scorer in scorers):
        for moments in fold.current(np.arange(fold.subscribers.size)):
            expected["views"].update(to_json(moments, models.churn.score(moments)))
    return expected


def found_live(settings: Settings) -> dict[str, Counter[Any]]:
    redis, partitions = connect(settings), range(settings.partitions)
    found = {
        topic: Counter(message.value() for message in read_to_end(settings, topic, partitions))
        for topic in (RETENTION, COMPLAINT_CAUSES, DEAD_LETTERS)
    }
    letters = found[DEAD_LETTERS].elements()
    found[DEAD_LETTERS] = Counter(msgspec.json.decode(letter, type=DeadLetter).value for letter in letters)
    found["views"] = Counter(map(redis.get, set(redis.scan_iter(view_key(settings, "*"), count=10_000))))
    for name in ("applied", "repeats", "refused"):
        found[name] = Counter(records=sum(getattr(read_progress(redis, settings, p), name) for p in partitions))
    return found


def differences(expected: dict[str, Counter[Any]], found: dict[str, Counter[Any]]) -> list[str]:
    return [
        f"{name}: {wrong.total():,} {how}, such as {min(wrong)!r}"
        for name in expected
        for how, wrong in (("missing", expected[name] - found[name]), ("too many", found[name] - expected[name]))
        if wrong
    ]
