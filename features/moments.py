"""A moment is one subscriber's state at one time: after an event, or after a silent day. Moments are what is scored."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features.calendar import Day
from churnwatch.features.catalog import catalog, recipes
from churnwatch.features.events import Events, Records
from churnwatch.features.formulas import compute
from churnwatch.features.layout import FACTS, OPAQUE_FACTS
from churnwatch.features.profiles import Profiles

Trigger = Literal["event", "silence"]


@dataclass(frozen=True)
class Moments:
    """Moments of one partition, day and trigger, in order."""

    day: Day
    trigger: Trigger
    subscriber_ids: NDArray[np.object_]
    facts: Records  # layout.FACTS
    totals: NDArray[np.int64]  # moment, window, counter
    profiles: Profiles
    events: Events | None = None  # the event behind each moment

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, which: NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        facts = self.facts.view(OPAQUE_FACTS)[which].view(FACTS)
        events = None if self.events is None else self.events[which]
        ids, totals = self.subscriber_ids[which], self.totals[which]
        return type(self)(self.day, self.trigger, ids, facts, totals, self.profiles, events)

    @property
    def time_ms(self) -> NDArray[np.int64]:
        return np.maximum(self.facts["newest_ms"], self.day.start_ms)

    @property
    def silent_days(self) -> NDArray[np.int64]:
        return silent_days(self.facts, self.day)

    @cached_property
    def features(self) -> NDArray[np.float64]:
        """A row for each moment and a column for each feature of the catalog, with NaN for what is unknown."""
        day, exposure = self.day, self.day.exposure
        weeks_a_month = exposure[30] / exposure[7]
        return compute(recipes(tuple(exposure)), self.facts, self.totals, day.number, weeks_a_month, day.outage_days)

    def model_inputs(self, extra_columns: int = 0) -> NDArray[np.float32]:
        """The features as models take them: totals are scaled up for the days that an outage hid."""
        scales = _scales(tuple(self.day.exposure.items()))
        inputs = np.empty((len(self), len(scales) + extra_columns), np.float32)
        _scale_into(inputs, self.features, scales)
        return inputs


@lru_cache(64)
def _scales(exposures: tuple[tuple[int, float], ...]) -> NDArray[np.float64]:
    exposure = dict(exposures)
    windows = [feature.total_over for feature in catalog(tuple(exposure))]
    return np.array([days / exposure[days] if days else 1.0 for days in windows])


@njit(cache=True, nogil=True)
def _scale_into(rows: NDArray[np.float32], features: NDArray[np.float64], scales: NDArray[np.float64]) -> None:
    for row in range(len(rows)):
        for column in range(len(scales)):
            rows[row, column] = features[row, column] * scales[column]


def silent_days(facts: Records, day: Day) -> NDArray[np.int64]:
    """Days since the last activity, or since the first event of one who was never active. Outages don't count."""
    return day.days_since(np.maximum(facts["active_day"], facts["first_day"]))
