"""What the feed's volume says about each day: was it an outage, and have the windows filled?"""

import math
from dataclasses import dataclass
from statistics import median

import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features.spec import DAYS, NOT_STARTED, FeatureSpec

OUTAGE_SHARE = 0.5  # of the usual volume
_CHANCE_SIGMAS = 4  # a small feed's quiet day is chance, not an outage
_USUAL_SWINGS = 4
_BASELINE_DAYS = 14
_LOOKBACK_DAYS = 400


@dataclass(frozen=True, slots=True)
class Day:
    """What all moments of one day in one partition share."""

    number: int
    start_ms: int
    exposure: dict[int, float]  # window to the days of it that the feed covered
    outage_days: NDArray[np.int64]
    windows_filled: bool
    active_subscribers: int

    @property
    def follows_outage(self) -> bool:
        return bool(len(self.outage_days)) and self.outage_days[-1] == self.number - 1

    def days_since(self, days: NDArray[np.int32]) -> NDArray[np.int64]:
        """Days from each of `days` to this one, without the outages between."""
        return _each_without_outages(days.astype(np.int64), self.number, self.outage_days)


@njit(cache=True, nogil=True, inline="always")
def days_without_outages(since: int, today: int, outage_days: NDArray[np.int64]) -> int:
    if not len(outage_days) or outage_days[-1] <= since:
        return today - since
    return today - since - (len(outage_days) - int(np.searchsorted(outage_days, since, side="right")))


@njit(cache=True, nogil=True)
def _each_without_outages(days: NDArray[np.int64], today: int, outage_days: NDArray[np.int64]) -> NDArray[np.int64]:
    for position in range(len(days)):
        days[position] = days_without_outages(days[position], today, outage_days)
    return days


class Calendar:
    def __init__(self, spec: FeatureSpec) -> None:
        self.spec = spec
        self.today = self.first_day = NOT_STARTED
        self.volumes = np.zeros(DAYS, np.int64)  # records of the activity topic, by their own day
        self.shortfalls = np.zeros(DAYS)  # the share of an outage day that is missing; 0 on other days
        self.usual_volume = 0.0
        self.windows_filled = False

    def advance(self, day: int) -> None:
        if self.today == NOT_STARTED:
            self.today = self.first_day = day
        # Late records may have filled an outage, so the days that still take them are judged again.
        last_judged = min(day, self.today + _LOOKBACK_DAYS)
        for closed in range(max(self.first_day, self.today - self.spec.lateness_days), last_judged):
            self.shortfalls[closed] = self._shortfall(closed)
        self.shortfalls[last_judged:day] = self.shortfalls[last_judged - 1]
        if day - self.today > max(self.spec.windows):
            self.first_day = day  # what came before such a gap says nothing about this feed
        self.today = day
        self.usual_volume = median(self._ordinary_volumes(day))
        self.windows_filled = day - self._feed_start() >= max(self.spec.windows)

    def describe(self, active_subscribers: int) -> Day:
        today = self.today
        exposure = {n: n - float(self.shortfalls[max(today - n + 1, 0) : today].sum()) for n in self.spec.windows}
        outage_days = np.flatnonzero(self.shortfalls[: max(today, 0)])
        return Day(today, self.spec.day_start_ms(today), exposure, outage_days, self.windows_filled, active_subscribers)

    def _ordinary_volumes(self, day: int) -> list[int]:
        earlier = slice(max(self.first_day, day - 2 * _LOOKBACK_DAYS), day)
        return self.volumes[earlier][self.shortfalls[earlier] == 0][-_BASELINE_DAYS:].tolist() or [0]

    def _shortfall(self, day: int) -> float:
        ordinary, volume = self._ordinary_volumes(day), int(self.volumes[day])
        expected = median(ordinary)
        # A few busy people make a feed swing far more than chance would.
        if expected - volume <= _USUAL_SWINGS * median(abs(other - expected) for other in ordinary):
            return 0.0
        # Quiet weekends are usual, and so, after a few weeks, is a feed that has shrunk for good.
        same_weekdays = [int(self.volumes[past]) for past in range(day - 7, max(day - 29, self.first_day), -7)]
        if any(same_weekdays):
            expected = min(expected, median(filter(None, same_weekdays)))
        return 1 - volume / expected if _far_below(volume, expected, OUTAGE_SHARE) else 0.0

    def _feed_start(self) -> int:
        """The first day of real volume since the last gap as long as a window. Stray records don't count."""
        since = max(self.first_day, self.today - _LOOKBACK_DAYS - max(self.spec.windows))
        volumes = self.volumes[since : self.today + 1]
        recent = float(np.median(volumes[-8:-1])) if len(volumes) > 1 else 0.0
        level = max(recent, float(volumes[-2:].max()))
        fed = [day for day, volume in enumerate(volumes.tolist()) if volume and not _far_below(volume, level, 0.02)]
        fed.append(len(volumes) - 1)
        gaps = np.flatnonzero(np.diff(fed) > max(self.spec.windows))
        return since + fed[gaps[-1] + 1 if len(gaps) else 0]


def _far_below(volume: int, expected: float, share: float) -> bool:
    return volume < share * expected and expected - volume > _CHANCE_SIGMAS * math.sqrt(expected)
