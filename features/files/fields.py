"""One column checked against one field of the schema."""

from typing import Any

import msgspec
import msgspec.inspect as types
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.files.cells import NO_VALUE, Cells, each_distinct, says_nothing
from churnwatch.features.files.chunk import as_text, key, mask, matches, nested
from churnwatch.features.files.numbers import read_numbers
from churnwatch.features.files.times import read_times
from churnwatch.features.files.vocabulary import meanings
from churnwatch.features.schema import MAX_RECORD_BYTES, AccountEvent

_check_attributes = msgspec.json.Decoder(AccountEvent.__annotations__["attributes"]).decode
_UNKNOWN = 255
_ROUNDED_BY_A_SPREADSHEET = r"^\d[.,]\d+[eE]\+\d\d$"


def words_of(kind: Any) -> tuple[str, ...]:
    """The values of a flag or a choice, which is held as an index into them."""
    return ("false", "true") if isinstance(kind, types.BoolType) else getattr(kind, "values", ())


def arrow_type(kind: Any) -> pa.DataType:
    if words_of(kind):
        return pa.uint8()
    if isinstance(kind, types.DateTimeType | types.IntType):
        return pa.int64()
    return pa.float64() if isinstance(kind, types.FloatType) else pa.string()


def read_field(cells: Cells, field: str, kind: Any, name: str, column: pa.Array, scale: float = 1) -> pa.Array:
    """`name` is the file's name for the column. Rows with a wrong value are refused."""
    if column.null_count == len(column):
        return pa.nulls(len(column), arrow_type(kind))
    if words_of(kind):
        return _choice(cells, field, words_of(kind), name, as_text(column))
    if isinstance(kind, types.DateTimeType):
        return read_times(cells, name, column)
    if isinstance(kind, types.FloatType | types.IntType):
        values, unreadable = read_numbers(cells, name, column, clock=field == "duration_s" and scale == 1)
        cells.refuse(unreadable, f"{name} is not a number: {{}}", column)
        values = np.round(values * scale, 9) if scale != 1 else values
        wrong = (values < (kind.ge or 0)) | (values > (kind.le or 0))
        cells.refuse(wrong, f"{name} is not between {kind.ge:,} and {kind.le:,}: {{}}", column)
        absent = np.isnan(values) | wrong
        if isinstance(kind, types.IntType):
            return pa.array(np.rint(np.where(absent, 0, values)).astype(np.int64), mask=absent)
        return pa.array(values, mask=absent)
    text = as_text(column)
    if field in ("event_id", "subscriber_id"):
        text = _identifier(cells, name, text)
    if (pc.max(pc.binary_length(text)).as_py() or 0) > kind.max_length:
        too_long = mask(pc.greater(pc.utf8_length(text), kind.max_length))
        cells.refuse(too_long, f"{name} is longer than {kind.max_length:,} characters: {{}}", text)
    return text


def _identifier(cells: Cells, name: str, text: pa.Array) -> pa.Array:
    if matches(text, rf"^[\[{{=]|\.0$|{_ROUNDED_BY_A_SPREADSHEET}|^true$|^false$").any():
        rounded = f"a spreadsheet has rounded {name} to {{}}; export that column as text"
        cells.refuse(matches(text, _ROUNDED_BY_A_SPREADSHEET), rounded, text)
        cells.refuse(matches(text, r'^(\[.*\]|\{(".*)?\}|true|false)$'), f"{name} is not an id: {{}}", text)
        # ="007" keeps its zeros in a spreadsheet, and pandas writes 447700900123.0 if the column has a gap.
        text = pc.replace_substring_regex(text, r'^="(.+)"$|^(\d{1,9}|\d{11,})\.0$', r"\1\2")
    if (pc.min(pc.binary_length(text)).as_py() or 0) <= max(map(len, NO_VALUE)):
        text = pc.if_else(says_nothing(text), None, text)
    return text


def _choice(cells: Cells, field: str, words: tuple[str, ...], name: str, text: pa.Array) -> pa.Array:
    known = meanings(field, words)
    codes = each_distinct(
        text, lambda cell: known.get(key(cell), None if cell.lower() in NO_VALUE else _UNKNOWN), pa.uint8()
    )
    unknown = mask(pc.equal(codes, pa.scalar(_UNKNOWN, pa.uint8())))
    remedy = f"--value {field}:THEIRS=OURS translates it"
    cells.refuse(unknown, f"{name} is not one of {', '.join(words)}: {{}}; {remedy}", text)
    return codes


def read_attributes(cells: Cells, whole: pa.Array | None, single: dict[str, tuple[str, pa.Array]]) -> pa.Array:
    """A profile's attributes as JSON, from a column of objects and from columns of one attribute each."""
    given = [None] * len(cells.chunk) if whole is None else as_text(whole).to_pylist()
    objects = {row: nested(text) for row, text in enumerate(given) if text is not None}
    for attribute, (name, column) in single.items():
        for row, value in enumerate(_attribute_values(cells, name, column)):
            if value is not None and isinstance(objects.setdefault(row, {}), dict):
                objects[row][attribute] = value
    texts: list[bytes | None] = [None] * len(given)
    wrong = np.zeros(len(given), bool)
    for row, attributes in objects.items():
        try:
            texts[row] = encoded = msgspec.json.encode(attributes)
            wrong[row] = _check_attributes(encoded) is None or len(encoded) > MAX_RECORD_BYTES // 2
        except msgspec.ValidationError:
            wrong[row] = True
    cells.refuse(wrong, "attributes is not a small JSON object of short texts, numbers and flags")
    return pa.array(texts, pa.string())


def _attribute_values(cells: Cells, name: str, column: pa.Array) -> list[Any]:
    if pa.types.is_boolean(column.type):
        return column.to_pylist()
    text = as_text(column)
    numbers, _ = read_numbers(cells, name, column)
    is_number = np.isfinite(numbers) & ~matches(text, r"^(0\d|\+)")
    flags = {"true": True, "false": False}
    return [
        (int(number) if number.is_integer() and abs(number) < 2**53 else number)
        if numeric
        else cell and flags.get(cell.lower(), cell)
        for cell, number, numeric in zip(text.to_pylist(), numbers.tolist(), is_number.tolist(), strict=True)
    ]
