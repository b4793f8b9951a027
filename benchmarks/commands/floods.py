"""A running worker under a flood of one kind of record, and `alerts` on the topic that a flood of alerts leaves."""

import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from benchmarks.commands.timing import report, timed
from benchmarks.processes import own_namespace, running_workers, wait_for
from churnwatch import Alert, Client, Reason
from churnwatch.features.settings import Settings
from churnwatch.features.spec import from_ms
from churnwatch.stream.ingest import Record, Sender
from churnwatch.stream.kafka import ensure_topics

_DAY_STARTERS = 100  # without call records, the others would only wait for their day
_WORDS = "my calls keep dropping at home and the last bill was far too high no signal since the update why".split()  # noqa: SIM905
_FLOODS: dict[str, tuple[str, Callable[[], dict]]] = {
    "tickets": ("tickets", lambda: {"text": " ".join(random.choices(_WORDS, k=20)), "channel": "app"}),
    "profiles": ("accounts", lambda: {"kind": "profile", "attributes": {"plan": "basic", "age": random.randrange(99)}}),
    "bad records": ("cdr", lambda: {"duration_s": -1}),
}


def _with_topics(settings: Settings, name: str, count: int) -> Settings:
    settings = msgspec.structs.replace(settings, topic_prefix=f"{name.replace(' ', '-')}-{count}.")
    ensure_topics(settings)
    return settings


def _records(topic: str, count: int, fields: Callable[[], dict]) -> Iterator[Record]:
    for who in map(str, range(count)):
        event = {"event_id": who, "subscriber_id": who, "time": "2024-01-01T12:00:00Z"}
        yield topic, who, msgspec.json.encode(event | fields())


def time_floods(settings: Settings, models: Path, count: int) -> None:
    random.seed(0)
    for name in _FLOODS:
        with own_namespace(_with_topics(settings, name, count)) as own:
            _time_flood(own, models, name, count)


def _time_flood(settings: Settings, models: Path, name: str, count: int) -> None:
    """From the commit of one transaction that holds the whole flood."""
    (topic, fields), sender = _FLOODS[name], Sender(settings, f"{settings.topic_prefix}flood")
    with running_workers(settings, models) as (worker,):
        wait_for(lambda: len(worker.metric("churnwatch_subscribers")) == settings.partitions)
        with sender.transaction():
            sender.send(_records("cdr", _DAY_STARTERS, dict))
        wait_for(lambda: sum(worker.metric("churnwatch_events_total")) >= _DAY_STARTERS)
        with sender.transaction():
            sender.send(_records(topic, count, fields))
        began = time.monotonic()
        wait_for(lambda: sum(worker.metric("churnwatch_events_total")) >= _DAY_STARTERS + count)
        report(f"worker, {name}", count, time.monotonic() - began)


def time_alerts(settings: Settings, count: int) -> None:
    settings = _with_topics(settings, "alerts", count)
    reasons = [Reason("drops", "dropped 9 of 40 calls this week, usually 1", 0.2, {"dropped_calls_7d": 9})] * 3
    at, sender = from_ms(1_700_000_000_000), Sender(settings, f"{settings.topic_prefix}flood")
    fields = {"time": at, "expires_at": at, "churn_probability": 0.5, "horizon_days": 30, "trigger": "event"}
    fields |= {"reasons": reasons, "monthly_revenue": 20, "model_version": "benchmark"}
    with sender.transaction():
        alerts = (Alert(alert_id=who, subscriber_id=who, **fields) for who in map(str, range(count)))
        sender.send(("retention", alert.subscriber_id, msgspec.json.encode(alert)) for alert in alerts)
    options = ("--no-follow", "--broker", settings.broker, "--topic-prefix", settings.topic_prefix)
    timed("alerts", count, "alerts", *options)
    timed("alerts --json", count, "alerts", "--json", *options)
    began = time.monotonic()
    found = sum(1 for _ in Client(broker=settings.broker, topic_prefix=settings.topic_prefix).alerts())
    report("Client.alerts", found, time.monotonic() - began)
