"""Every feature, declared once. The fold, the reasons and docs/features.md all read this table."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.calendar import Day
from churnwatch.features.events import MICROS, Records
from churnwatch.features.layout import COUNTERS, NEVER

Column = NDArray[Any]


class Source:
    """The state behind a batch of moments, as features read it."""

    def __init__(self, day: Day, facts: Records, totals: NDArray[np.int64]) -> None:
        self.day, self.facts = day, facts
        self._totals = dict(zip(day.exposure, totals.transpose(1, 2, 0), strict=True))

    def total(self, counter: str, days: int) -> Column:
        return self._totals[days][COUNTERS.index(counter)]

    def trend(self, counter: str) -> Column:
        exposure = self.day.exposure
        return _ratio(self.total(counter, 7) * (exposure[30] / exposure[7]), self.total(counter, 30))

    def age(self, fact: str) -> Column:
        return self.known(fact, self.day.number - self.facts[fact])

    def idleness(self, fact: str) -> Column:
        return self.known(fact, self.day.days_since(self.facts[fact]))

    def known(self, fact: str, values: Column) -> Column:
        return np.where(self.facts[fact] == NEVER, np.nan, values)


class Feature(NamedTuple):
    name: str
    group: str  # a reason speaks for one group
    meaning: str
    compute: Callable[[Source], Column]
    total_over: int = 0  # the window, for a sum that an outage would lower


def _ratio(part: Column, whole: Column) -> Column:
    return np.where(whole > 0, np.rint(part / whole * 1e4) / 1e4, np.nan)


def _total(name: str, group: str, meaning: str, days: int, counter: str = "", unit: int = 1) -> Feature:
    # Tickets and account events have their own topics, which an outage of call records doesn't touch.
    total_over = days if group in ("usage", "drops") else 0
    return Feature(f"{name}_{days}d", group, meaning, lambda s: s.total(counter or name, days) / unit, total_over)


def _rated_calls(source: Source, days: int) -> Column:
    return source.total("calls", days) - source.total("unrated_calls", days)


def _dropped_calls(source: Source, days: int) -> Column:
    unknown = (source.total("unrated_calls", days) > 0) & (_rated_calls(source, days) == 0)
    return np.where(unknown, np.nan, source.total("dropped_calls", days))


def _windowed(days: int) -> list[Feature]:
    return [
        _total("calls", "usage", "voice calls, in and out, completed or dropped", days),
        _total("call_seconds", "usage", "their duration", days, "call_ms", 1000),
        _total("sms", "usage", "messages sent", days),
        _total("data_mb", "usage", "data used, in millions of bytes", days, "bytes", 10**6),
        _total("active_days", "usage", "days with outgoing use or a recharge", days),
        Feature(f"dropped_calls_{days}d", "drops", "dropped calls", lambda s: _dropped_calls(s, days), days),
        Feature(
            f"drop_ratio_{days}d",
            "drops",
            "dropped calls over calls, among those whose switch reports drops",
            lambda s: np.where((rated := _rated_calls(s, days)) > 0, s.total("dropped_calls", days) / rated, np.nan),
        ),
        _total("failed_calls", "drops", "calls that failed to connect", days),
        _total("fees", "bill", "fees on records and account fees", days, "fees", MICROS),
        _total("recharges", "recharges", "recharges", days),
        _total("tickets", "complaints", "complaints", days),
    ]


_OTHERS = [
    _total("base_fees", "bill", "account fees alone", 30, "base_fees", MICROS),
    _total("long_distance_fees", "bill", "fees on records that are not local", 30, "long_distance_fees", MICROS),
    _total("recharge_amount", "recharges", "money recharged", 30, "recharged", MICROS),
    Feature(
        "out_in_ratio_30d",
        "usage",
        "outgoing calls over incoming calls",
        lambda s: _ratio(s.total("outgoing_calls", 30), s.total("calls", 30) - s.total("outgoing_calls", 30)),
    ),
    Feature("calls_trend", "usage", "calls a day over 7 days, divided by those over 30", lambda s: s.trend("calls")),
    Feature("data_trend", "usage", "the same for data", lambda s: s.trend("bytes")),
    Feature("activity_trend", "usage", "the same for active days", lambda s: s.trend("active_days")),
    Feature("last_bill", "bill", "the newest account fee", lambda s: s.known("bill_ms", s.facts["bill"] / MICROS)),
    Feature(
        "bill_change",
        "bill",
        "that fee over the one before",
        lambda s: _ratio(s.facts["bill"], s.facts["previous_bill"]),
    ),
    Feature("tenure_days", "tenure", "days since activation", lambda s: s.age("activated_day")),
    Feature(
        "days_since_activity",
        "inactivity",
        "days since outgoing use or a recharge, outages aside",
        lambda s: s.idleness("active_day"),
    ),
    Feature("days_since_event", "inactivity", "days since any event, outages aside", lambda s: s.idleness("event_day")),
    Feature("days_since_recharge", "recharges", "days since a recharge", lambda s: s.age("recharge_day")),
    Feature(
        "days_since_ticket",
        "complaints",
        "days since a complaint within 30 days",
        lambda s: np.where(s.total("tickets", 30) > 0, s.age("ticket_day"), np.nan),
    ),
]


@functools.cache
def catalog(windows: tuple[int, ...] = (7, 30)) -> tuple[Feature, ...]:
    return (*(feature for days in windows for feature in _windowed(days)), *_OTHERS)


def feature_names(windows: tuple[int, ...] = (7, 30)) -> list[str]:
    return [feature.name for feature in catalog(windows)]
