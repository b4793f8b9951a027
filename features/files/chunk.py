"""Rows as a file has them, before they mean anything."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError

Mask = NDArray[np.bool_]
_PADDING = " \t\n\r\0\u00a0\u3000\u200b\ufeff"
_COMPUTABLE = {pa.string_view().id: pa.string(), pa.binary_view().id: pa.binary(), pa.float16().id: pa.float32()}
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class FileError(ChurnwatchError):
    """A fault that makes one whole file unreadable."""

    def __init__(self, path: Path | str, message: str, line: int | None = None) -> None:
        super().__init__(f"{path}{f', line {line}' if line else ''}: {message}")
        self.path = Path(path)


class BadRow(NamedTuple):
    line: int
    reason: str
    row: Any  # its text, or its cells by name


@dataclass
class Chunk:
    table: pa.Table
    lines: NDArray[np.int64]  # where each row begins
    unreadable: list[BadRow] = field(default_factory=list)
    separator: str | None = None
    sparse: bool = False  # as in JSON, a column that is absent here may appear further on

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.table.column_names:
            names.setdefault(key(name), []).append(name)
        return names

    def spellings(self, name: str) -> list[str]:
        """The columns that have this name, but for case, spaces and punctuation."""
        found = self._names.get(key(name), [])
        return [name] if name in found and not self.sparse else found

    def column(self, name: str) -> pa.Array | None:
        """A column by name or by a path such as `customer.id`. `a+b` joins two; `a|b` takes the first with a value."""
        if found := self.spellings(name):
            return first_present([plain(self.table[spelling]) for spelling in found])
        if "|" in name:
            return first_present([self.column(part) for part in name.split("|")])
        if "+" in name:
            parts = [self.column(part) for part in name.split("+")]
            return None if any(part is None for part in parts) else joined(parts, " ")
        root, *path = name.split(".")
        if path and (parent := self.column(root)) is not None:
            return column_of([dig(nested(value), path) for value in parent.to_pylist()])
        return None

    def text(self, name: str) -> pa.Array:
        column = self.column(name)
        return pa.nulls(len(self), pa.string()) if column is None else as_text(column)

    def rows(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        cells = zip(*(as_text(plain(column).take(indices)).to_pylist() for column in self.table.columns), strict=True)
        named = [{n: v for n, v in zip(self.table.column_names, row, strict=True) if v is not None} for row in cells]
        return named or [{} for _ in indices]


@lru_cache(maxsize=65_536)
def key(name: str) -> str:
    """`Subscriber ID`, `subscriberId` and `subscriber_id` are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\-\ufeff]+|[.:!]+$", "", folded) or folded.strip()


def plain(column: pa.ChunkedArray) -> pa.Array:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    return array.cast(_COMPUTABLE[array.type.id]) if array.type.id in _COMPUTABLE else array


def as_text(column: pa.Array) -> pa.Array:
    """Trimmed text, with null for an empty cell. A whole number has no point, and a nested value is JSON."""
    if pa.types.is_nested(column.type):
        return column_of([nested(value) for value in column.to_pylist()]).cast(pa.string())
    if pa.types.is_floating(column.type):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        digits = column.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(pc.is_nan(column), None, pc.if_else(whole, digits, column.cast(pa.string())))
    try:
        text = pc.utf8_trim(column.cast(pa.string()), _PADDING)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # bytes, such as a UUID's
        return pa.array([v.hex() if isinstance(v, bytes) else v and str(v) for v in column.to_pylist()], pa.string())
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, None, text) if empty.true_count else text


def first_present(columns: Sequence[pa.Array | None]) -> pa.Array | None:
    present = [column for column in columns if column is not None]
    if len(present) <= 1:
        return present[0] if present else None
    return pc.coalesce(*map(as_text, present))


def joined(columns: Sequence[pa.Array], separator: str) -> pa.Array:
    return as_text(pc.binary_join_element_wise(*map(as_text, columns), separator, null_handling="replace"))


def mask(condition: pa.Array) -> Mask:
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(text, pattern))


def column_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column: typed if they are all numbers, all flags or all text, and otherwise as text."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        if kinds <= {int, float} or kinds in ({str}, {bool}):
            return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):  # a huge number, or half of a surrogate pair
        pass
    return pa.array([spelled(value) for value in values], pa.string())


def spelled(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, date | time | timedelta):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return _encode(value).decode().strip('"')


def nested(value: Any) -> Any:
    """The object behind a cell: JSON text, an Arrow struct (whose nulls are absent keys) or an Arrow map."""
    if isinstance(value, str):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            return None
    if isinstance(value, dict):
        return {name: item for name, item in value.items() if item is not None}
    return dict(value) if isinstance(value, list) and all(isinstance(item, tuple) for item in value) else value


def dig(value: Any, path: Sequence[str]) -> Any:
    for step in path:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return None
    return value
