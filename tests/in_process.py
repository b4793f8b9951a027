"""A real Worker on real servers, stepped by the test in place of Faust, and a story with a known ending."""

import json
import time
from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np
from click.testing import CliRunner
from cluster import environment, produce
from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient
from feeds import account, as_events, by_time, call, crowd, ticket

from benchmarks.chaos.outcome import clean_run, differences, found_live, is_caught_up
from churnwatch.cli import main
from churnwatch.stream.cluster import reader
from churnwatch.stream.faults import REDIS_FAULTS
from churnwatch.stream.intake import Fetched
from churnwatch.stream.kafka import client_config
from churnwatch.stream.redis_client import connect
from churnwatch.stream.startup import prepare_worker


class Driver:
    def __init__(self, settings, models):
        self.worker = prepare_worker(settings, models)
        self.settings = self.worker.settings
        self.worker.assign(range(self.settings.partitions))
        self._consumer = reader(self.settings, f"{settings.namespace}-driver", fetch_wait_max_ms=5)

    def step(self):
        wanted, found, fetched = self.worker.wanted(), defaultdict(list), {}
        places = {(self.settings.topic(topic), partition): (topic, partition) for topic, partition in wanted}
        self._consumer.assign([TopicPartition(*name, wanted[place]) for name, place in places.items()])
        while len(fetched) < len(wanted):
            message = self._consumer.poll(30)
            place = places[message.topic(), message.partition()]
            if not message.error():
                found[place].append(message)
            else:
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                fetched[place] = _columns(list(found[place]), message.offset())
        self.worker.step(fetched)
        time.sleep(0.01)

    def until(self, condition, timeout_s=90):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, f"the worker is stuck: {self.worker.trouble}"
            self.step()
        return self

    def catch_up(self):
        def done():
            running = [partition for partition in self.worker.partitions.values() if not partition.is_rebuilding]
            self.worker.drain()
            try:
                return len(running) == self.settings.partitions and is_caught_up(
                    self.settings, self.worker.cluster, self.worker.redis
                )
            except REDIS_FAULTS:
                return False

        return self.until(done)

    def take(self, feed):
        produce(self.settings, feed)
        return self.catch_up()

    def close(self):
        self.worker.close()
        self._consumer.close()


def _columns(messages, end):
    offsets = np.array([message.offset() for message in messages], np.int64)
    return Fetched(offsets, [message.value() for message in messages], lambda index: messages[index].key(), end)


def _dropping(who, days):
    return [call(who, day, 9 + hour / 10, outcome="dropped") for day in days for hour in range(5)]


# Three people drop calls from day 70. Only `dropper` may be alerted, and again only after the cooldown.
STORY = by_time(
    crowd(range(90)),
    [account(who, 0, "activated", 1, attributes={"plan": "gold"}) for who in ("dropper", "private", "left", "faded")],
    [call(who, day) for who in ("dropper", "private", "left") for day in range(70)],
    [account("private", 2, "profile", do_not_contact=True), account("left", 3, "churned")],
    *(_dropping(who, range(70, 90)) for who in ("dropper", "private", "left")),
    [account("p1", 5, "recharge", amount=10), call("faded", 4), call("once", 6), ticket("p2", 7), ticket("p2", 72)],
    [account("p3", day, "fee", amount=20 + day) for day in (4, 9)],
    [account("p4", day, "fee", amount=20 + day) for day in (4, 9, 60)],
    [call("erased", 8), account("erased", 9, "profile", do_not_contact=True), account("erased", 10, "erase")],
)
STORY_ALERTS = [("dropper", "2024-05-10"), ("dropper", "2024-05-24")]


def story(first_day=0, before_day=90):
    first, before = (call("", day, 0)[1]["time"] for day in (first_day, before_day))
    return [pair for pair in STORY if first <= pair[1]["time"] < before]


def alerts(settings):
    found = map(json.loads, found_live(settings)["retention"].elements())
    return sorted((alert["subscriber_id"], alert["time"][:10]) for alert in found)


def assert_clean(settings, models, feed=STORY, bad_values=(), *, counted=True):
    """Output and views are those of one run of `feed` with no servers and no faults."""
    expected = clean_run(SimpleNamespace(events=lambda: [as_events(feed)]), settings, models)
    expected["dead-letters"] = Counter(bad_values)
    if counted:
        expected |= {"applied": Counter(records=len(feed)), "refused": Counter(records=len(bad_values))}
    assert differences(expected, found_live(settings)) == []


def redis_contents(settings):
    redis = connect(settings)
    keys = redis.scan_iter(f"*{settings.namespace}:*", count=10_000)
    return {key: redis.hgetall(key) if redis.type(key) == b"hash" else redis.dump(key) for key in keys}


def lose_redis(settings):
    connect(settings).delete(*redis_contents(settings))


def admin(settings):
    return AdminClient(client_config(settings))


def delete_records(settings, before):
    """As retention would. `before` is what `Cluster.ends` returns."""
    places = [TopicPartition(settings.topic(t), p, offset) for p in before for t, offset in before[p].items()]
    client = admin(settings)
    for deleted in client.delete_records(places).values():
        deleted.result(30)


def run(settings, *arguments, **variables):
    """A command, in this process."""
    env = environment(settings) | variables
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
