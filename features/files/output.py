"""Mapped tables as `Events` for the fold, and as the JSON that the worker turns into the same `Events`."""

from typing import Any

import msgspec
import msgspec.inspect as types
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from churnwatch.features.decode import to_events
from churnwatch.features.events import (
    CALL_TYPES,
    DROPPED,
    MICROS,
    OUTCOMES,
    RECORD,
    Events,
    Kind,
    event_keys,
    subscriber_keys,
)
from churnwatch.features.files.cells import each_distinct
from churnwatch.features.files.chunk import matches, plain
from churnwatch.features.files.fields import words_of
from churnwatch.features.files.vocabulary import FIELDS
from churnwatch.features.schema import SCHEMAS, TOPICS, Topic

_CHOICES: dict[str, tuple[str, dict[str, int]]] = {
    "service": ("kind", {kind.name.lower(): kind for kind in Kind}),
    "direction": ("incoming", {"out": 0, "in": 1}),
    "outcome": ("outcome", {word: code for code, word in enumerate(OUTCOMES)}),
    "call_type": ("call_type", {word: code for code, word in enumerate(CALL_TYPES)}),
    "drops_unknown": ("drops_unknown", {"false": 0, "true": 1}),
    "partial": ("partial", {"false": 0, "true": 1}),
}
_AMOUNTS = {"duration_s": ("duration_ms", 1000), "fee": ("money", MICROS), "bytes": ("bytes", 1)}


def arrivals(table: pa.Table) -> NDArray[np.int64]:
    return pc.coalesce(table["received_at"], table["time"]).to_numpy()


def content_hashes(table: pa.Table, names: list[str]) -> NDArray[np.uint64]:
    """A hash of what each row says, however the file spelled it."""
    # Named, so that a field added to the schema leaves the ids of old files as they were.
    cells = [_join(f"{name}=", table[name].cast(pa.string()), "\0") for name in names if _has_values(table, name)]
    rows = pc.binary_join_element_wise(*cells, "", null_handling="replace").cast(pa.binary())
    return np.fromiter(map(xxh3_64_intdigest, rows.to_numpy()), np.uint64, len(table))


def with_ids(table: pa.Table, ids: pa.Array) -> pa.Table:
    """Give `ids` to the rows that have none."""
    filled = pc.coalesce(table["event_id"], ids.cast(pa.string()))
    return table.set_column(table.column_names.index("event_id"), "event_id", filled)


def as_events(topic: Topic, table: pa.Table) -> Events:
    lines = table["line"].to_numpy()
    if topic != "cdr":  # these keep their whole record as a detail
        decode = msgspec.json.Decoder(SCHEMAS[topic]).decode
        return to_events(topic, list(map(decode, as_json(topic, table))), lines)
    records = np.zeros(len(table), RECORD)
    subscribers = pc.dictionary_encode(plain(table["subscriber_id"]))
    distinct, which = subscribers.dictionary.to_numpy(zero_copy_only=False), subscribers.indices.to_numpy()
    records["topic"], records["position"] = TOPICS.index(topic), lines
    records["subscriber"] = keys = subscriber_keys(distinct)[which]
    records["id"] = event_keys(topic, table["event_id"].to_numpy(), keys)
    records["time_ms"], records["arrived_ms"] = table["time"].to_numpy(), arrivals(table)
    for field, (column, codes) in _CHOICES.items():
        if _has_values(table, field):
            ours = np.array([*(codes[word] for word in words_of(FIELDS[topic][field])), 0], np.uint8)
            records[column] = ours[table[field].fill_null(len(ours) - 1).to_numpy()]
    for field, (column, units) in _AMOUNTS.items():
        if _has_values(table, field):
            records[column] = np.rint(table[field].fill_null(0).to_numpy() * units)
    details = np.empty(len(table), object)
    dropped = np.flatnonzero(records["outcome"] == DROPPED)
    details[dropped] = table["cell_id"].take(dropped).to_numpy()
    return Events(records, distinct[which], details)


def as_json(topic: Topic, table: pa.Table) -> NDArray[np.object_]:
    """Each row as the bytes of one JSON object."""
    members = [
        _join(f'{"{" if field == "event_id" else ","}"{field}":', *_json_values(kind, plain(table[field])))
        for field, kind in FIELDS[topic].items()
        if _has_values(table, field)
    ]
    if not members:
        return np.empty(0, object)
    rows = pc.binary_join_element_wise(*members, "}", "", null_handling="replace")
    return rows.cast(pa.binary()).to_numpy(zero_copy_only=False)


def _json_values(kind: Any, column: pa.Array) -> list[Any]:
    if words := words_of(kind):
        return [pa.array(words if isinstance(kind, types.BoolType) else [f'"{word}"' for word in words]).take(column)]
    if isinstance(kind, types.DateTimeType):
        text = column.cast(pa.timestamp("ms")).cast(pa.string())
        return ['"', pc.binary_replace_slice(text, 10, 11, "T"), 'Z"']
    if not isinstance(kind, types.StrType):
        return [column.cast(pa.string())]
    if matches(column, r'["\\\x00-\x1f]').any():
        return [each_distinct(column, msgspec.json.encode, pa.string())]
    return ['"', column, '"']


def _join(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _has_values(table: pa.Table, name: str) -> bool:
    return bool(table[name].null_count < len(table))
