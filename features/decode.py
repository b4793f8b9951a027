"""JSON records to columns. A bad record costs only itself."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.events import (
    CALL_TYPES,
    CONSENT_UNCHANGED,
    DAY_MS,
    DROPPED,
    MICROS,
    OPT_IN,
    OPT_OUT,
    OUTCOMES,
    RECORD,
    Events,
    Kind,
    Records,
    event_keys,
    objects,
    subscriber_keys,
)
from churnwatch.features.schema import MAX_RECORD_BYTES, SCHEMAS, TOPICS, CallRecord, Direction, Event, Service, Topic

_DECODERS = {topic: msgspec.json.Decoder(schema).decode for topic, schema in SCHEMAS.items()}
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_KINDS: dict[Any, int] = {None: 0} | {kind.name.lower(): int(kind) for kind in Kind}
_OUTCOMES: dict[Any, int] = {None: 0} | {name: code for code, name in enumerate(OUTCOMES)}
_CALL_TYPES: dict[Any, int] = {None: 0} | {name: code for code, name in enumerate(CALL_TYPES)}
_CONSENT = {None: CONSENT_UNCHANGED, True: OPT_OUT, False: OPT_IN}
_since_1970 = datetime(1970, 1, 1, tzinfo=UTC).__rsub__  # type: ignore[attr-defined]
_CHUNK = 2048  # records whose Python objects fit the processor's cache

# A call record's fixed words come in few combinations, so one look-up codes them all.
_CODED_FIELDS = ("kind", "incoming", "outcome", "call_type", "drops_unknown", "partial")
_CODED_WORDS = {
    (service, direction, outcome, call_type, *flags): bytes(
        [_KINDS[service], direction == "in", _OUTCOMES[outcome], _CALL_TYPES[call_type], *map(bool, flags)]
    )
    for service, direction, outcome, call_type, *flags in product(
        [None, *get_args(Service)], [None, *get_args(Direction)], _OUTCOMES, _CALL_TYPES, *[[None, False, True]] * 2
    )
}


class Refusal(NamedTuple):
    position: int
    reason: str  # one of a few fixed words, for counting
    detail: str


def decode(
    topic: Topic, values: Sequence[Any], positions: NDArray[np.int64], now_ms: int | None = None
) -> tuple[Events, list[Refusal]]:
    """Decode each value (bytes, or None for a tombstone) as an event of `topic`."""
    parts, refusals = [], []
    for start in range(0, len(values), _CHUNK):
        decoded, unreadable = _parse(topic, values[start : start + _CHUNK])
        places = positions[start : start + _CHUNK]
        refusals += [Refusal(int(places[index]), *why) for index, why in unreadable.items()]
        parts.append(to_events(topic, decoded, np.delete(places, list(unreadable)) if unreadable else places))
    events, impossible = refuse_impossible_times(Events.concat(parts), now_ms)
    return events, sorted(refusals + impossible)


def refuse_impossible_times(events: Events, now_ms: int | None = None) -> tuple[Events, list[Refusal]]:
    """Set apart events dated before 1970, or more than a day after the wall clock."""
    latest_ms = (time.time_ns() // 1_000_000 if now_ms is None else now_ms) + DAY_MS
    time_ms, arrived_ms = events.records["time_ms"], events.records["arrived_ms"]
    future = np.maximum(time_ms, arrived_ms) > latest_ms
    impossible = future | (np.minimum(time_ms, arrived_ms) < 0)
    if not impossible.any():
        return events, []
    refusals = [
        Refusal(position, "future", "dated more than a day in the future")
        if is_future
        else Refusal(position, "invalid", "dated before 1970")
        for position, is_future in zip(events.records["position"][impossible].tolist(), future[impossible], strict=True)
    ]
    return events[~impossible], refusals


def _parse(topic: Topic, values: Sequence[Any]) -> tuple[list[Event], dict[int, tuple[str, str]]]:
    parse = _DECODERS[topic]
    with suppress(TypeError, *_UNREADABLE):  # nearly every batch is sound, and this way is quicker
        if max(map(len, values), default=0) <= MAX_RECORD_BYTES:
            return list(map(parse, values)), {}
    decoded: list[Event] = []
    unreadable: dict[int, tuple[str, str]] = {}
    for index, value in enumerate(values):
        if value is None:
            unreadable[index] = ("tombstone", "the record has no value")
        elif len(value) > MAX_RECORD_BYTES:
            unreadable[index] = ("too_large", f"{len(value)} bytes, and the limit is {MAX_RECORD_BYTES}")
        else:
            try:
                decoded.append(parse(value))
            except _UNREADABLE as error:
                reason = "invalid" if isinstance(error, msgspec.ValidationError) else "malformed"
                unreadable[index] = (reason, str(error)[:500])
    return decoded, unreadable


def to_events(topic: Topic, decoded: Sequence[Any], positions: NDArray[np.int64]) -> Events:
    """Lay out events of one topic as columns."""
    records = np.zeros(len(decoded), RECORD)
    subscriber_ids = [event.subscriber_id for event in decoded]
    records["topic"] = TOPICS.index(topic)
    records["position"] = positions
    records["subscriber"] = subscriber_keys(subscriber_ids)
    records["id"] = event_keys(topic, [event.event_id for event in decoded], records["subscriber"])
    records["time_ms"] = records["arrived_ms"] = _milliseconds([event.time for event in decoded])
    if any(map(attrgetter("received_at"), decoded)):
        records["arrived_ms"] = _milliseconds([event.received_at or event.time for event in decoded])

    if topic == "cdr":
        _fill_usage(records, decoded)
        details = np.empty(len(decoded), object)
        for index in np.flatnonzero(records["outcome"] == DROPPED).tolist():
            details[index] = decoded[index].cell_id
        return Events(records, objects(subscriber_ids), details)
    if topic == "accounts":
        records["kind"] = _codes([_KINDS[event.kind] for event in decoded])
        records["money"] = _scaled([event.amount or 0.0 for event in decoded], MICROS)
        records["consent"] = _codes([_CONSENT[event.do_not_contact] for event in decoded])
    else:
        records["kind"] = Kind.TICKET
    return Events(records, objects(subscriber_ids), objects(decoded))


def _fill_usage(records: Records, calls: Sequence[CallRecord]) -> None:
    coded = [_CODED_WORDS[c.service, c.direction, c.outcome, c.call_type, c.drops_unknown, c.partial] for c in calls]
    codes = np.frombuffer(b"".join(coded), np.uint8)
    for column, name in enumerate(_CODED_FIELDS):
        records[name] = codes[column :: len(_CODED_FIELDS)]
    records["duration_ms"] = _scaled([call.duration_s or 0.0 for call in calls], 1000)
    records["money"] = _scaled([call.fee or 0.0 for call in calls], MICROS)
    records["bytes"] = np.fromiter([call.bytes or 0 for call in calls], np.int64, len(calls))


def _codes(codes: Sequence[int]) -> NDArray[np.uint8]:
    return np.frombuffer(bytes(codes), np.uint8)


def _scaled(values: Iterable[float], units: int) -> NDArray[np.float64]:
    return np.rint(np.fromiter(values, np.float64) * units)


def _milliseconds(times: Iterable[datetime]) -> NDArray[np.int64]:
    # Cut, not rounded: 23:59:59.9996 belongs to the day that is ending.
    # Subtracting is five times quicker than `datetime.timestamp`.
    return pa.array(list(map(_since_1970, times)), pa.duration("us")).to_numpy().view(np.int64) // 1000
