"""Partitions with their desks on a real Redis, fed by hand, with no Kafka."""

import msgspec
from feeds import as_events, call, rule_bundle

from churnwatch.features.events import Events
from churnwatch.features.partitioning import split_by_partition
from churnwatch.stream.desk.reading import Reader
from churnwatch.stream.desk.watcher import Desk
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import connect
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.store import Store


def drops(who, day, count=4, **fields):
    """Four of them make the rule model alert."""
    return [call(who, day, 13 + number / 10, outcome="dropped", **fields) for number in range(count)]


class Rig:
    def __init__(self, settings, models=None, **changes):
        self.settings = settings = msgspec.structs.replace(settings, **{"daily_budget": 1000} | changes)
        self.models = models or Models.of(rule_bundle(), None, settings)
        self.redis, self.lag = connect(settings), {}
        self.reader, self.desk = Reader(self.redis, settings), Desk(self, "rig", is_closing=True)
        spec, partitions = self.models.churn.spec_for(settings), range(settings.partitions)
        self.scorers = [Scorer(spec, settings, partition) for partition in partitions]
        self.stores = [Store(self.redis, settings, spec, partition) for partition in partitions]
        self.alerts, self.withheld = [], []
        self.restart()

    def restart(self):
        """New desks, which know only what is in Redis."""
        self.watchers = [self.desk(partition, scorer) for partition, scorer in enumerate(self.scorers)]

    def feed(self, feed, tick=True):
        events = feed if isinstance(feed, Events) else as_events(feed)
        for partition, part in split_by_partition(events, self.settings.partitions):
            scorer, watcher = self.scorers[partition], self.watchers[partition]
            scored = scorer.process(part, self.models, observe=watcher.observe)
            self.stores[partition].commit(commands=watcher.record(part, scored))
            scorer.fold.subscribers.removed_ids = []
            self.alerts += scored.alerts
            self.withheld += scored.withheld
        if tick:
            self.tick()
        return self

    def tick(self):
        for store, watcher in zip(self.stores, self.watchers, strict=True):
            store.commit(commands=watcher.tick(self.models))

    def stored(self):
        """Every name and value that the desk has in Redis, end to end."""
        found = []
        for key in self.redis.scan_iter(f"{{{self.settings.namespace}:*:desk*", count=10_000):
            kind = self.redis.type(key)
            if kind == b"hash":
                found += [part for pair in self.redis.hgetall(key).items() for part in pair]
            else:
                found += self.redis.zrange(key, 0, -1) if kind == b"zset" else [self.redis.get(key)]
        return b"\n".join(found)
