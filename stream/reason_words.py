"""A sentence for each group of features. It is None unless the numbers, read by a person, are bad news."""

import math
from collections.abc import Callable

from churnwatch.features.event_model import EventServing, Histogram

Values = dict[str, float]  # NaN where unknown, which fails every comparison below
Wording = tuple[str, tuple[str, ...]] | None  # the sentence, and the features behind it

_LEAST_DROPS = 3
_DECLINE = 0.6  # of the subscriber's own earlier use
_USES = (  # the feature, its unit, and the least earlier use in a week that makes a fall mean something
    ("calls", "call", 3),
    ("data_mb", "MB", 20),
    ("sms", "message", 3),
    ("active_days", "active day", 2),
)


def usual_levels(names: list[str], serving: EventServing) -> Values:
    """Training's medians. Most people drop no calls at all, so drops and failures go by the rate over everyone."""
    levels = {name: math.nan if level is None else level for name, level in zip(names, serving.usual, strict=False)}
    calls = _mean(serving.histograms.get("calls_30d"))
    for name in ("dropped_calls", "failed_calls"):
        levels[f"{name}_a_call"] = _mean(serving.histograms.get(f"{name}_30d")) / calls if calls else 0
    return levels


def _mean(counts: Histogram | None) -> float:
    """Of whole numbers, roughly: each bin at its middle, and the open one as if it ended at twice its start."""
    if not counts or not counts.edges:
        return 0
    tops = [*counts.edges, 2 * counts.edges[-1] + 1]
    middles = [(below + 1 + top) / 2 for below, top in zip([-1, *counts.edges], tops, strict=True)]
    return sum(middle * share for middle, share in zip(middles, counts.shares, strict=False))


def _count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 or noun == 'MB' else 's'}"


def _ago(days: float) -> str:
    return {0.0: "today", 1.0: "yesterday"}.get(days, f"{days:.0f} days ago")


def _drops(now: Values, usual: Values) -> Wording:
    for name in ("dropped_calls", "failed_calls"):
        days, period = (7, "this week") if now[f"{name}_7d"] > now[f"{name}_30d"] / 2 else (30, "in 30 days")
        count, calls = now[f"{name}_{days}d"], now[f"calls_{days}d"]
        expected = calls * usual[f"{name}_a_call"]
        if count >= _LEAST_DROPS and count > expected + 3 * math.sqrt(expected):  # more than chance
            if name == "dropped_calls":
                text = f"dropped {count:.0f} of {_count(calls, 'call')} {period}, usually {expected:.0f}"
            else:
                text = f"{_count(count, 'call')} failed to connect {period}, usually {expected:.0f}"
            return text, (f"{name}_{days}d", f"calls_{days}d")
    return None


def _usage(now: Values, usual: Values) -> Wording:
    for name, unit, least in _USES:
        week, month = now[f"{name}_7d"], now[f"{name}_30d"]
        earlier = (month - week) * 7 / 23
        # Trends leave out the days of an outage, on which everyone's use seems to fall.
        falling = now["calls_trend"] < 1 or now["data_trend"] < 1 or now["activity_trend"] < 1
        if falling and earlier >= least and week < _DECLINE * earlier:
            used = _count(week, unit) if week else "no mobile data used" if unit == "MB" else f"no {unit}s"
            text = f"{used} this week, down from {earlier:,.0f}{' MB' * (unit == 'MB')} a week"
            return text, (f"{name}_7d", f"{name}_30d")
    if now["tenure_days"] < 30:
        return None
    if now["active_days_30d"] < _DECLINE * usual["active_days_30d"]:
        text = f"active on only {now['active_days_30d']:.0f} of the last 30 days"
        return f"{text}, against {usual['active_days_30d']:.0f} for a typical subscriber", ("active_days_30d",)
    return None


def _bill(now: Values, usual: Values) -> Wording:
    fees, distant = now["fees_30d"], now["long_distance_fees_30d"]
    if fees > 1.2 * usual["fees_30d"] and distant > fees / 4:
        text = f"charged {fees:,.2f} in 30 days, {distant:,.2f} of it for roaming and long distance"
        return text, ("fees_30d", "long_distance_fees_30d")
    if now["bill_change"] >= 1.2:
        return f"last bill {now['last_bill']:,.2f}, up {now['bill_change'] - 1:.0%}", ("last_bill", "bill_change")
    if fees > 1.5 * usual["fees_30d"] > 0:
        return f"charged {fees:,.2f} in 30 days, against {usual['fees_30d']:,.2f} for a typical subscriber", (
            "fees_30d",
        )
    return None


def _complaints(now: Values, usual: Values) -> Wording:
    count = now["tickets_30d"]
    if not count or math.isnan(now["days_since_ticket"]):
        return None
    last = _ago(now["days_since_ticket"])
    text = f"complained {last}" if count == 1 else f"{count:.0f} complaints in 30 days, the last {last}"
    return text, ("tickets_30d", "days_since_ticket")


def _inactivity(now: Values, usual: Values) -> Wording:
    days = now["days_since_activity"]
    if math.isnan(days):
        return "no outgoing use or recharge on record", ("days_since_activity",)
    if days < 2 or days <= usual["days_since_activity"]:
        return None
    return f"no outgoing use or recharge for {days:.0f} days", ("days_since_activity",)


def _recharges(now: Values, usual: Values) -> Wording:
    days = now["days_since_recharge"]
    if days >= 14 and not days <= usual["days_since_recharge"]:
        return f"last recharge {_ago(days)}", ("days_since_recharge",)
    return None


def _tenure(now: Values, usual: Values) -> Wording:
    days = now["tenure_days"]
    return (f"a new customer, who joined {_ago(days)}", ("tenure_days",)) if days < 180 else None


WORDINGS: dict[str, Callable[[Values, Values], Wording]] = {
    "drops": _drops,
    "usage": _usage,
    "bill": _bill,
    "complaints": _complaints,
    "inactivity": _inactivity,
    "recharges": _recharges,
    "tenure": _tenure,
}
