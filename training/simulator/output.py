"""A topic's file, in order of arrival."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

Format = Literal["jsonl", "parquet"]
_ROWS_AT_ONCE = 20_000
_PARQUET_MARK = b"simulated by churnwatch"
_FIRST_EVENT = re.compile(rb'{"event_id":"[act]\d+-(activated-|profile-)?\d+","subscriber_id":"07\d{9}"')


class TopicFile:
    """Written under a hidden name until `finish`, so that nobody reads half a history."""

    def __init__(self, path: Path) -> None:
        self.events = 0
        self._path, self._unfinished = path, path.with_name(f".{path.name}.new")
        self._file = self._unfinished.open("wb")
        self._parquet: pq.ParquetWriter | None = None
        self._on_their_way: list[pa.Table] = []

    def add_day(self, table: pa.Table, end_s: int) -> None:
        """Write what has arrived before `end_s`, and hold the rest for a later day."""
        table = pa.concat_tables([*self._on_their_way, table])
        arrival = pc.coalesce(*(table[name] for name in ("received_at", "time") if name in table.column_names))
        arrival_s = arrival.cast(pa.int64()).to_numpy()
        order = np.argsort(arrival_s, kind="stable")
        arrived = int((arrival_s < end_s).sum())
        table = table.take(order)
        self._on_their_way = [table[arrived:]]
        self.events += arrived
        if self._path.suffix == ".parquet":
            self._parquet = self._parquet or pq.ParquetWriter(
                self._file, table.schema.with_metadata({_PARQUET_MARK: ""})
            )
            self._parquet.write_table(table[:arrived], row_group_size=250_000)
        else:
            for batch in table[:arrived].to_batches(_ROWS_AT_ONCE):
                self._file.write(_json_lines(batch))

    def finish(self) -> None:
        self._close()
        self._unfinished.replace(self._path)

    def discard(self) -> None:
        self._close()
        self._unfinished.unlink(missing_ok=True)

    def _close(self) -> None:
        if self._parquet:
            self._parquet.close()
        self._file.close()


def is_simulated(path: Path) -> bool:
    """Whether a file is empty, or begins with an event of the simulator's."""
    if path.suffix == ".parquet":
        try:
            return _PARQUET_MARK in (pq.read_schema(path).metadata or {})
        except pa.ArrowInvalid:
            return False
    with path.open("rb") as file:
        start = file.read(200)
    return not start or bool(_FIRST_EVENT.match(start))


@cache
def _row_type(*names: str) -> Any:
    return msgspec.defstruct("Row", [(name, object, None) for name in names], omit_defaults=True, gc=False)


def _json_lines(batch: pa.RecordBatch) -> bytes:
    rows = map(_row_type(*batch.column_names), *map(_values, batch.columns))
    return msgspec.json.Encoder().encode_lines(rows)


def _values(column: pa.Array) -> list[Any]:
    """The same as `to_pylist`, with times as text, and several times as fast."""
    if pa.types.is_dictionary(column.type):
        names = np.array([*column.dictionary.to_pylist(), None], object)
        return names[column.indices.fill_null(-1).to_numpy()].tolist()
    if pa.types.is_timestamp(column.type):
        text = column.cast(pa.timestamp("s")).cast(pa.string())
        column = pc.binary_join_element_wise(pc.binary_replace_slice(text, 10, 11, "T"), "Z", "")
    if pa.types.is_string(column.type):
        return column.to_numpy(zero_copy_only=False).tolist()
    values = np.full(len(column), None, object)
    values[column.is_valid().to_numpy(zero_copy_only=False)] = column.drop_null().to_numpy(zero_copy_only=False)
    return values.tolist()
