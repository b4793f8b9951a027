"""JSON records to columns. A bad record costs only itself."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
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
from churnwatch.features.schema import MAX_RECORD_BYTES, SCHEMAS, TOPICS, Event, Topic

_DECODERS = {topic: msgspec.json.Decoder(schema).decode for topic, schema in SCHEMAS.items()}
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_KINDS = {None: 0} | {kind.name.lower(): int(kind) for kind in Kind}
_OUTCOMES = {None: 0} | {name: code for code, name in enumerate(OUTCOMES)}
_CALL_TYPES = {None: 0} | {name: code for code, name in enumerate(CALL_TYPES)}
_INCOMING = {None: 0, "out": 0, "in": 1}
_CONSENT = {None: CONSENT_UNCHANGED, True: OPT_OUT, False: OPT_IN}


class Refusal(NamedTuple):
    position: int
    reason: str  # one of a few fixed words, for counting
    detail: str


def decode(
    topic: Topic, values: Sequence[Any], positions: NDArray[np.int64], now_ms: int | None = None
) -> tuple[Events, list[Refusal]]:
    """Decode each value (bytes, or None for a tombstone) as an event of `topic`."""
    decoded, unreadable = _parse(topic, values)
    refusals = [Refusal(int(positions[index]), *why) for index, why in unreadable.items()]
    events = to_events(topic, decoded, np.delete(positions, list(unreadable)) if unreadable else positions)
    events, impossible = refuse_impossible_times(events, now_ms)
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


def to_events(topic: Topic, decoded: Sequence[Event], positions: NDArray[np.int64]) -> Events:
    """Lay out events of one topic as columns."""

    def field(name: str) -> Iterator[Any]:
        return map(attrgetter(name), decoded)

    records = np.zeros(len(decoded), RECORD)
    subscriber_ids = list(field("subscriber_id"))
    records["topic"] = TOPICS.index(topic)
    records["position"] = positions
    records["subscriber"] = subscriber_keys(subscriber_ids)
    records["id"] = event_keys(topic, field("event_id"), records["subscriber"])
    records["time_ms"] = records["arrived_ms"] = _milliseconds(field("time"))
    if any(field("received_at")):
        records["arrived_ms"] = _milliseconds(event.received_at or event.time for event in decoded)

    if topic == "cdr":
        _fill_usage(records, field)
        details = np.empty(len(decoded), object)
        for index in np.flatnonzero(records["outcome"] == DROPPED).tolist():
            details[index] = decoded[index].cell_id  # type: ignore[attr-defined]
        return Events(records, objects(subscriber_ids), details)
    if topic == "accounts":
        records["kind"] = _codes(_KINDS, field("kind"))
        records["money"] = _scaled(field("amount"), MICROS)
        records["consent"] = _codes(_CONSENT, field("do_not_contact"))
    else:
        records["kind"] = Kind.TICKET
    return Events(records, objects(subscriber_ids), objects(decoded))


def _fill_usage(records: Records, field: Callable[[str], Iterator[Any]]) -> None:
    records["kind"] = _codes(_KINDS, field("service"))
    records["incoming"] = _codes(_INCOMING, field("direction"))
    records["outcome"] = _codes(_OUTCOMES, field("outcome"))
    records["call_type"] = _codes(_CALL_TYPES, field("call_type"))
    records["duration_ms"] = _scaled(field("duration_s"), 1000)
    records["money"] = _scaled(field("fee"), MICROS)
    records["bytes"] = _scaled(field("bytes"), 1)
    for flag in ("drops_unknown", "partial"):
        if any(field(flag)):
            records[flag] = np.fromiter(field(flag), bool)


def _codes(codes: dict[Any, int], values: Iterator[Any]) -> NDArray[np.uint8]:
    return np.frombuffer(bytes(map(codes.__getitem__, values)), np.uint8)


def _scaled(values: Iterator[float | None], units: int) -> NDArray[np.float64]:
    return np.rint(np.fromiter([value or 0.0 for value in values], np.float64) * units)


def _milliseconds(times: Iterator[datetime]) -> NDArray[np.int64]:
    # Cut, not rounded: 23:59:59.9996 belongs to the day that is ending.
    return np.rint(np.fromiter(map(datetime.timestamp, times), np.float64) * 1e6).astype(np.int64) // 1000
