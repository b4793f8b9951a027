"""Reads what workers produce: alerts from Kafka, and features and the call list from Redis."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from churnwatch.features.schema import Attributes
from churnwatch.features.settings import load_settings
from churnwatch.stream import redis_client
from churnwatch.stream.alerts import read_alerts
from churnwatch.stream.desk.settings import DeskSettings
from churnwatch.stream.faults import explained
from churnwatch.stream.messages import Alert
from churnwatch.stream.view_reading import read_view

if TYPE_CHECKING:
    from churnwatch.stream.desk.call_list import Call


class Subscriber(msgspec.Struct, frozen=True):
    subscriber_id: str
    as_of: datetime
    churn_probability: float
    left: bool
    do_not_contact: bool
    profile: Attributes
    features: dict[str, float | None]  # None where unknown


class Client:
    """Settings come from `config` or churnwatch.toml, then CHURNWATCH_* variables, then keywords such as `broker`.

    It connects on first use, and raises ChurnwatchError.
    """

    def __init__(self, *, config: str | Path | None = None, **settings: Any) -> None:
        self.settings = load_settings(Path(config) if config else None, **settings)

    def alerts(self, *, follow: bool = False, new_only: bool = False) -> Iterator[Alert]:
        """Committed alerts, each subscriber's in order. With `follow` it waits for more and never ends."""
        return read_alerts(self.settings, follow=follow, new_only=new_only)

    def subscriber(self, subscriber_id: str) -> Subscriber | None:
        """Current features and score, or None for a stranger."""
        if not isinstance(subscriber_id, str):
            raise TypeError("A subscriber id is text, since leading zeros count.")
        with explained():
            row = read_view(self._redis, self.settings, subscriber_id)
        if row is None:
            return None
        own = {name: row.pop(name) for name in Subscriber.__struct_fields__ if name != "features"}
        return msgspec.convert(own | {"features": row}, Subscriber)

    def call_list(self, capacity: int | None = None, team: str | None = None) -> list["Call"]:
        """Open alerts, by the revenue at risk."""
        from churnwatch.stream.desk.call_list import call_list  # a second's loading that other methods don't need
        from churnwatch.stream.desk.reading import Reader

        most = DeskSettings.of(self.settings).capacity if capacity is None else capacity
        with explained():
            return call_list(Reader.of_workers(self._redis, self.settings), most, lambda it: team in (None, it.team))

    @cached_property
    def _redis(self) -> redis_client.Client:
        return redis_client.connect(self.settings)
