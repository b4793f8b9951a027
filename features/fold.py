"""The fold: one partition's events in, moments out. Training, replay and the worker all run this code.

What it does depends only on the order of events, never on how they are cut into batches.
"""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.apply import NO_ROW
from churnwatch.features.calendar import Calendar
from churnwatch.features.events import Events, Kind
from churnwatch.features.gate import DUE, OVERDUE, WAITING, Gate
from churnwatch.features.layout import NEVER
from churnwatch.features.moments import Moments, Trigger, silent_days
from churnwatch.features.schema import Attributes
from churnwatch.features.spec import NOT_STARTED, FeatureSpec
from churnwatch.features.subscribers import Rows, Subscribers

Observer = Callable[[Moments], None]

_CHUNK = 2048  # events whose moments fit the processor's cache
# The silent are rescored in slices, spaced by events and not by time so that every run agrees.
SWEEP_ROWS = 2048
# Wide gaps keep alerts on events prompt. They narrow while many slices remain, so that a long sweep still ends soon.
_NARROWEST_GAP, _WIDEST_GAP, _SLICES_AT_WIDEST = 16, 96, 4
_ACTIVE_WITHIN_DAYS = 30


class Receipt(NamedTuple):
    verdicts: NDArray[np.uint8]  # for each event: APPLIED, WAITING, REPEAT or TOO_LATE
    ticket_profiles: list[Attributes]  # for each applied or waiting ticket, its subscriber's profile on arrival


