"""The arrays that hold one partition's subscribers: facts, a ring of day counters, and each window's totals."""

import math
import mmap
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.apply import NO_ROW, add_day, apply_events, find_rows
from churnwatch.features.events import Events, Kind, Records
from churnwatch.features.layout import AMOUNTS, BLANK, COUNTERS, COUNTS, FACTS, OPAQUE_FACTS, PAGE_ROWS
from churnwatch.features.profiles import Profiles
from churnwatch.features.schema import TOPICS

Rows = NDArray[np.int64]
Zeros = Callable[[tuple[int, ...], Any], NDArray[Any]]
_NO_ROWS: Rows = np.zeros(0, np.int64)
BY_DAY, BY_EVENT = 1, 2
_ACCOUNTS = TOPICS.index("accounts")


class Subscribers:
    def __init__(self, windows: tuple[int, ...], capacity: int = 0, zeros: Zeros = np.zeros) -> None:
        self.windows = np.array(windows, np.int64)
        self.size = 0
        self.profiles = Profiles()
        self.removed_ids: list[str] = []  # erased or idle; the reader empties it
        self._free_rows = _NO_ROWS
        days = int(self.windows.max())
        self.facts = np.zeros(capacity, FACTS)
        self.ids = np.empty(capacity, object)
        self.changed = np.zeros(capacity, np.uint8)  # BY_DAY or BY_EVENT; the reader clears it
        self.totals = np.zeros((capacity, len(self.windows), len(COUNTERS)), np.int64)
        self.counts = zeros((days, capacity, len(COUNTS)), np.uint32)
        self.amounts = zeros((days, capacity, len(AMOUNTS)), np.int64)
        self.changed_pages = np.zeros((days, -(-capacity // PAGE_ROWS)), bool)
        self._index = np.full(2 * capacity + 1, NO_ROW, np.int32)

    def take(self, rows: Rows | slice, count: int, capacity: int, zeros: Zeros = np.zeros) -> Self:
        """A copy of `count` rows."""
        copy = type(self)(tuple(self.windows), capacity, zeros)
        copy.size, copy.profiles = count, self.profiles
        copy.facts.view(OPAQUE_FACTS)[:count] = self.facts.view(OPAQUE_FACTS)[rows]
        copy.ids[:count], copy.changed[:count] = self.ids[rows], self.changed[rows]
        copy.totals[:count] = self.totals[rows]
        copy.counts[:, :count], copy.amounts[:, :count] = self.counts[:, rows], self.amounts[:, rows]
        copy.reindex()
        return copy

    def reindex(self) -> None:
        keys = self.facts["key"][: self.size]
        self._free_rows, used = np.flatnonzero(keys == 0), np.flatnonzero(keys)
        self._index[:] = NO_ROW
        find_rows(keys[used], self._index, self.facts, used)

    def find(self, keys: NDArray[np.uint64]) -> Rows:
        """Each key's row, or NO_ROW."""
        return find_rows(np.ascontiguousarray(keys), self._index, self.facts, _NO_ROWS)[0]

    def facts_of(self, rows: Rows) -> Records:
        return self.facts.view(OPAQUE_FACTS)[rows].view(FACTS)

    def rows_for(self, keys: NDArray[np.uint64]) -> Rows:
        """Each key's row, made if need be."""
        rows = self.find(keys)
        new = np.flatnonzero(rows == NO_ROW)
        if not len(new):
            return rows
        if self.size + len(new) > len(self.facts):
            self._grow(2 * (self.size + len(new)))
        spare = np.concatenate([self._free_rows[: len(new)], np.arange(self.size, self.size + len(new))])
        rows[new], taken = find_rows(keys[new], self._index, self.facts, spare)
        self._clear(spare[:taken])
        self.size += max(taken - len(self._free_rows), 0)
        self._free_rows = self._free_rows[taken:]
        return rows

    def _grow(self, capacity: int) -> None:
        grown = self.take(slice(self.size), self.size, capacity, _zeros_in_small_pages)
        grown.changed_pages[:, : self.changed_pages.shape[1]] = self.changed_pages
        grown.removed_ids = self.removed_ids
        self.__dict__ = grown.__dict__

    def _clear(self, rows: Rows, keep: tuple[str, ...] = ("key",)) -> None:
        kept = {name: self.facts[name][rows] for name in keep}
        self.facts.view(OPAQUE_FACTS)[rows] = BLANK.view(OPAQUE_FACTS)
        for name, values in kept.items():
            self.facts[name][rows] = values

    def apply(
        self, events: Events, days: NDArray[np.int64], verdicts: NDArray[np.uint8], today: int
    ) -> tuple[NDArray[np.bool_], Records, NDArray[np.int64], NDArray[np.int32]]:
        """Returns which events were applied, the facts and totals after each, and the profile that each found."""
        records, count = events.records, len(events)
        rows = self.rows_for(records["subscriber"])
        accounts = np.flatnonzero(records["topic"] == _ACCOUNTS)
        updates = [position for position in accounts.tolist() if attributes_of(events.details[position])]
        new_profiles, old_profiles = np.zeros(count, np.int32), np.zeros(count, np.int32)
        new_profiles[updates] = self.profiles.reserve(len(updates))
        facts, totals = np.empty(count, FACTS), np.empty((count, *self.totals.shape[1:]), np.int64)
        strangers = np.flatnonzero(~self.facts["known"][rows])

        applied = apply_events(
            *(records, days, rows, verdicts, new_profiles, today, self.windows, BLANK),
            *(self.facts, self.totals, self.counts, self.amounts, self.changed_pages, old_profiles, facts, totals),
        )

        for position in updates:
            if applied[position]:
                attributes = attributes_of(events.details[position])
                self.profiles.update(new_profiles[position], old_profiles[position], attributes)
        self.changed[rows] = BY_EVENT
        strangers = strangers[self.facts["known"][rows[strangers]]]
        self.ids[rows[strangers]] = events.subscriber_ids[strangers]
        for position in accounts[records["kind"][accounts] == Kind.ERASE].tolist():
            if not self.facts["known"][rows[position]]:
                self.ids[rows[position]] = None
                self.removed_ids.append(events.subscriber_ids[position])
        return applied, facts, totals, old_profiles

    def slide(self, today: int, new_day: int) -> None:
        """Move every window's end from `today` to `new_day`."""
        used, ring = slice(self.size), len(self.counts)
        for day in range(today + 1, min(new_day, today + ring) + 1):
            for window, length in enumerate(self.windows.tolist()):
                leaving = (day - length) % ring
                add_day(self.totals, window, self.counts[leaving, used], self.amounts[leaving, used], -1)
            self.counts[day % ring, used] = self.amounts[day % ring, used] = 0
            self.changed_pages[day % ring] = False
        self.changed[used] = np.maximum(self.changed[used], BY_DAY)

    def evict(self, idle: Rows) -> None:
        """Forget subscribers whose windows are empty. An opt-out stays, under the hashed key alone."""
        if len(idle):
            self.removed_ids += filter(None, self.ids[idle].tolist())
            self.ids[idle] = None
            self._clear(idle, keep=("key", "opted_out", "consent_ms"))
            self.facts["key"][idle[~self.facts["opted_out"][idle]]] = 0
            self.reindex()

    def compact_profiles(self) -> None:
        self.profiles, self.facts["profile"][: self.size] = self.profiles.compacted(self.facts["profile"][: self.size])


def with_spare_rows(rows: int) -> int:
    """Room to grow, for a table that is loaded whole. NumPy's huge pages fill quickly, but spare rows cost memory."""
    return rows + max(min(rows, 2048), rows // 32)


def _zeros_in_small_pages(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Rows cost nothing until they are used, so a table can double and is seldom copied."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def attributes_of(detail: Any) -> Any:
    return getattr(detail, "attributes", None)
