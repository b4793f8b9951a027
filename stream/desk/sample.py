"""A day's sample, drawn as training's rows are: alertable subscribers, and one moment of each."""

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.calendar import Day
from churnwatch.features.events import Records
from churnwatch.features.layout import FACTS, OPAQUE_FACTS
from churnwatch.features.moments import Moments
from churnwatch.features.profiles import Profiles
from churnwatch.features.settings import Settings
from churnwatch.stream.policy import bars

SUBSCRIBERS_A_DAY = 2000  # over all partitions
_MOST_HELD = 20_000
_GOLDEN = 0x9E3779B97F4A7C15

Part = tuple[Records, NDArray[np.int64], NDArray[np.uint64]]  # facts, totals, and a random rank


class DaySample:
    def __init__(self, day: Day, profiles: Profiles, settings: Settings) -> None:
        self.day, self._profiles, self._settings = day, profiles, settings
        wanted = max(SUBSCRIBERS_A_DAY / settings.partitions, 100)
        self._limit = np.uint64(min(int(wanted / max(day.active_subscribers, 1) * 2**64), 2**64 - 1))
        self._shuffle = np.uint64((2 * day.number + 1) * _GOLDEN % 2**64)
        self._parts: list[Part] = []
        self._held = 0

    def draws(self, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Even over 64 bits, and different each day."""
        return keys * self._shuffle

    def observe(self, moments: Moments) -> None:
        drawn = (self.draws(moments.facts["key"]) <= self._limit).nonzero()[0]
        if len(drawn) and moments.profiles is self._profiles:
            # A silence stands for the day before, so it never competes with an event.
            ranks = np.zeros(len(drawn), np.uint64) if moments.events is None else moments.events.records["id"][drawn]
            self._parts.append((moments.facts.view(OPAQUE_FACTS)[drawn], moments.totals.take(drawn, axis=0), ranks))
            self._held += len(drawn)
            if self._held > _MOST_HELD:
                self._thin()

    def moments(self) -> Moments | None:
        """They carry no ids."""
        if not self._parts:
            return None
        facts, totals, _ = self._thin()
        moments = Moments(self.day, "event", np.empty(len(facts), object), facts.view(FACTS), totals, self._profiles)
        return moments[bars(moments, self._settings) == 0]

    def _thin(self) -> Part:
        facts, totals, ranks = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.argsort(ranks)
        kept = order[np.unique((facts.view(FACTS)["key"] + (ranks == 0))[order], return_index=True)[1]]
        self._parts, self._held = [(facts[kept], totals[kept], ranks[kept])], 0
        return self._parts[0]
