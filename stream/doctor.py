"""Looks for what would stop a worker, or cost data later. It changes nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from confluent_kafka.admin import AdminClient, ConfigResource
from redis import RedisCluster, ResponseError

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import DAY_MS
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec, date_of
from churnwatch.stream import lasting_facts
from churnwatch.stream.claim import check_claim, read_claim
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.faults import KAFKA_FAULTS, REDIS_FAULTS, explain
from churnwatch.stream.kafka import TIMEOUT_S, client_config, input_partitions, input_retention_ms, partition_counts
from churnwatch.stream.messages import OUTPUT_TOPICS
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import Client, check_no_eviction, connect
from churnwatch.stream.store import check_stored, read_layout, read_progress, read_trail
from churnwatch.stream.trail import covers

Level = Literal["ok", "warning", "problem"]
Notes = Iterator[tuple[Level, str]]
_NEARLY_FULL = 0.8


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str


def examine(settings: Settings, models: Path) -> Iterator[Finding]:
    doctor = _Doctor(settings, models)
    checks: dict[str, Callable[[], Notes]] = {
        "models": doctor.check_models,
        "kafka": doctor.check_kafka,
        "redis": doctor.check_redis,
        "state": doctor.check_state,
    }
    for subject, check in checks.items():
        try:
            yield from (Finding(level, subject, text) for level, text in check())
        except (ChurnwatchError, OSError) as error:
            yield Finding("problem", subject, str(error))
        except (*KAFKA_FAULTS, *REDIS_FAULTS) as error:
            yield Finding("problem", subject, explain(error))


class _Doctor:
    def __init__(self, settings: Settings, models: Path) -> None:
        self.settings, self.models = settings, models
        self.spec: FeatureSpec | None = None
        self.redis: Client | None = None
        self.has_topics = False

    def check_models(self) -> Notes:
        models = Models.load(self.models, self.settings)
        self.spec = models.churn.spec_for(self.settings)
        yield "ok", f"Churn model {models.churn.version} is whole, and fits the settings."
        if models.complaint:
            yield "ok", f"Complaint model {models.complaint.version} is whole."
        else:
            yield "warning", "There is no complaint model, so tickets get no cause."

    def check_kafka(self) -> Notes:
        counts, facts = partition_counts(self.settings), lasting_facts.topic_of(self.settings)
        yield "ok", f"{self.settings.broker} answers."
        names = {topic: self.settings.topic(topic) for topic in (*TOPICS, *OUTPUT_TOPICS, facts)}
        if missing := [name for name in names.values() if name not in counts]:
            yield "warning", f"A worker will create the missing topics: {', '.join(missing)}."
        if all(names[topic] in counts for topic in TOPICS):
            self.settings = msgspec.structs.replace(self.settings, partitions=input_partitions(self.settings))
            self.has_topics = True
            yield "ok", f"The inputs have {self.settings.partitions} partitions each."
            if claim := read_claim(self.settings):
                check_claim(self.settings, claim)
        admin = AdminClient(client_config(self.settings))
        metadata = admin.list_topics(timeout=TIMEOUT_S)
        for topic, name in names.items():
            if name not in counts:
                continue
            (described,) = admin.describe_configs([ConfigResource("topic", name)], request_timeout=TIMEOUT_S).values()
            config = {option: str(entry.value) for option, entry in described.result().items()}
            if topic in TOPICS:
                yield self._judge_retention(name, config)
            elif topic == facts and config["cleanup.policy"] != "compact":
                yield "problem", f"{name} will lose opt-outs and cooldowns. Set its cleanup.policy to compact."
            if len(metadata.brokers) > 1 and len(metadata.topics[name].partitions[0].replicas) == 1:
                yield "warning", f"{name} has one replica, so it is lost with its broker."

    def _judge_retention(self, name: str, config: dict[str, str]) -> tuple[Level, str]:
        kept_ms, wanted_ms = int(config["retention.ms"]), input_retention_ms(self.settings)
        kept = f"{name} keeps records for {'ever' if kept_ms < 0 else f'{kept_ms / DAY_MS:g} days'}"
        if "compact" in config["cleanup.policy"]:
            return "problem", f"{name} keeps only each subscriber's last record. Set its cleanup.policy to delete."
        if 0 <= kept_ms < (max(self.settings.windows) + 2) * DAY_MS:
            return "problem", f"{kept}, too few to rebuild lost state. Set its retention.ms to {wanted_ms}."
        if int(config["retention.bytes"]) >= 0:
            return "warning", f"{kept}, but retention.bytes may delete them sooner than a rebuild allows."
        return "ok", f"{kept}."

    def check_redis(self) -> Notes:
        redis = self.redis = connect(self.settings)
        servers: list[Any] = [redis]
        if isinstance(redis, RedisCluster):
            servers = [redis.get_redis_connection(node) for node in redis.get_primaries()]
        yield "ok", "It answers." if len(servers) == 1 else f"A cluster of {len(servers)} primaries answers."
        if check_no_eviction(redis):
            yield "ok", "It evicts no keys."
        else:
            yield "warning", "It does not show its maxmemory-policy. Make sure that it is noeviction."
        try:
            infos = [server.info() for server in servers]
        except ResponseError:
            return
        if any(info["role"] != "master" for info in infos):
            yield "problem", "It is a replica, which takes no writes. Give the primary's address."
        if not all(info.get("aof_enabled") for info in infos):
            yield "warning", "appendonly is off, so each restart costs a rebuild from the topics."
        used = max(info["used_memory"] / info["maxmemory"] if info.get("maxmemory") else 0 for info in infos)
        if used > _NEARLY_FULL:
            yield "problem" if used >= 1 else "warning", f"It has used {used:.0%} of its maxmemory. Raise that."

    def check_state(self) -> Notes:
        settings, redis = self.settings, self.redis
        if redis is None or not self.has_topics:
            return
        partitions, lag, days = range(settings.partitions), 0, []
        with closing(Cluster(settings)) as cluster:
            beginnings, ends, workers = cluster.beginnings(partitions), cluster.ends(partitions), cluster.workers()
            ids = cluster.topic_ids(TOPICS)
        for partition in partitions:
            if layout := read_layout(redis, settings, partition):
                check_stored(redis, settings, self.spec or layout.spec, partition)
            progress, trail = read_progress(redis, settings, partition), read_trail(redis, settings, partition)
            offsets = progress.offsets or beginnings[partition]
            lag += max(sum(ends[partition].values()) - sum(offsets.values()), 0)
            days += [progress.day] if progress.day >= 0 else []
            in_range = covers(offsets, beginnings[partition]) and covers(ends[partition], offsets)
            if not in_range or not trail.is_on(ids):
                yield "problem", f"Kafka no longer has the next record of partition {partition}. See docs/failures.md."
            elif not trail.fills(max(settings.windows), beginnings[partition]):
                yield "warning", f"The topics no longer hold enough to rebuild partition {partition}. Back up Redis."
        clock = f"The clock is at {date_of(min(days))}" if days else "Redis holds no state yet"
        level: Level = "ok" if workers else "warning"
        yield level, f"{clock}. Records waiting: {lag:,}. Workers running: {workers}."
