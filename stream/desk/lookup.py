"""A subscriber's daily use and reasons. Only their partition's owner has these at hand, so other workers ask it.

Questions and answers pass through Redis lists that expire, so workers need not reach each other.
"""

import uuid
from typing import Any

import msgspec
import numpy as np

from churnwatch.features import layout
from churnwatch.features.events import MICROS, subscriber_keys
from churnwatch.features.partitioning import partition_of
from churnwatch.features.rows import to_json
from churnwatch.features.settings import Settings
from churnwatch.features.spec import date_of
from churnwatch.stream.redis_client import Client
from churnwatch.stream.worker import Worker

_WAIT_S, _EXPIRY_S = 2, 5
_CHART_DAYS = 30
_SERIES = {  # the counter, and how many of it make a unit
    "calls": (layout.CALLS, 1),
    "dropped_calls": (layout.DROPPED_CALLS, 1),
    "sms": (layout.SMS, 1),
    "data_mb": (layout.BYTES, 10**6),
    "fees": (layout.FEES, MICROS),
    "recharged": (layout.RECHARGED, MICROS),
}


def look_up(worker: Worker, subscriber_id: str) -> bytes:
    """A JSON object, which is empty if this worker doesn't hold them. Call it on the worker's thread."""
    partition = worker.partitions.get(partition_of(subscriber_id, worker.settings.partitions))
    if partition is None or partition.is_rebuilding:
        return b"{}"
    fold, models = partition.scorer.fold, worker.models
    state, rows = fold.subscribers, fold.subscribers.find(subscriber_keys([subscriber_id]))
    moments = next(filter(len, fold.current(rows[rows >= 0])), None)
    if moments is None:
        return b"{}"
    days = np.arange(fold.day.number - _CHART_DAYS + 1, fold.day.number + 1)
    slots = days % len(state.counts)
    counters = np.hstack([state.counts[slots, rows[0]], state.amounts[slots, rows[0]]])
    usage = {name: (counters[:, counter] / unit).round(2).tolist() for name, (counter, unit) in _SERIES.items()}
    return msgspec.json.encode(
        {
            "features": msgspec.Raw(to_json(moments, models.churn.score(moments))[0]),
            "reasons": models.explain(moments)[0],
            "usage": {"days": list(map(date_of, days.tolist()))} | usage,
            "shadow_probability": round(float(models.shadow.score(moments)[0]), 4) if models.shadow else None,
        }
    )


class Mailbox:
    def __init__(self, redis: Client, settings: Settings) -> None:
        self._redis, self._prefix = redis, f"{settings.namespace}:desk:mail:"

    def ask(self, worker_name: str, subscriber_id: str) -> bytes:
        """What `look_up` gives in that worker, or an empty object if it doesn't answer."""
        reply_to = uuid.uuid4().hex
        self.send(worker_name, msgspec.json.encode((reply_to, subscriber_id)))
        return self._receive(reply_to, _WAIT_S) or b"{}"

    def next_question(self, worker_name: str) -> tuple[str, str] | None:
        """Where to answer, and about whom. It waits up to a second."""
        text = self._receive(worker_name, 1)
        return msgspec.json.decode(text, type=tuple[str, str]) if text else None

    def send(self, to: str, text: bytes) -> None:
        script = "redis.call('RPUSH', KEYS[1], ARGV[1]); redis.call('EXPIRE', KEYS[1], ARGV[2])"
        self._redis.eval(script, 1, self._prefix + to, text, _EXPIRY_S)

    def _receive(self, at: str, wait_s: int) -> bytes | None:
        found: Any = self._redis.blpop([self._prefix + at], wait_s)
        return found and found[1]
