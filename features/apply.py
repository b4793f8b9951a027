"""The inner loop of the fold: what one event does to one subscriber."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features import layout as at
from churnwatch.features.events import COMPLETED, DROPPED, FAILED, LOCAL, OPT_OUT, Kind, Records
from churnwatch.features.gate import APPLIED, DUE, OVERDUE, TOO_LATE, WAITING, home_slot
from churnwatch.features.prefetch import AHEAD, prefetch

_COUNTS, _COUNTERS = len(at.COUNTS), len(at.COUNTERS)
NO_ROW = -1


@njit(cache=True, nogil=True)
def _slot_of(index: NDArray[np.int32], facts: Records, key: np.uint64) -> int:
    slot = home_slot(key, len(index))
    while index[slot] != NO_ROW and facts[index[slot]].key != key:
        slot = slot + 1 if slot + 1 < len(index) else 0
    return slot


@njit(cache=True, nogil=True)
def find_rows(
    keys: NDArray[np.uint64], index: NDArray[np.int32], facts: Records, spare_rows: NDArray[np.int64]
) -> tuple[NDArray[np.int64], int]:
    """Each key's row. New keys take spare rows while those last; also returns how many were taken."""
    rows = np.empty(len(keys), np.int64)
    taken = 0
    for position in range(len(keys)):
        if position + 2 * AHEAD < len(keys):
            prefetch(index, home_slot(keys[position + 2 * AHEAD], len(index)))
            prefetch(facts, index[home_slot(keys[position + AHEAD], len(index))])
        slot = _slot_of(index, facts, keys[position])
        if index[slot] == NO_ROW and taken < len(spare_rows):
            index[slot] = spare_rows[taken]
            facts[index[slot]].key = keys[position]
            taken += 1
        rows[position] = index[slot]
    return rows, taken


@njit(cache=True, nogil=True)
def _start_afresh(fact: Any, blank: Any, facts: Records, row: int, time_ms: int) -> None:
    key = fact.key
    facts[row] = blank
    fact.key, fact.afresh_ms = key, time_ms


@njit(cache=True, nogil=True)
def _is_news(fact: Any, record: Any) -> bool:
    if record.time_ms < fact.afresh_ms:
        return False
    if record.kind == Kind.CHURNED and record.time_ms > fact.churned_ms:
        return True
    return record.kind == Kind.ERASE or (record.consent == OPT_OUT and record.time_ms > fact.consent_ms)


@njit(cache=True, nogil=True)
def _measure(record: Any, change: NDArray[np.int64]) -> None:
    """What the event adds to each counter."""
    change[:] = 0
    kind = record.kind
    if kind <= Kind.DATA:
        change[at.FEES] = record.money
        change[at.BYTES] = record.bytes
        change[at.ACTIVE_DAYS] = not record.incoming
        if record.call_type != LOCAL:
            change[at.LONG_DISTANCE_FEES] = record.money
    if kind == Kind.VOICE:
        connected = record.outcome == COMPLETED or record.outcome == DROPPED
        if connected:
            change[at.CALL_MS] = record.duration_ms
        if not record.partial:
            change[at.CALLS] = connected
            change[at.OUTGOING_CALLS] = connected and not record.incoming
            change[at.DROPPED_CALLS] = record.outcome == DROPPED
            change[at.UNRATED_CALLS] = record.outcome == COMPLETED and record.drops_unknown
            change[at.FAILED_CALLS] = record.outcome == FAILED
    elif kind == Kind.SMS:
        change[at.SMS] = not record.incoming
    elif kind == Kind.TICKET:
        change[at.TICKETS] = 1
    elif kind == Kind.FEE:
        change[at.FEES] = change[at.BASE_FEES] = record.money
    elif kind == Kind.RECHARGE:
        change[at.RECHARGES] = change[at.ACTIVE_DAYS] = 1
        change[at.RECHARGED] = record.money


@njit(cache=True, nogil=True)
def _note(fact: Any, record: Any, day: int) -> None:
    """Update the lasting facts. The newest event wins, whatever the order of arrival."""
    kind, time_ms = record.kind, record.time_ms
    fact.newest_ms = max(fact.newest_ms, time_ms)
    fact.event_day = max(fact.event_day, day)
    fact.first_day = day if fact.first_day == at.NEVER else min(fact.first_day, day)
    if kind == Kind.TICKET and time_ms >= fact.ticket_ms:
        fact.ticket_ms, fact.ticket_day, fact.ticket_id = time_ms, day, record.id
    elif kind == Kind.FEE and time_ms >= fact.bill_ms:
        fact.previous_bill_ms, fact.previous_bill = fact.bill_ms, fact.bill
        fact.bill_ms, fact.bill = time_ms, record.money
    elif kind == Kind.FEE and time_ms >= fact.previous_bill_ms:
        fact.previous_bill_ms, fact.previous_bill = time_ms, record.money
    elif kind == Kind.RECHARGE:
        fact.recharge_day = max(fact.recharge_day, day)
    elif kind == Kind.CONTACTED:
        fact.contacted_day = max(fact.contacted_day, day)
    elif kind == Kind.ACTIVATED and time_ms >= fact.activated_ms:
        fact.activated_ms, fact.activated_day = time_ms, day
    elif kind == Kind.CHURNED and time_ms >= fact.churned_ms:
        fact.churned_ms = time_ms
        fact.left = time_ms >= fact.activated_ms
    if record.consent and time_ms >= fact.consent_ms:
        fact.consent_ms, fact.opted_out = time_ms, record.consent == OPT_OUT


