"""Every feature, declared once. The fold, the reasons and docs/features.md all read this table."""

import functools
from typing import NamedTuple

import numpy as np

from churnwatch.features.events import MICROS, Records
from churnwatch.features.formulas import RECIPE, Formula
from churnwatch.features.layout import COUNTERS


class Feature(NamedTuple):
    name: str
    group: str  # a reason speaks for one group
    meaning: str
    formula: Formula
    counter: str = COUNTERS[0]  # this and the next two, where the formula reads a total
    days: int = 30
    unit: int = 1

    @property
    def total_over(self) -> int:
        """The window of a sum that an outage would lower, or 0. Tickets and accounts have topics of their own."""
        is_sum = self.formula in (Formula.TOTAL, Formula.DROPPED_CALLS)
        return self.days if is_sum and self.group in ("usage", "drops") else 0


def _total(name: str, group: str, meaning: str, days: int, counter: str = "", unit: int = 1) -> Feature:
    return Feature(f"{name}_{days}d", group, meaning, Formula.TOTAL, counter or name, days, unit)


def _windowed(days: int) -> list[Feature]:
    return [
        _total("calls", "usage", "voice calls, in and out, completed or dropped", days),
        _total("call_seconds", "usage", "their duration", days, "call_ms", 1000),
        _total("sms", "usage", "messages sent", days),
        _total("data_mb", "usage", "data used, in millions of bytes", days, "bytes", 10**6),
        _total("active_days", "usage", "days with outgoing use or a recharge", days),
        Feature(f"dropped_calls_{days}d", "drops", "dropped calls", Formula.DROPPED_CALLS, "dropped_calls", days),
        Feature(
            f"drop_ratio_{days}d",
            "drops",
            "dropped calls over calls, among those whose switch reports drops",
            Formula.DROP_RATIO,
            "dropped_calls",
            days,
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
    Feature("out_in_ratio_30d", "usage", "outgoing calls over incoming calls", Formula.OUT_IN_RATIO, "outgoing_calls"),
    Feature("calls_trend", "usage", "calls a day over 7 days, divided by those over 30", Formula.TREND, "calls"),
    Feature("data_trend", "usage", "the same for data", Formula.TREND, "bytes"),
    Feature("activity_trend", "usage", "the same for active days", Formula.TREND, "active_days"),
    Feature("last_bill", "bill", "the newest account fee", Formula.LAST_BILL),
    Feature("bill_change", "bill", "that fee over the one before", Formula.BILL_CHANGE),
    Feature("tenure_days", "tenure", "days since activation", Formula.TENURE),
    Feature(
        "days_since_activity",
        "inactivity",
        "days since outgoing use or a recharge, outages aside",
        Formula.SINCE_ACTIVITY,
    ),
    Feature("days_since_event", "inactivity", "days since any event, outages aside", Formula.SINCE_EVENT),
    Feature("days_since_recharge", "recharges", "days since a recharge", Formula.SINCE_RECHARGE),
    Feature(
        "days_since_ticket", "complaints", "days since a complaint within 30 days", Formula.SINCE_TICKET, "tickets"
    ),
]


@functools.cache
def catalog(windows: tuple[int, ...] = (7, 30)) -> tuple[Feature, ...]:
    return (*(feature for days in windows for feature in _windowed(days)), *_OTHERS)


def feature_names(windows: tuple[int, ...] = (7, 30)) -> list[str]:
    return [feature.name for feature in catalog(windows)]


@functools.cache
def recipes(windows: tuple[int, ...]) -> Records:
    rows = [
        (feature.formula, windows.index(feature.days), windows.index(7), COUNTERS.index(feature.counter), feature.unit)
        for feature in catalog(windows)
    ]
    return np.array(rows, RECIPE)
