"""Works out outcomes from the moments of a fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.events import Events, Kind, is_activity
from churnwatch.features.fold import Fold
from churnwatch.features.moments import Moments
from churnwatch.features.payment import says_prepaid
from churnwatch.features.spec import DAYS, FeatureSpec
from churnwatch.training.labels import STAYED, Days, Definition, Mask, Outcomes, Spans, persons

_WHOLE_DAY_MS = 22 * 3_600_000  # a history's last day counts if its records reach this hour
_FLUSH_EVENTS = 500_000


class Ledger:
    """Watches a fold, and keeps one bit for each person and day."""

    def __init__(self, spec: FeatureSpec) -> None:
        self._spec = spec
        self._keys = pd.Index(np.zeros(0, np.uint64))
        self._partition, self._first_day = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._recharges = np.zeros(0, bool)
        self._active: dict[int, NDArray[np.uint8]] = {}  # eight days in a byte, by day // 8
        self._pending: list[tuple[NDArray[Any], ...]] = []
        self._pending_events = 0
        self._newest_ms = 0
        self._stated: dict[int, tuple[int, bool]] = {}  # the time of a profile, and whether it says prepaid
        self._churned: dict[int, tuple[int, bool]] = {}  # the day, and whether it is for good
        self._contacts: set[tuple[int, int]] = set()
        self._later_holders: dict[int, tuple[int, int]] = {}  # the subscriber's key, and when the number passed on
        self._erasures: dict[int, int] = {}

    def note(self, events: Events) -> None:
        """Erasures cause no moment, so they are taken from the events."""
        erasures = events.records[events.records["kind"] == Kind.ERASE]
        for key, time_ms in erasures[["subscriber", "time_ms"]].tolist():
            self._erasures[key] = max(time_ms, self._erasures.get(key, 0))

    def observe(self, partition: int, moments: Moments) -> None:
        if moments.events is None:
            return
        records, facts, who = moments.events.records, moments.facts, persons(moments.facts)
        kinds, days = records["kind"], self._spec.days(records["time_ms"])
        self._newest_ms = max(self._newest_ms, int(records["time_ms"].max(initial=0)))
        self._pending.append((who, days, is_activity(records), kinds == Kind.RECHARGE, np.full(len(who), partition)))
        self._pending_events += len(who)
        renewed = who != facts["key"]
        if renewed.any():
            self._later_holders |= zip(
                who[renewed].tolist(), facts[["key", "afresh_ms"]][renewed].tolist(), strict=True
            )
        for at in np.flatnonzero(kinds >= Kind.ACTIVATED).tolist():
            person, event = int(who[at]), moments.events.details[at]
            if event.kind == "churned":
                self._churned[person] = int(days[at]), bool(facts["left"][at])
            elif event.kind == "contacted":
                self._contacts.add((person, int(days[at])))
            if event.attributes and (prepaid := says_prepaid(event.attributes)) is not None:
                stated = int(records["time_ms"][at]), prepaid
                self._stated[person] = max(stated, self._stated.get(person, stated))
        if self._pending_events > max(_FLUSH_EVENTS, len(self._keys)):
            self._flush()

    def _flush(self) -> None:
        if not self._pending:
            return
        who, days, active, recharge, partition = (np.concatenate(column) for column in zip(*self._pending, strict=True))
        self._pending, self._pending_events = [], 0
        person = self._keys.get_indexer(pd.Index(who))
        numbers, newcomers = pd.factorize(who[person < 0])
        person[person < 0] = len(self._keys) + numbers
        self._keys = self._keys.append(pd.Index(newcomers))
        self._partition, self._recharges = self._for_all(self._partition), self._for_all(self._recharges)
        self._first_day = self._for_all(self._first_day, DAYS)
        self._partition[person] = partition
        self._recharges[person[recharge]] = True
        np.minimum.at(self._first_day, person, days)
        person, days = person[active], days[active]
        for day in pd.unique(days).tolist():
            bits = self._active[day // 8] = self._for_all(self._active.get(day // 8, np.zeros(0, np.uint8)))
            bits[person[days == day]] |= 1 << day % 8

    def _for_all(self, values: NDArray[Any], blank: int = 0) -> NDArray[Any]:
        missing = len(self._keys) - len(values)
        return np.append(values, np.full(missing, blank, values.dtype)) if missing else values

    def settle(self, folds: Sequence[Fold], definition: Definition) -> Outcomes:
        self._flush()
        last_day = max(fold.day.number for fold in folds)
        last_day -= self._newest_ms - self._spec.day_start_ms(last_day) < _WHOLE_DAY_MS
        fed_before = np.zeros((len(folds), DAYS + 1), np.int64)  # days that were no outage
        fed_before[:, 1:] = np.cumsum([fold.calendar.shortfalls == 0 for fold in folds], axis=1)

        prepaid = self._recharges.copy()
        prepaid[self._numbers(self._stated)] = [stated for _, stated in self._stated.values()]
        by_inactivity: Any = "everyone" if not self._churned else "prepaid" if prepaid.any() else "nobody"
        silences = self._silences(fed_before, last_day, definition.inactive_days)
        last_start = last_day
        if by_inactivity != "nobody":
            ends = np.full(len(folds), last_day + 1)
            last_start = int(_last_starts(fed_before, np.arange(len(folds)), ends, definition.inactive_days).min())

        contacted, contact_days = [person for person, _ in self._contacts], [day for _, day in self._contacts]
        days = np.array(contact_days, np.int64)
        return Outcomes(
            definition,
            by_inactivity,
            int(np.count_nonzero(sum(fold.calendar.volumes[: max(last_day + 1, 0)] for fold in folds))),
            last_day,
            last_start - definition.horizon_days,
            self._keys,
            prepaid,
            self._erased(),
            self._churns(silences, prepaid | (by_inactivity == "everyone")),
            Spans.of((self._numbers(contacted), days, days)),
        )

    def _numbers(self, keys: Any) -> Days:
        return self._keys.get_indexer(pd.Index(np.fromiter(keys, np.uint64)))

    def _erased(self) -> Mask:
        later = self._later_holders.items()
        erased_later = [person for person, (key, since_ms) in later if since_ms <= self._erasures.get(key, -1)]
        return self._keys.isin(np.array([*self._erasures, *erased_later], np.uint64))

    def _silences(self, fed_before: Days, last_day: int, inactive_days: int) -> Spans:
        quiet_from, found = self._first_day.copy(), []

        def end_spells(person: Days, day: int) -> None:
            person = person[day - quiet_from[person] >= inactive_days]
            last = _last_starts(fed_before, self._partition[person], np.full(len(person), day), inactive_days)
            long = last >= quiet_from[person]
            found.append((person[long], quiet_from[person[long]], last[long]))

        for block, bits in sorted(self._active.items()):
            for day in range(block * 8, block * 8 + 8):
                active = np.flatnonzero(bits & 1 << day % 8)
                end_spells(active, day)
                quiet_from[active] = day + 1
        end_spells(np.arange(len(quiet_from)), last_day + 1)
        return Spans.of(*found)

    def _churns(self, silences: Spans, by_inactivity: Mask) -> Spans:
        """One span for each leaving: the silence that leads up to a `churned` event is part of it."""
        churned = self._numbers(self._churned)
        days, for_good = np.array(list(self._churned.values()), np.int64).reshape(-1, 2).T
        left_on = np.full(len(self._keys), STAYED)
        left_on[churned] = np.where(for_good, days, STAYED)
        counts = by_inactivity[silences.person]
        joins = counts & (silences.last + 1 >= left_on[silences.person])
        first = np.full(len(self._keys), STAYED)
        first[churned] = days
        np.minimum.at(first, silences.person[joins], silences.first[joins])
        apart = counts & ~joins
        return Spans.of(
            (silences.person[apart], silences.first[apart], silences.last[apart]),
            (churned, first[churned], np.where(for_good, STAYED, days + 1)),
        )


def _last_starts(fed_before: Days, partition: Days, end: Days, inactive_days: int) -> Days:
    """The last day from which `inactive_days` days that were no outage pass before the day `end`."""
    starts = np.empty(len(end), np.int64)
    for number, fed in enumerate(fed_before):
        here = partition == number
        starts[here] = np.searchsorted(fed, fed[np.maximum(end[here], 0)] - inactive_days, side="right") - 1
    return starts