@njit(cache=True, nogil=True)
def apply_events(
    records: Records,
    days: NDArray[np.int64],
    rows: NDArray[np.int64],
    verdicts: NDArray[np.uint8],
    new_profiles: NDArray[np.int32],
    today: int,
    windows: NDArray[np.int64],
    blank: Records,
    facts: Records,
    totals: NDArray[np.int64],
    counts: NDArray[np.uint32],
    amounts: NDArray[np.int64],
    changed_pages: NDArray[np.bool_],
    old_profiles: NDArray[np.int32],
    facts_after: Records,
    totals_after: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Apply events in order, and copy each subscriber's state after each. Returns which events were applied.

    `old_profiles` gets the profile that each event found: as ~index where a newer one outranks the event's own.
    """
    applied = np.zeros(len(records), np.bool_)
    change = np.zeros(_COUNTERS, np.int64)
    counts_today, amounts_today = counts[today % len(counts)], amounts[today % len(counts)]
    for position in range(len(records)):
        if position + AHEAD < len(records):
            prefetch(totals, rows[position + AHEAD])
            prefetch(counts_today, rows[position + AHEAD])
            prefetch(amounts_today, rows[position + AHEAD])
        record, day, row = records[position], days[position], rows[position]
        fact = facts[row]
        old_profiles[position] = fact.profile
        if verdicts[position] == WAITING:
            fact.waiting_day = day
            # An opt-out holds from its arrival, even if its date is wrong.
            fact.opted_out = fact.opted_out or record.consent == OPT_OUT
            continue
        if verdicts[position] == OVERDUE:
            verdicts[position] = APPLIED if _is_news(fact, record) else TOO_LATE
        if verdicts[position] == TOO_LATE or record.time_ms < fact.afresh_ms:
            continue

        erases = record.kind == Kind.ERASE
        if erases or (record.kind == Kind.ACTIVATED and fact.left and record.time_ms >= fact.churned_ms):
            opted_out, consent_ms = fact.opted_out, fact.consent_ms
            _start_afresh(fact, blank[0], facts, row, record.time_ms + erases)
            totals[row] = 0
            counts[:, row] = 0
            amounts[:, row] = 0
            changed_pages[:, row // at.PAGE_ROWS] = True
            old_profiles[position] = 0
            if erases:
                fact.opted_out, fact.consent_ms, fact.seen_day = opted_out, consent_ms, today
                continue

        fact.known, fact.seen_day = True, today
        if verdicts[position] != DUE or fact.waiting_day <= today:
            fact.waiting_day = at.NEVER
        _note(fact, record, day)
        if new_profiles[position]:
            if record.time_ms < fact.profile_ms:
                old_profiles[position] = ~fact.profile
            fact.profile, fact.profile_ms = new_profiles[position], max(fact.profile_ms, record.time_ms)

        _measure(record, change)
        if change[at.ACTIVE_DAYS]:
            fact.active_day = max(fact.active_day, day)
        if today - day < len(counts):
            slot = day % len(counts)
            changed_pages[slot, row // at.PAGE_ROWS] = True
            for counter in range(_COUNTERS):
                if change[counter] == 0:
                    continue
                if counter < _COUNTS:
                    before = np.int64(counts[slot, row, counter])
                    after = min(before + change[counter], 1 if counter == at.ACTIVE_DAYS else at.MAX_COUNT)
                    counts[slot, row, counter] = after
                else:
                    before = amounts[slot, row, counter - _COUNTS]
                    after = max(min(before + change[counter], at.MAX_AMOUNT), -at.MAX_AMOUNT)
                    amounts[slot, row, counter - _COUNTS] = after
                for window in range(len(windows)):
                    if today - day < windows[window]:
                        totals[row, window, counter] += after - before

        applied[position] = True
        facts_after[position] = fact
        for window in range(len(windows)):
            for counter in range(_COUNTERS):
                totals_after[position, window, counter] = totals[row, window, counter]
    return applied


@njit(cache=True, nogil=True)
def add_day(
    totals: NDArray[np.int64], window: int, counts: NDArray[np.uint32], amounts: NDArray[np.int64], sign: int
) -> None:
    """Add one day's counters to a window's totals, or with -1 take them away."""
    for row in range(len(counts)):
        for counter in range(_COUNTS):
            totals[row, window, counter] += sign * np.int64(counts[row, counter])
        for counter in range(_COUNTS, _COUNTERS):
            totals[row, window, counter] += sign * amounts[row, counter - _COUNTS]
