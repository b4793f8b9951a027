"""Decides, record by record, what is a repeat, what is too late, and when the day moves.

No single record can move the day. One dated after today waits, and on the activity topic it is also a witness.
Each record of today or earlier cancels a witness, and the day moves when the witnesses reach a quorum.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features.calendar import Calendar
from churnwatch.features.events import OPT_OUT, Kind, Records
from churnwatch.features.prefetch import AHEAD, prefetch
from churnwatch.features.schema import TOPICS
from churnwatch.features.spec import NOT_STARTED

# Verdicts. OVERDUE is too late, but protects the subscriber, so it is applied if it is news.
# DUE marks an event that has waited, when its day comes.
APPLIED, WAITING, OVERDUE, REPEAT, TOO_LATE, DUE = range(6)

_SEEN_ID = np.dtype([("id", "u8"), ("day", "u2")])
_MAX_QUORUM = 1000
_MAX_LOAD = 0.85


class Gate:
    def __init__(self, calendar: Calendar) -> None:
        self.calendar = calendar
        self.witnesses: list[int] = []
        self._seen = np.zeros(1024, _SEEN_ID)  # open addressing; id 0 marks a slot that was never used
        self._used_slots = 0

    @property
    def oldest_day(self) -> int:
        """Records before this day are too late, and their ids are forgotten."""
        return max(self.calendar.today - self.calendar.spec.lateness_days, 0)

    def admit(self, records: Records, days: NDArray[np.int64]) -> tuple[NDArray[np.uint8], int]:
        """Judge records up to the one that moves the day. Returns their verdicts, and the day that follows."""
        self._make_room(len(records))
        calendar = self.calendar
        verdicts = np.empty(len(records), np.uint8)
        witnesses = np.empty(len(self.witnesses) + len(records), np.int64)
        witnesses[: len(self.witnesses)] = self.witnesses
        judged, new_day, witness_count, new_slots = _admit(
            records,
            days,
            verdicts,
            self._seen,
            witnesses,
            len(self.witnesses),
            calendar.volumes,
            calendar.today,
            int(calendar.usual_volume),
            calendar.spec.lateness_days,
            TOPICS.index(calendar.spec.activity_topic),
        )
        self._used_slots += new_slots
        self.witnesses = [day for day in witnesses[:witness_count].tolist() if day > new_day]
        return verdicts[:judged], new_day

    def remember(self, ids: NDArray[np.uint64], day: int) -> None:
        """Restore ids that were admitted before."""
        self._make_room(len(ids))
        entries = np.empty(len(ids), _SEEN_ID)
        entries["id"], entries["day"] = ids, day
        self._used_slots += _copy_ids(entries, self._seen, self.oldest_day)

    def reserve(self, ids: int) -> None:
        """Drop forgotten ids and size the table for `ids` more."""
        live = _count_ids(self._seen, self.oldest_day)
        old, self._seen = self._seen, np.zeros(int(1.4 * (live + ids)) + 1024, _SEEN_ID)
        self._used_slots = _copy_ids(old, self._seen, self.oldest_day)

    def _make_room(self, ids: int) -> None:
        if self._used_slots + ids > _MAX_LOAD * len(self._seen):
            self.reserve(ids)


@njit(cache=True, nogil=True)
def home_slot(key: np.uint64, slots: int) -> int:
    """Keeps the order of keys, so copying one table to another walks both in order."""
    return np.int64((key >> np.uint64(32)) * np.uint64(slots) >> np.uint64(32))  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def _insert(seen: Records, key: np.uint64, day: int, oldest_day: int) -> int:
    """-1 if the id is known; else it is stored, and the result is the number of unused slots taken."""
    slot, forgotten = home_slot(key, len(seen)), -1
    while seen[slot].id != 0:
        if seen[slot].day < oldest_day:
            forgotten = slot if forgotten < 0 else forgotten
        elif seen[slot].id == key:
            return -1
        slot = slot + 1 if slot + 1 < len(seen) else 0
    entry = seen[slot if forgotten < 0 else forgotten]
    entry.id, entry.day = key, day
    return 1 if forgotten < 0 else 0


@njit(cache=True, nogil=True)
def _count_ids(seen: Records, oldest_day: int) -> int:
    live = 0
    for entry in seen:
        live += entry.id != 0 and entry.day >= oldest_day
    return live


@njit(cache=True, nogil=True)
def _copy_ids(source: Records, target: Records, oldest_day: int) -> int:
    taken = 0
    for entry in source:
        if entry.id != 0 and entry.day >= oldest_day:
            taken += max(_insert(target, entry.id, np.int64(entry.day), oldest_day), 0)  # type: ignore[arg-type]
    return taken


@njit(cache=True, nogil=True)
def _admit(
    records: Records,
    days: NDArray[np.int64],
    verdicts: NDArray[np.uint8],
    seen: Records,
    witnesses: NDArray[np.int64],
    witness_count: int,
    volumes: NDArray[np.int64],
    today: int,
    usual_volume: int,
    lateness_days: int,
    activity_topic: int,
) -> tuple[int, int, int, int]:
    oldest_day, new_slots = max(today - lateness_days, 0), 0
    for index in range(len(records)):
        if index + AHEAD < len(records):
            home = home_slot(records[index + AHEAD].id, len(seen))
            prefetch(seen, home)
            prefetch(seen, home + 6)  # the next line, where the search often ends
        record, day = records[index], days[index]
        if day < oldest_day:
            protects = record.kind == Kind.CHURNED or record.kind == Kind.ERASE or record.consent == OPT_OUT
            verdicts[index] = OVERDUE if protects else TOO_LATE
            continue
        taken = _insert(seen, record.id, day, oldest_day)
        if taken < 0:
            verdicts[index] = REPEAT
            continue
        new_slots += taken
        verdicts[index] = WAITING if day > today and record.kind != Kind.ERASE else APPLIED
        if record.topic != activity_topic:
            continue
        volumes[day] += 1
        if day <= today:
            witness_count = max(witness_count - 1, 0)
            continue
        witnesses[witness_count] = day
        witness_count += 1
        volume = 0 if today == NOT_STARTED else max(usual_volume, volumes[today])
        # Events wait while the quorum gathers, so an ordinary midnight takes a small one.
        if witness_count >= min(max(volume // 500, 2), 10 if day == today + 1 else _MAX_QUORUM // 10):
            earliest = day
            for witness in witnesses[:witness_count]:
                earliest = min(earliest, witness)
            # A leap would make today's records too late, so it takes about a day's worth of witnesses.
            if earliest - today <= lateness_days or witness_count >= min(volume, _MAX_QUORUM):
                return index + 1, earliest, witness_count, new_slots
    return len(records), today, witness_count, new_slots
