"""What the desk keeps in Redis for each partition. This is a released format: add fields only with defaults.

desk                  a hash of panels (JSON, read by anyone) and each day's cell counts (packed, read by the owner)
desk:alerts           a hash of cases, with desk:alerts:times, a sorted set of their names by time
desk:tickets          the same for complaints
desk:followed         rows of outcomes.FOLLOWED
"""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.messages import Alert, Reason
from churnwatch.stream.store import partition_key
from churnwatch.stream.watcher import Command

FORMAT = 1


class Contact(Struct):
    time: datetime
    offer: str | None
    outcome: str | None
    reached: bool


class Case(Struct, omit_defaults=True):
    """A subscriber's latest alert, and what has happened since."""

    alert: Alert
    control: bool = False
    left: bool = False
    opted_out: bool = False
    contacts: list[Contact] = []

    def state(self, now: datetime) -> Literal["left", "opted_out", "control", "contacted", "expired", "open"]:
        if self.left or self.opted_out or self.control:
            return "left" if self.left else "opted_out" if self.opted_out else "control"
        if any(contact.reached for contact in self.contacts):
            return "contacted"
        return "expired" if self.alert.expires_at <= now else "open"


class Complaint(Struct):
    subscriber_id: str
    time: datetime
    text: str
    cell_id: str | None
    cause: str | None  # None without a complaint model
    needs_review: bool


class AtRisk(Struct):
    subscriber_id: str
    churn_probability: float
    shadow_probability: float | None
    monthly_revenue: float
    reasons: list[Reason]


class Status(Struct, kw_only=True):
    worker: str
    written_ms: int  # by the wall clock
    partitions: int
    clock: str
    timezone: str
    feed_ms: int
    day: int
    windows_filled: bool
    subscribers: int
    events_per_s: float
    lag: int
    alert_lifetime_days: int
    control_share: float
    experiment: str
    models: dict[str, str]  # versions of churn, and perhaps complaint and shadow
    own_models: dict[str, str]  # those in the worker's folder
    refused: dict[str, str]  # why a version is not served


class Complaints(Struct):
    causes: dict[int, dict[str, int]] = {}  # by day
    cells: dict[str, tuple[int, int]] = {}  # the worst cells' dropped calls and complaints over a week


class DriftDay(Struct):
    counts: dict[str, list[int]]  # by feature, in the bins of training's histogram
    shadow: list[float] = []  # rows, sums of the two scores, then those over the threshold: served, shadow, both


class Drift(Struct):
    version: str = ""
    shadow_version: str = ""
    shares: dict[str, list[float]] = {}  # in training
    days: dict[int, DriftDay] = {}


class Tally(Struct, array_like=True):
    """Of subscribers whose outcome is settled."""

    people: int = 0
    churned: int = 0
    predicted: float = 0.0  # the sum of their scores
    squared_error: float = 0.0
    contacted: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)))


class Outcomes(Struct):
    tallies: dict[str, Tally] = {}  # outcomes.py names them
    waiting: int = 0  # alerted subscribers whose outcome is not settled
    next_day: int | None = None  # when the first of them will be


class Panels(Struct):
    """The JSON fields of one partition's `desk` hash."""

    format: int = FORMAT
    status: Status | None = None
    at_risk: list[AtRisk] = []
    complaints: Complaints = msgspec.field(default_factory=Complaints)
    drift: Drift = msgspec.field(default_factory=Drift)
    outcomes: Outcomes = msgspec.field(default_factory=Outcomes)


PANELS = Panels.__struct_fields__
_KINDS = {field.name: field.type for field in msgspec.structs.fields(Panels)}


def decode_panels(texts: dict[str, bytes | None]) -> Panels:
    if int(found := texts.get("format") or FORMAT) != FORMAT:
        raise ChurnwatchError(
            f"The desk's state in Redis has format {int(found)}, and this release reads {FORMAT}. Upgrade churnwatch."
        )
    return Panels(**{name: msgspec.json.decode(text, type=_KINDS[name]) for name, text in texts.items() if text})


def desk_key(settings: Settings, partition: int, *names: str) -> str:
    return partition_key(settings, partition, ":".join(("desk", *names)))


def desk_keys(settings: Settings, partition: int) -> list[str]:
    names = ((), ("alerts",), ("alerts", "times"), ("tickets",), ("tickets", "times"), ("followed",))
    return [desk_key(settings, partition, *name) for name in names]


def set_panel(key: str, name: str, value: Any) -> Command:
    return "HSET", key, name, msgspec.json.encode(value)
