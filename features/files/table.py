"""A table of customers or tickets, whole."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.bad_rows import BadRowLog, say
from churnwatch.features.files.cells import Cells, Origin, says_nothing
from churnwatch.features.files.chunk import Chunk, FileError, as_text, joined, key, mask, matches, plain
from churnwatch.features.files.columns import translate
from churnwatch.features.files.containers import read_chunks
from churnwatch.features.files.numbers import looks_numeric, read_numbers
from churnwatch.features.files.parties import in_sample
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.settings import FileSettings, file_settings
from churnwatch.features.files.sources import list_files
from churnwatch.features.files.vocabulary import usual_names
from churnwatch.features.settings import Settings

_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|msisdn|imsi|imei)$|^(customer|subscriber|user|account)id$)|[a-z]I[Dd]$")
_CODE = r"^(0\d+|\+\d{7,}|\d{16,})$"  # digits that a number would not keep
_TOTAL = r"(?i)^((grand )?totals?|sum|合计|总计):?$"
_STRAY_SHARE = 0.1
_FEW_LEVELS = 20


def read_table(
    path: str | Path, settings: Settings, text: Collection[str] = (), numbers: Collection[str] = ()
) -> pd.DataFrame:
    """Rows in file order: numbers as floats, ids and other text as text, and empty cells as missing.

    Columns named in `text` or `numbers` are read as such, and come back under that spelling of their name.
    A cell that should be a number and isn't becomes missing and is reported, so that its row keeps its place.
    """
    options = file_settings(settings)
    log = BadRowLog(options.bad_rows)
    wanted = {key(name): name for name in (*numbers, *text)}
    known = {*wanted, *map(key, options.columns.values())}
    files = [_load(file, options, known, wanted) for file in list_files(path)]
    files = [cells for cells in files if len(cells.chunk)]
    if not files:
        raise ChurnwatchError(f"{path} holds no rows.")

    names = dict.fromkeys(name for cells in files for name in cells.chunk.table.column_names)
    frame = {}
    for name in names:
        columns = [_column(cells, name) for cells in files]
        if name in numbers or (name not in text and _is_numeric(name, columns)):
            parts = [_numbers(cells, name, column) for cells, column in zip(files, columns, strict=True)]
            frame[name] = pd.Series(np.concatenate(parts))
        else:
            frame[name] = pc.utf8_normalize(pa.chunked_array(map(as_text, columns)), "NFC").to_pandas()
    for cells in files:
        log.write(cells.origin.name, len(cells.chunk), cells.bad_rows())
    log.tally.check(options, log.path)
    log.report("kept with that cell missing")

    kept = ~np.concatenate([cells.skipped for cells in files])
    if options.sample_share < 1:
        kept &= np.concatenate([in_sample(_who(cells.chunk), options.sample_share) for cells in files])
    return pd.DataFrame(frame)[kept].reset_index(drop=True)


def _load(path: Path, options: FileSettings, known: set[str], wanted: dict[str, str]) -> Cells:
    chunks = list(read_chunks(path, options, known))
    for row in (row for chunk in chunks for row in chunk.unreadable):
        raise FileError(path, f"{row.reason}. Mend or remove the row: {str(row.row)[:80]!r}", row.line)
    chunk = _without_units(_without_total(_whole(chunks), path), path)
    columns = {name: plain(chunk.table[name]) for name in chunk.table.column_names}
    preset = PRESETS.get(options.format or "")
    for name, theirs in ((preset.columns if preset else {}) | options.columns).items():
        if (column := chunk.column(theirs)) is not None:
            columns = {n: c for n, c in columns.items() if key(n) not in (key(name), key(theirs))} | {name: column}
        elif name in options.columns and len(chunk):
            raise FileError(path, f"there is no column {theirs!r} among: {', '.join(chunk.table.column_names)}.")
    # An unnamed first column is the row number that pandas and R write, and any other is kept only if it is used.
    columns = {
        name: column
        for name, column in columns.items()
        if not name.startswith("unnamed (") or as_text(column).null_count < len(column)
    }
    if "unnamed (1)" in columns and matches(as_text(columns["unnamed (1)"]), r"^\d+$").all():
        del columns["unnamed (1)"]
    for name, value in options.set.items():
        columns[name] = chunk.text(name).fill_null(str(value))
    spelling = {name: wanted[key(name)] for name in columns if key(name) in wanted and wanted[key(name)] not in columns}
    table = pa.table({spelling.get(name, name): column for name, column in columns.items()})
    renamed = Chunk(table, chunk.lines, separator=chunk.separator)
    return Cells(renamed, Origin(path, options, lambda: [renamed]))


def _whole(chunks: list[Chunk]) -> Chunk:
    chunks = [chunk for chunk in chunks if len(chunk)]
    if len(chunks) <= 1:
        return chunks[0] if chunks else Chunk(pa.table({}), np.zeros(0, np.int64))
    try:
        table = pa.concat_tables([chunk.table for chunk in chunks], promote_options="permissive")
    except pa.ArrowException:  # JSON may have numbers in one part and text in another
        names = dict.fromkeys(name for chunk in chunks for name in chunk.table.column_names)
        table = pa.table({name: pa.chunked_array([chunk.text(name) for chunk in chunks]) for name in names})
    return Chunk(table, np.concatenate([chunk.lines for chunk in chunks]), separator=chunks[0].separator)


def _without_total(chunk: Chunk, path: Path) -> Chunk:
    labels = [as_text(plain(column)) for column in chunk.table.slice(max(len(chunk) - 1, 0)).columns]
    first = next((at for at, label in enumerate(labels) if label.null_count < len(label)), None)
    if first is None or not matches(labels[first], _TOTAL).any():
        return chunk
    if matches(as_text(plain(chunk.table.column(first))), _TOTAL).sum() > 1:
        return chunk
    say(f"{path}, line {chunk.lines[-1]}: left out the row of totals.")
    return Chunk(chunk.table.slice(0, len(chunk) - 1), chunk.lines[:-1], separator=chunk.separator)


def _without_units(chunk: Chunk, path: Path) -> Chunk:
    """A first row that has words or dashes, and no number, above every column of numbers."""
    head = [as_text(plain(column)) for column in chunk.table.slice(0, 20).columns]
    above = pa.array([text[0] for text in head if len(text) > 3 and _all_numbers(text[1:])], pa.string())
    if len(above) < 2 or looks_numeric(above).any():
        return chunk
    if (~says_nothing(above)).sum() < 2 and not all(says_nothing(text)[0] for text in head):
        return chunk
    say(f"{path}, line {chunk.lines[0]}: left out the row of units.")
    return Chunk(chunk.table.slice(1), chunk.lines[1:], separator=chunk.separator)


def _all_numbers(text: pa.Array) -> bool:
    return bool(looks_numeric(text).sum() == len(text) - text.null_count > 0)


def _column(cells: Cells, name: str) -> pa.Array:
    column = cells.chunk.column(name) if cells.chunk.spellings(name) else pa.nulls(len(cells.chunk))
    for field, translations in cells.settings.values.items():
        if key(field) == key(name):
            column = translate(cells, as_text(column), translations)
    return column


def _is_numeric(name: str, columns: list[Any]) -> bool:
    if _ID_NAME.search(name):
        return False
    if all(pa.types.is_floating(column.type) or pa.types.is_decimal(column.type) for column in columns):
        return True
    counted = pc.value_counts(pa.chunked_array(map(as_text, columns)))
    values, counts = counted.field("values"), counted.field("counts").to_numpy()
    numeric, empty = looks_numeric(pc.utf8_normalize(values, "NFKC")), says_nothing(values)
    if matches(values, _CODE).any() or not (numeric.any() or mask(values.is_null()).all()):
        return False
    # A few stray cells don't make a column text, but one such as `5+` among a few levels is a level too.
    others = ~numeric & ~empty & ~matches(values, r"(?i)^#.+[!?]$|^[-+]?inf(inity)?$")
    allowed = max(_STRAY_SHARE * counts[numeric].sum() if numeric.sum() > _FEW_LEVELS else 0, counts[numeric].sum() > 1)
    return bool(counts[others].sum() <= allowed)


def _numbers(cells: Cells, name: str, column: pa.Array) -> Any:
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    values, unreadable = read_numbers(cells, name, column)
    cells.refuse(unreadable | np.isinf(values), f"{name} is not a number: {{}}", column)
    return np.where(np.isinf(values), np.nan, values)


def _who(chunk: Chunk) -> pa.Array:
    """What a row is sampled by: its subscriber, or else all that it says."""
    ids = [name for name in usual_names("subscriber_id") if chunk.spellings(name)]
    return chunk.text(ids[0]) if ids else joined([plain(column) for column in chunk.table.columns], "\t")
