"""Who is alerted: those over the threshold who may be contacted, while the day's budget lasts. No I/O."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.calendar import Day
from churnwatch.features.events import DAY_MS, Records
from churnwatch.features.layout import NEVER
from churnwatch.features.moments import Moments, Trigger, silent_days
from churnwatch.features.settings import Settings

Curve = Sequence[tuple[float, float]]  # (alerts a day as a share of active subscribers, threshold), by rising share

BARS = ("", "warm_up", "outage", "left", "opted_out", "silent", "cooldown")
_LEAST_EXPOSURE_DAYS = 4  # of the last 7; with fewer, a week's features are mostly guesswork


def bars(moments: Moments, settings: Settings) -> NDArray[np.int64]:
    """For each moment, the index in BARS of what forbids an alert, or 0."""
    return bars_on(moments.day, moments.facts, settings)


def bars_on(day: Day, facts: Records, settings: Settings) -> NDArray[np.int64]:
    contacted = (facts["contacted_day"] != NEVER) & (day.number - facts["contacted_day"] <= settings.cooldown_days)
    conditions: list[Any] = [
        not day.windows_filled,
        day.exposure[7] < _LEAST_EXPOSURE_DAYS,
        facts["left"],
        facts["opted_out"],
        silent_days(facts, day) > settings.max_silent_days,
        contacted,
    ]
    found = np.zeros(len(facts), np.int64)
    for bar in range(len(conditions), 0, -1):  # the first that applies is written last
        found[conditions[bar - 1]] = bar
    return found


class Candidates(NamedTuple):
    """The little that the policy needs of scored moments, so that training can keep them and try many thresholds."""

    day: Day
    trigger: Trigger
    keys: NDArray[np.uint64]
    time_ms: NDArray[np.int64]
    scores: NDArray[np.float32]
    bars: NDArray[np.int64]

    @classmethod
    def of(cls, moments: Moments, scores: NDArray[np.float32], settings: Settings) -> Self:
        keys = moments.facts["key"].copy()
        return cls(moments.day, moments.trigger, keys, moments.time_ms, scores, bars(moments, settings))


def budget_share(settings: Settings, active_subscribers: int) -> float:
    """The daily budget as a share of `active_subscribers`."""
    budget = str(settings.daily_budget)
    return float(budget[:-1]) / 100 if budget.endswith("%") else float(budget) / max(active_subscribers, 1)


class Policy:
    """One partition's policy and its memory."""

    def __init__(self, settings: Settings, partition: int) -> None:
        self.settings, self.partition = settings, partition
        self.last_alert_ms: dict[int, int] = {}  # by subscriber key, while the cooldown lasts
        self.day, self.spent = NEVER, 0
        self.suppressed: Counter[str] = Counter()

    def threshold(self, day: Day, curve: Curve) -> float:
        if self.settings.threshold is not None:
            return self.settings.threshold
        share = budget_share(self.settings, day.active_subscribers * self.settings.partitions)
        shares, thresholds = zip(*curve, strict=True)
        return float(np.interp(math.log(max(share, 1e-9)), np.log(shares), thresholds))

    def cap(self, day: Day) -> int:
        """This partition's part of the day's budget. What doesn't divide goes round the partitions."""
        budget, partitions = str(self.settings.daily_budget), self.settings.partitions
        if budget.endswith("%"):
            return math.ceil(budget_share(self.settings, day.active_subscribers) * day.active_subscribers)
        return (int(float(budget)) + (self.partition + day.number) % partitions) // partitions

    def select(self, candidates: Candidates, threshold: float, now_ms: int | None = None) -> list[int]:
        """The positions of those to alert. With `now_ms`, alerts that would already have expired are left out."""
        over = np.flatnonzero(candidates.scores >= threshold)
        if candidates.trigger == "silence":
            over = over[np.argsort(-candidates.scores[over], kind="stable")]
        day, cap = candidates.day.number, self.cap(candidates.day)
        self._start(day)
        cooldown_ms = self.settings.cooldown_days * DAY_MS
        expired_ms = -math.inf if now_ms is None else now_ms - self.settings.alert_lifetime_days * DAY_MS
        chosen = []
        columns = (over, candidates.keys[over], candidates.time_ms[over], candidates.bars[over])
        for position, key, time_ms, bar in zip(*(column.tolist() for column in columns), strict=True):
            if bar:
                self.suppressed[BARS[bar]] += 1
            elif time_ms < self.last_alert_ms.get(key, -cooldown_ms) + cooldown_ms:
                self.suppressed["cooldown"] += 1
            elif time_ms <= expired_ms:
                self.suppressed["expired"] += 1
            elif self.spent >= cap:
                self.suppressed["budget"] += 1
            else:
                self.record(key, time_ms, day)
                chosen.append(position)
        return chosen

    def record(self, key: int, time_ms: int, day: int) -> None:
        """Start a cooldown and spend one alert of the day's budget."""
        self._start(day)
        self.last_alert_ms[key] = time_ms
        self.spent += 1

    def _start(self, day: int) -> None:
        if day != self.day:
            self.day, self.spent = day, 0
            ended_ms = (day - self.settings.cooldown_days - 1) * DAY_MS
            self.last_alert_ms = {key: at for key, at in self.last_alert_ms.items() if at >= ended_ms}
