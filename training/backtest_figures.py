"""Alerts against settled outcomes."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from churnwatch.features.events import Records
from churnwatch.training.labels import STAYED, Days, Mask, Outcomes
from churnwatch.training.metrics import Estimate, Floats, bootstrap

ALERT = np.dtype([("person", "u8"), ("day", "i8"), ("score", "f4"), ("silence", "?")])


class AlertQuality(msgspec.Struct, frozen=True):
    alerts: int
    alerts_a_day: float
    contacted: int  # alerts left out of precision, because a contact may have changed the outcome
    precision: Estimate
    observed_over_predicted: Estimate
    churners: int  # who left in the period
    caught: int
    recall: Estimate
    warning_days: Estimate  # the median, from the first right alert to the leaving day
    warnings: dict[int, int]  # days of warning to churners caught; below 1, they had already gone silent


class Verdict(msgspec.Struct, frozen=True):
    budget: str
    budgets: dict[str, AlertQuality]  # rising, with `budget` among them
    parts: dict[str, AlertQuality]  # at `budget`: by trigger, and prepaid and postpaid apart

    @property
    def overall(self) -> AlertQuality:
        return self.budgets[self.budget]


def judge(
    alerts: Mapping[str, Records], budget: str, outcomes: Outcomes, days: Sequence[int], among: Mask | None
) -> Verdict:
    everyone = ~outcomes.erased if among is None else among & ~outcomes.erased
    scale = 1.0 if among is None else len(among) / max(among.sum(), 1)

    def quality(alerts: Records, people: Mask) -> AlertQuality:
        return _quality(alerts, outcomes, days, people, scale)

    sent = alerts[budget]
    parts = {"event": quality(sent[~sent["silence"]], everyone), "silence": quality(sent[sent["silence"]], everyone)}
    if outcomes.prepaid.any() and not outcomes.prepaid.all():
        parts["prepaid"] = quality(sent, everyone & outcomes.prepaid)
        parts["postpaid"] = quality(sent, everyone & ~outcomes.prepaid)
    return Verdict(budget, {name: quality(variant, everyone) for name, variant in alerts.items()}, parts)


def _quality(alerts: Records, outcomes: Outcomes, days: Sequence[int], people: Mask, scale: float) -> AlertQuality:
    alerts = alerts[people[outcomes.number(alerts["person"])]]
    person, standing_for = outcomes.number(alerts["person"]), alerts["day"] - alerts["silence"]
    leaving = outcomes.leaving_day(person, standing_for)
    in_period = (days[0] <= alerts["day"]) & (alerts["day"] <= days[-1])
    judged = in_period & ~outcomes.contacted(person, standing_for)
    right, predicted = (leaving != STAYED)[judged], alerts["score"][judged].astype(np.float64)

    # A churner counts as caught by a right alert on any day, even one outside the period.
    churns = outcomes.churns
    left = people[churns.person] & (days[0] <= churns.first) & (churns.first <= days[-1])
    churner, left_on = churns.person[left], churns.first[left]
    warned_on = _earliest(person * (STAYED + 1) + leaving, alerts["day"], churner * (STAYED + 1) + left_on)
    caught = warned_on != STAYED
    warnings = (left_on - warned_on)[caught]

    def figures(weights: Floats) -> list[float]:
        of_alerts, of_churners = weights[: len(right)], weights[len(right) :]
        repeated = np.repeat(warnings, of_churners[caught].astype(np.int64))
        return [
            of_alerts @ right / of_alerts.sum(),
            of_alerts @ right / (of_alerts @ predicted),
            of_churners @ caught / of_churners.sum(),
            float(np.median(repeated)) if len(repeated) else np.nan,
        ]

    groups = np.concatenate([person[judged], churner])
    unknown = [Estimate(np.nan, np.nan, np.nan)] * 4
    precision, ratio, recall, warning = bootstrap(figures, np.ones(len(groups)), groups) if len(groups) else unknown
    if precision.value in (0, 1):
        precision = _all_or_none(precision.value, len(right))
        ratio = Estimate(*(share / float(predicted.mean()) for share in msgspec.structs.astuple(precision)))
    if recall.value in (0, 1):
        recall = _all_or_none(recall.value, len(churner))
    lengths, counts = np.unique(warnings, return_counts=True)
    return AlertQuality(
        alerts=int(in_period.sum()),
        alerts_a_day=float(in_period.sum() * scale / len(days)),
        contacted=int(in_period.sum() - judged.sum()),
        precision=precision,
        observed_over_predicted=ratio,
        churners=len(churner),
        caught=int(caught.sum()),
        recall=recall,
        warning_days=warning,
        warnings=dict(zip(lengths.tolist(), counts.tolist(), strict=True)),
    )


def _all_or_none(share: float, cases: int) -> Estimate:
    """Resampling cases that all agree gives an interval of no width, so this is the exact binomial one."""
    bound = 0.025 ** (1 / cases)
    return Estimate(share, bound, 1.0) if share else Estimate(share, 0.0, 1 - bound)


def _earliest(keys: Days, days: Days, wanted: Days) -> Days:
    """The lowest of `days` under each wanted key, or STAYED."""
    order = np.lexsort((days, keys))
    found = np.searchsorted(keys[order], wanted)
    return np.where(np.append(keys[order], -1)[found] == wanted, np.append(days[order], STAYED)[found], STAYED)
