"""The threshold that fills each daily budget, found by running the alert policy itself."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from churnwatch.features.settings import Settings
from churnwatch.stream.policy import Candidates, Curve, Policy

MEASURED_DAYS = 28
# Each threshold tried is passed by this share of the sampled subscriber-days.
_PASSING_SHARES = np.geomspace(0.0001, 0.5, 24)


def validation_days(last_day: int, settings: Settings) -> range:
    """The days to run the policy on. It takes one cooldown to work off the backlog that a new policy finds."""
    return range(last_day + 1 - MEASURED_DAYS - settings.cooldown_days, last_day + 1)


class ThresholdFit:
    """Counts the alerts that each of many thresholds would send without a cap."""

    def __init__(self, sample_scores: NDArray[np.float32], settings: Settings, days: range, floor: float = 0) -> None:
        thresholds = np.unique(np.quantile(sample_scores, 1 - _PASSING_SHARES, method="lower"))
        self._thresholds: list[float] = np.unique(np.maximum(thresholds, floor))[::-1].tolist()
        self._days, self._cooldown_days, self._floor = days, settings.cooldown_days, floor
        uncapped = replace(settings, daily_budget=10**12)
        self._policies = [[Policy(uncapped, at) for _ in self._thresholds] for at in range(settings.partitions)]
        self._alerts: dict[int, NDArray[np.int64]] = {}  # by day, for each threshold
        self._active: dict[tuple[int, int], int] = {}  # by day and partition

    def observe(self, partition: int, candidates: Candidates) -> None:
        day = candidates.day
        if day.number not in self._days:
            return
        self._active[day.number, partition] = day.active_subscribers
        alerts = self._alerts.setdefault(day.number, np.zeros(len(self._thresholds), np.int64))
        highest = candidates.scores.max(initial=-1)
        for number, (policy, threshold) in enumerate(zip(self._policies[partition], self._thresholds, strict=True)):
            if threshold <= highest:
                alerts[number] += len(policy.select(candidates, threshold))

    def curve(self) -> Curve:
        days = sorted(self._alerts)
        # Where time is short, one whole cooldown still averages out the backlog's echo.
        measured = set(days[min(self._cooldown_days, max(len(days) - self._cooldown_days, 0)) :])
        active = sum(count for (day, _), count in self._active.items() if day in measured)
        shares = sum((self._alerts[day] for day in measured), np.zeros(len(self._thresholds))) / max(active, 1)
        curve = [(1e-6, self._thresholds[0])]
        for share, threshold in zip(shares.tolist(), self._thresholds, strict=True):
            if share > curve[-1][0]:
                curve.append((share, threshold))
        # With a budget that reaches everyone once in each cooldown, there is nobody to hold back.
        return [*curve, (max(1 / self._cooldown_days, 1.01 * curve[-1][0]), self._floor)]
