"""What one call record does to one subscriber's state, for both Python peers. Subscriber.java does the same.

State is split so that an event rewrites little. Under each subscriber:

    CURRENT    facts, the totals of 7 and 30 days, today's bucket, and recent event ids   every event
    DAYS       a ring of 30 day buckets                                                   once a day, and if late
    ALERTED    the time of the last alert                                                 over the threshold
    SPILL + n  ids that don't fit in CURRENT, in 4,096 shards                             very heavy users only
"""

import struct
from datetime import datetime
from typing import Literal, Protocol

import msgspec
from xxhash import xxh3_64_digest

CURRENT, DAYS, ALERTED, SPILL = b"c", b"d", b"a", b"s"
WINDOW_DAYS, WEEK_DAYS, LATENESS_DAYS, NEVER = 30, 7, 7, -1

CALLS, OUTGOING_CALLS, DROPPED_CALLS, UNRATED_CALLS, FAILED_CALLS, SMS, RECHARGES, TICKETS, ACTIVE_DAYS = range(9)
CALL_MS, BYTES, FEES, BASE_FEES, LONG_DISTANCE_FEES, RECHARGED = range(9, 15)
COUNTERS = 15
DAY, PROFILE, ACTIVATED_DAY, ACTIVE_DAY, RECHARGE_DAY, SPILL_DAY = range(6)
WEEK, MONTH, TODAY = 6, 6 + COUNTERS, 6 + 2 * COUNTERS  # where each row of counters starts in the header

BUCKET = struct.Struct("<9I6q")
HEADER = struct.Struct("<6i" + "9I6q" * 3)
ID_BYTES = 8  # six of hash, two of day
_MAX_CURRENT = HEADER.size + 200 * ID_BYTES


class CallRecord(msgspec.Struct, gc=False):
    event_id: str
    subscriber_id: str
    time: datetime
    service: Literal["voice", "sms", "data"] = "voice"
    direction: Literal["in", "out"] = "out"
    duration_s: float = 0
    outcome: Literal["completed", "dropped", "failed", "missed"] = "completed"
    call_type: str = "local"
    fee: float = 0
    bytes: int = 0


decode = msgspec.json.Decoder(CallRecord).decode


class State(Protocol):
    """One subscriber's keys, as Quix Streams offers them."""

    def get_bytes(self, key: bytes) -> bytes | None: ...
    def set_bytes(self, key: bytes, value: bytes) -> None: ...


def apply(record: CallRecord, state: State) -> bytes | None:
    """Returns the header that the record leaves, or None for a repeat or a record that is too late."""
    day = _day_of(record)
    value = state.get_bytes(CURRENT) or HEADER.pack(day, 0, *[NEVER] * 4, *[0] * 3 * COUNTERS)
    header, ids = list(HEADER.unpack_from(value)), value[HEADER.size :]
    digest = xxh3_64_digest(record.event_id.encode())
    if day < header[DAY] - LATENESS_DAYS or digest[:6] in ids:
        return None
    today = max(day, header[DAY])
    entry, full = digest[:6] + today.to_bytes(2, "little"), len(value) >= _MAX_CURRENT
    if full or header[SPILL_DAY] >= today - LATENESS_DAYS:
        spilled = _recent(state.get_bytes(_shard(digest)) or b"", today)
        if digest[:6] in spilled:
            return None
        if full:
            state.set_bytes(_shard(digest), spilled + entry)
            header[SPILL_DAY], entry = today, b""

    if day > header[DAY]:
        _slide(header, day, state)
        ids = _recent(ids, day)
    changes = _changes(record)
    if day == today:
        _add(changes, header, TODAY, header, (WEEK, MONTH))
    else:
        ring = _read_ring(state)
        _add(changes, ring[day % WINDOW_DAYS], 0, header, (WEEK, MONTH) if today - day < WEEK_DAYS else (MONTH,))
        _write_ring(ring, state)
    if record.direction == "out" and day > header[ACTIVE_DAY]:
        header[ACTIVE_DAY] = day
    packed = HEADER.pack(*header)
    state.set_bytes(CURRENT, b"".join((packed, ids, entry)))
    return packed


def further_keys(record: CallRecord, current: bytes | None) -> list[bytes]:
    """The keys beside CURRENT that `apply` may read, for a store that fetches ahead."""
    if current is None:
        return []
    today, _, _, _, _, spill_day = struct.unpack_from("<6i", current)
    keys = [] if _day_of(record) == today else [DAYS]
    return keys if spill_day == NEVER else [*keys, _shard(xxh3_64_digest(record.event_id.encode()))]


def _day_of(record: CallRecord) -> int:
    return int(record.time.timestamp() // 86_400)


def _shard(digest: bytes) -> bytes:
    return SPILL + bytes((digest[6], digest[7] & 15))


def _recent(ids: bytes, today: int) -> bytes:
    start = 0
    while start < len(ids) and ids[start + 6] + 256 * ids[start + 7] < today - LATENESS_DAYS:
        start += ID_BYTES
    return ids[start:]


def _changes(record: CallRecord) -> list[tuple[int, int]]:
    fee, outgoing = round(record.fee * 1e6), record.direction == "out"
    changes = [(FEES, fee), (BYTES, record.bytes), (ACTIVE_DAYS, outgoing)]
    if record.call_type != "local":
        changes.append((LONG_DISTANCE_FEES, fee))
    if record.service == "sms":
        changes.append((SMS, outgoing))
    elif record.service == "voice":
        if record.outcome == "failed":
            changes.append((FAILED_CALLS, 1))
        elif record.outcome != "missed":
            changes += (CALLS, 1), (OUTGOING_CALLS, outgoing), (CALL_MS, round(record.duration_s * 1000))
            changes.append((DROPPED_CALLS, record.outcome == "dropped"))
    return changes


def _add(changes: list[tuple[int, int]], bucket: list[int], start: int, header: list[int], rows: tuple) -> None:
    for counter, amount in changes:
        if amount and not (counter == ACTIVE_DAYS and bucket[start + counter]):
            bucket[start + counter] += amount
            for row in rows:
                header[row + counter] += amount


def _slide(header: list[int], day: int, state: State) -> None:
    ring, empty = _read_ring(state), [0] * COUNTERS
    ring[header[DAY] % WINDOW_DAYS], header[TODAY:] = header[TODAY:], empty
    for step in range(header[DAY] + 1, min(day, header[DAY] + WINDOW_DAYS) + 1):
        for row, days in ((WEEK, WEEK_DAYS), (MONTH, WINDOW_DAYS)):
            for counter, amount in enumerate(ring[(step - days) % WINDOW_DAYS]):
                header[row + counter] -= amount
        ring[step % WINDOW_DAYS] = empty
    header[DAY] = day
    _write_ring(ring, state)


def _read_ring(state: State) -> list[list[int]]:
    return list(map(list, BUCKET.iter_unpack(state.get_bytes(DAYS) or bytes(WINDOW_DAYS * BUCKET.size))))


def _write_ring(ring: list[list[int]], state: State) -> None:
    state.set_bytes(DAYS, b"".join([BUCKET.pack(*bucket) for bucket in ring]))
