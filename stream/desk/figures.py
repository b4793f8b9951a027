"""What settled outcomes and the daily sample say about the model and the offers, over all partitions."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from churnwatch.features.spec import date_of
from churnwatch.stream.desk.drift import FeatureDrift, measure
from churnwatch.stream.desk.outcomes import BANDS
from churnwatch.stream.desk.records import Panels, Tally

_Z = NormalDist().inv_cdf(0.975)


class Interval(Struct):
    """With 95% confidence."""

    value: float
    low: float
    high: float


class Group(Struct):
    people: int
    churn: Interval
    predicted: float
    contacted: int


class Effect(Struct):
    alerted: Group
    control: Group
    difference: Interval  # alerted less control, so below zero is good


class Shadow(Struct):
    version: str
    rows: int = 0
    mean_scores: tuple[float, float] | None = None  # each pair is the served model's, then the shadow's
    over_threshold: tuple[int, int] | None = None
    over_both: int = 0
    settled: int = 0
    brier: tuple[float, float] | None = None


class Figures(Struct):
    drift: list[FeatureDrift]
    precision: Group | None  # of the served model's alerts; offers that work lower it
    calibration: list[Group]
    effect: Effect | None
    shadow: Shadow | None
    waiting: int
    next_outcomes: date | None


def figures(partitions: Sequence[Panels], versions: Mapping[str, str], experiment: str) -> Figures:
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    for panels in partitions:
        for name, tally in panels.outcomes.tallies.items():
            tallies[name] += tally
    version = versions.get("churn", "")
    alerted, control = group(tallies[f"treated:{experiment}"]), group(tallies[f"control:{experiment}"])
    bands = (group(tallies[f"sample:{version}:{band}"]) for band in range(len(BANDS) + 1))
    next_days = [panels.outcomes.next_day for panels in partitions if panels.outcomes.next_day]
    return Figures(
        measure([panels.drift for panels in partitions], version),
        group(tallies[f"alerted:{version}"]),
        list(filter(None, bands)),
        Effect(alerted, control, difference(alerted.churn, control.churn)) if alerted and control else None,
        _shadow(partitions, tallies, version, versions["shadow"]) if "shadow" in versions else None,
        sum(panels.outcomes.waiting for panels in partitions),
        date_of(min(next_days)) if next_days else None,
    )


def group(tally: Tally) -> Group | None:
    """With Wilson's interval."""
    if not (people := tally.people):
        return None
    rate, spread = tally.churned / people, _Z**2 / people
    middle, half = rate + spread / 2, math.sqrt(spread * (rate * (1 - rate) + spread / 4))
    churn = Interval(rate, max((middle - half) / (1 + spread), 0), min((middle + half) / (1 + spread), 1))
    return Group(people, churn, tally.predicted / people, tally.contacted)


def difference(first: Interval, second: Interval) -> Interval:
    """Newcombe's interval, from two of Wilson's."""
    value = first.value - second.value
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Interval(value, value - below, value + above)


def _shadow(partitions: Sequence[Panels], tallies: Mapping[str, Tally], version: str, shadow_version: str) -> Shadow:
    shadow = Shadow(shadow_version)
    drifts = [it.drift for it in partitions if (it.drift.version, it.drift.shadow_version) == (version, shadow_version)]
    if days := [day.shadow for drift in drifts for day in drift.days.values() if day.shadow]:
        rows, served_sum, shadow_sum, served_over, shadow_over, both = np.sum(days, axis=0).tolist()
        shadow.rows, shadow.mean_scores = int(rows), (served_sum / rows, shadow_sum / rows)
        shadow.over_threshold, shadow.over_both = (int(served_over), int(shadow_over)), int(both)
    served, shadowed = (tallies[f"{role}:{version}:{shadow_version}"] for role in ("served", "shadow"))
    if served.people:
        shadow.settled = served.people
        shadow.brier = served.squared_error / served.people, shadowed.squared_error / served.people
    return shadow