class Fold:
    def __init__(self, spec: FeatureSpec, idle_days: int = 400) -> None:
        self.spec, self.idle_days = spec, idle_days
        self.calendar = Calendar(spec)
        self.gate = Gate(self.calendar)
        self.subscribers = Subscribers(spec.windows)
        self.day = self.calendar.describe(active_subscribers=0)
        self.waiting: list[Events] = []  # dated after today
        self.unswept: Rows = np.zeros(0, np.int64)
        self.events_until_sweep = 0

    def feed(self, events: Events, observe: Observer | None = None) -> Receipt:
        """Take events in order, and show `observe` the moments that they cause."""
        days = self.spec.days(events.records["time_ms"])
        receipt = Receipt(np.empty(len(events), np.uint8), [])
        start = 0
        while start < len(events):
            stop = start + (self.events_until_sweep if len(self.unswept) else _CHUNK)
            verdicts, new_day = self.gate.admit(events.records[start:stop], days[start:stop])
            stop = start + len(verdicts)
            receipt.verdicts[start:stop] = verdicts
            admitted = start + np.flatnonzero(verdicts <= OVERDUE)
            if len(admitted):
                part = events[start:stop] if len(admitted) == stop - start else events[admitted]
                verdicts = receipt.verdicts[admitted]
                profiles = self._apply(part, days[admitted], verdicts, observe)
                receipt.verdicts[admitted] = verdicts
                found = profiles[part.records["kind"] == Kind.TICKET].tolist()
                receipt.ticket_profiles.extend(self.subscribers.profiles[profile] for profile in found)
                self.events_until_sweep -= int(np.count_nonzero(verdicts <= WAITING))
            if new_day != self.day.number:
                self.advance(new_day, observe)
            elif len(self.unswept) and self.events_until_sweep <= 0:
                self._sweep(observe)
            start = stop
        return receipt

    def advance(self, day: int, observe: Observer | None = None) -> None:
        """Move the clock to `day`, by way of each day that has events waiting for it."""
        while self.day.number < day:
            waiting = self._prune_waiting()
            days = self.spec.days(waiting.records["time_ms"])
            step = day if self.day.number == NOT_STARTED else int(days.min(initial=day))
            while len(self.unswept):
                self._sweep(observe)
            self._start_day(step)
            self.waiting = [waiting[days > step]]
            due = np.flatnonzero(days <= step)
            for start in range(0, len(due), _CHUNK):
                part = due[start : start + _CHUNK]
                self._apply(waiting[part], days[part], np.full(len(part), DUE, np.uint8), observe)
            self._sweep(observe)

    def moments(self, rows: Rows, trigger: Trigger = "silence") -> Moments:
        """The present state of `rows`."""
        state = self.subscribers
        return Moments(self.day, trigger, state.ids[rows], state.facts_of(rows), state.totals[rows], state.profiles)

    def current(self, rows: Rows, trusted_from: int | None = None) -> Iterator[Moments]:
        """The state of `rows` for readers, who should see an event even while it waits for the day to move.

        Such a subscriber is shown as of that event, if its date is near, or on or after the day `trusted_from`.
        """
        facts, today = self.subscribers.facts, self.day.number
        ahead = facts["waiting_day"][rows]
        believable = (ahead <= today + self.spec.lateness_days) | (today == NOT_STARTED)
        if trusted_from is not None:
            believable |= ahead >= trusted_from
        believable &= ahead > today
        yield self.moments(rows[facts["known"][rows] & ~believable])
        for day in np.unique(ahead[believable]).tolist():
            preview = self._copy(rows[believable & (ahead == day)])
            preview.advance(day)
            yield preview.moments(preview.known_rows())

    def known_rows(self) -> Rows:
        return np.flatnonzero(self.subscribers.facts["known"][: self.subscribers.size])

    def count_known(self) -> int:
        return len(self.known_rows())

    def _copy(self, rows: Rows) -> "Fold":
        fold = Fold(self.spec, self.idle_days)
        fold.calendar, fold.day = copy.deepcopy(self.calendar), self.day
        state = fold.subscribers = self.subscribers.take(rows, len(rows), len(rows))
        state.compact_profiles()
        self.waiting = [Events.concat(self.waiting)]
        fold.waiting = [part[np.isin(part.records["subscriber"], state.facts["key"])] for part in self.waiting]
        return fold

    def _apply(
        self, events: Events, days: NDArray[np.int64], verdicts: NDArray[np.uint8], observe: Observer | None
    ) -> NDArray[np.int32]:
        state = self.subscribers
        applied, facts, totals, profiles = state.apply(events, days, verdicts, self.day.number)
        if (verdicts == WAITING).any():
            self.waiting.append(events[verdicts == WAITING])
        if self.waiting and (events.records["kind"] == Kind.ERASE).any():
            self._prune_waiting()
        if observe and applied.any():
            moments = Moments(self.day, "event", events.subscriber_ids, facts, totals, state.profiles, events)
            observe(moments if applied.all() else moments[applied])
        return profiles

    def _prune_waiting(self) -> Events:
        """Drop the waiting events of those who have been erased since."""
        waiting, state = Events.concat(self.waiting), self.subscribers
        rows = state.find(waiting.records["subscriber"])
        self.waiting = [waiting[(rows == NO_ROW) | (waiting.records["time_ms"] >= state.facts["afresh_ms"][rows])]]
        return self.waiting[0]

    def _start_day(self, day: int) -> None:
        state, yesterday = self.subscribers, self.day.number
        if yesterday != NOT_STARTED:
            state.slide(yesterday, day)
        self.calendar.advance(day)
        facts = state.facts[: state.size]
        described = self.calendar.describe(active_subscribers=0)
        idle = (facts["seen_day"] != NEVER) & (described.days_since(facts["seen_day"]) > self.idle_days)
        state.evict(np.flatnonzero(idle & (facts["waiting_day"] < day)))
        if len(state.profiles) > 2 * state.size + 1000:
            state.compact_profiles()

        present = facts["known"] & ~facts["left"]
        self.day = self.calendar.describe(int((present & (silent_days(facts, described) <= _ACTIVE_WITHIN_DAYS)).sum()))
        # After an outage everyone has been silent, which says nothing.
        silent = np.flatnonzero(present & (facts["seen_day"] < day - 1) & (not self.day.follows_outage))
        # Row numbers depend on batch cuts and keys don't. The order changes daily, so nobody is always last.
        self.unswept = silent[np.argsort(facts["key"][silent] * np.uint64(2 * day + 1))]

    def _sweep(self, observe: Observer | None) -> None:
        rows, self.unswept = self.unswept[:SWEEP_ROWS], self.unswept[SWEEP_ROWS:]
        slices_left = max(len(self.unswept) // SWEEP_ROWS, _SLICES_AT_WIDEST)
        self.events_until_sweep = max(_WIDEST_GAP * _SLICES_AT_WIDEST // slices_left, _NARROWEST_GAP)
        rows = rows[self.subscribers.facts["seen_day"][rows] < self.day.number]
        if observe and len(rows):
            observe(self.moments(rows))
