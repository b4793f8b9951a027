"""Who churned, and when: a `churned` event, or a long enough spell without activity."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.events import Records
from churnwatch.features.settings import Settings
from churnwatch.features.spec import DAYS

Keys = NDArray[np.uint64]
Days = NDArray[np.int64]
Mask = NDArray[np.bool_]

STAYED = DAYS  # in place of a leaving day


class Definition(msgspec.Struct, frozen=True):
    horizon_days: int
    inactive_days: int
    max_silent_days: int

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.horizon_days, settings.inactive_days, settings.max_silent_days)


def mixed(values: Any) -> Keys:
    """A well-spread hash of each number (SplitMix64's finaliser)."""
    bits: NDArray[Any] = np.atleast_1d(values).astype(np.uint64)
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return bits ^ bits >> 31


def persons(facts: Records) -> Keys:
    """A key for each holder of a number. The first holder's is the subscriber's key."""
    return facts["key"] ^ mixed(facts["afresh_ms"] + 1)


@dataclass(frozen=True)
class Spans:
    """Runs of days, by person number and then by time."""

    person: Days
    first: Days
    last: Days

    @classmethod
    def of(cls, *parts: tuple[Any, Any, Any]) -> Self:
        person, first, last = (np.concatenate(column, dtype=np.int64) for column in zip(*parts, strict=True))
        order = np.lexsort((last, person))
        return cls(person[order], first[order], last[order])

    def meeting(self, person: Days, first: Days, last: Days) -> Days:
        """The first day of each person's earliest span that meets `first` to `last`, or STAYED."""
        found = np.searchsorted(self.person * (DAYS + 1) + self.last, person * (DAYS + 1) + first)
        begins = np.append(self.first, STAYED)[found]
        return np.where((np.append(self.person, -2)[found] == person) & (begins <= last), begins, STAYED)


@dataclass(frozen=True)
class Outcomes:
    """A horizon follows the day that a moment stands for: an event's own day, or the silent day before a rescore."""

    definition: Definition
    by_inactivity: Literal["everyone", "prepaid", "nobody"]
    fed_days: int  # with records of the activity topic
    last_day: int
    last_settled_day: int
    keys: pd.Index  # of persons, who are numbered in this order
    prepaid: Mask
    erased: Mask
    churns: Spans  # from the leaving day to the last day on which the inactive days could begin
    contacts: Spans

    @property
    def settling_days(self) -> int:
        inactive_days = 1 if self.by_inactivity == "nobody" else self.definition.inactive_days
        return self.definition.horizon_days + inactive_days - 1

    def number(self, keys: Keys) -> Days:
        return self.keys.get_indexer(pd.Index(keys))

    def leaving_day(self, person: Days, day: Days) -> Days:
        """When each left, if that counts as churn in the horizon after `day`. Silence may have begun before it."""
        return self.churns.meeting(person, day + 1, day + self.definition.horizon_days)

    def contacted(self, person: Days, day: Days) -> Mask:
        return self.contacts.meeting(person, day, day + self.definition.horizon_days) != STAYED
