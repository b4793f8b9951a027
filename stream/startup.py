"""Checks all that a worker needs before it joins the group, so that a mistake stops it at once and harms nothing."""

from pathlib import Path

import msgspec

from churnwatch.features.settings import Settings
from churnwatch.stream.claim import claim_topics
from churnwatch.stream.faults import explained
from churnwatch.stream.kafka import ensure_topics
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import check_no_eviction, connect
from churnwatch.stream.store import check_stored
from churnwatch.stream.worker import Worker


def prepare_worker(settings: Settings, models_folder: Path) -> Worker:
    models = Models.load(models_folder, settings)
    spec = models.churn.spec_for(settings)
    with explained():
        redis = connect(settings)
        check_no_eviction(redis)
        settings = msgspec.structs.replace(settings, partitions=ensure_topics(settings))
        for partition in range(settings.partitions):
            check_stored(redis, settings, spec, partition)
        claim_topics(settings)
    return Worker(settings, models, redis)
