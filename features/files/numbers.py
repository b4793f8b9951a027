"""Numbers as people write them: with decimal commas, grouped digits, currency signs, or as h:mm:ss."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.files.cells import Cells, each_distinct, says_nothing
from churnwatch.features.files.chunk import Chunk, Mask, as_text, matches, plain

_SIGNS = "$€£¥₹₩₽%"
_GROUPS = " '’\u00a0\u202f"


def _spelling(mark: str, thousands: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}{_GROUPS}]\d{{2,3}})*[{thousands}{_GROUPS}]\d{{3}}|\d+"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def _whole_cell(pattern: str) -> str:
    return rf"^-?[{_SIGNS}]? ?(?:{pattern}) ?[{_SIGNS}]?$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_PARSERS = {mark: re.compile(pattern, re.ASCII) for mark, pattern in _SPELLINGS.items()}
_EITHER_WAY = _whole_cell(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand or about one
_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600}
_WITH_UNIT = re.compile(rf"([\d.,]+) ?({'|'.join(_SECONDS)})")


def read_numbers(cells: Cells, name: str, column: pa.Array, clock: bool = False) -> tuple[NDArray[np.float64], Mask]:
    """The values, NaN where there is none, and which cells are wrong. `clock` reads 1:02:03 and 5 min as seconds."""
    if pa.types.is_integer(column.type) or pa.types.is_float64(column.type):
        return _floats(column), np.zeros(len(column), bool)
    if pa.types.is_duration(column.type) and clock:
        return _floats(column.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6, np.zeros(len(column), bool)
    text = as_text(column)
    is_typed = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    stated = "." if is_typed else cells.settings.decimal
    mark = stated or _infer_mark(cells, name, text)
    if mark == ".":
        try:
            return _floats(text), np.zeros(len(column), bool)
        except pa.ArrowInvalid:
            pass
    marks = stated or (".," if mark == "." else ",.")
    values = _floats(each_distinct(text, lambda cell: _parse(cell, marks, clock), pa.float64()))
    return values, np.isnan(values) & ~says_nothing(text)


def looks_numeric(text: pa.Array) -> Mask:
    return matches(text, _whole_cell("|".join(_SPELLINGS.values())))


def _floats(column: pa.Array) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _infer_mark(cells: Cells, name: str, text: pa.Array) -> str:
    doubtful = matches(text, _EITHER_WAY)
    if not doubtful.any():
        return "."
    origin = cells.origin
    mark = origin.settle("decimal", name, lambda chunk: _marks(chunk.text(name)))
    mark = mark or origin.settle("decimal", "", _marks_anywhere)
    if not mark:
        # Semicolons are how spreadsheets save where the comma is the decimal mark, so a point there proves nothing.
        if cells.chunk.separator != ";":
            doubtful &= matches(text, ",")
        remedy = "Name the decimal mark with --decimal . or --decimal ,"
        cells.ask(doubtful, f"{{}} in {name} may have a decimal mark or a thousands mark. {remedy} (a comma)", text)
    return mark or "."


def _marks(text: pa.Array) -> set[str]:
    point, comma = (matches(text, _whole_cell(_SPELLINGS[mark])) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _marks_anywhere(chunk: Chunk) -> set[str]:
    texts = (as_text(plain(column)) for column in chunk.table.columns if column.type == pa.string())
    return {
        mark for text in texts if looks_numeric(text).sum() > (len(text) - text.null_count) / 2 for mark in _marks(text)
    }


def _parse(cell: str, marks: str, clock: bool) -> float | None:
    cell = re.sub(rf" ?[{_SIGNS}] ?", "", unicodedata.normalize("NFKC", cell).replace("−", "-"), count=1)
    if clock and (parts := _CLOCK.fullmatch(cell)):
        return int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3])
    if clock and (parts := _WITH_UNIT.fullmatch(cell)) and not re.fullmatch(_EITHER_WAY, parts[1]):
        amount = _parse(parts[1], marks, False)
        return amount and round(amount * _SECONDS[parts[2]], 9)
    for mark in marks:
        if _PARSERS[mark].fullmatch(cell):
            return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))
    return None
