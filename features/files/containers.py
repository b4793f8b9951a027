"""Any file as chunks of rows."""

from collections.abc import Collection, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from churnwatch.features.files.chunk import Chunk, FileError, column_of, key, spelled
from churnwatch.features.files.delimited import read_delimited, without_filler
from churnwatch.features.files.documents import read_json
from churnwatch.features.files.layout import HEAD_ROWS, column_names, header_row
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.settings import FileSettings
from churnwatch.features.files.text import COMPRESSIONS

_CONTAINERS = {
    **dict.fromkeys(["", ".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".cdr"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
}
_PARQUET_ROWS = 100_000


def container_by_name(path: Path) -> str | None:
    """csv, jsonl, parquet or xlsx. Compression and the number or date of a rotated file don't count."""
    suffixes = [s for s in map(str.lower, path.suffixes) if s not in COMPRESSIONS and s[1:2].isalpha()]
    return _CONTAINERS.get(suffixes[-1].partition("-")[0] if suffixes else "")


def read_chunks(path: Path, settings: FileSettings, known: Collection[str] = ()) -> Iterator[Chunk]:
    """`known` holds the keys of column names, which help to tell the header from titles."""
    preset = PRESETS.get(settings.format or "")
    if preset and preset.flatten:
        return read_json(path, settings.encoding, preset.flatten)
    if preset:
        settings = msgspec.structs.replace(settings, header=settings.header or list(preset.header))
        known = {*known, *map(key, preset.needs)}
    container = (None if preset else settings.format) or container_by_name(path)
    if container == "jsonl":
        return read_json(path, settings.encoding)
    if container == "parquet":
        return _read_parquet(path)
    if container == "xlsx":
        return _read_workbook(path, settings, known)
    if path.suffix.lower() in (".zip", ".7z", ".rar", ".tar", ".tgz", ".xz"):
        raise FileError(path, "unpack the archive first. Only gzip, bzip2 and zstd files are read as they are.")
    return read_delimited(path, settings, known, bool(preset and preset.header), bool(preset and preset.raw_quotes))


def _read_parquet(path: Path) -> Iterator[Chunk]:
    import pyarrow.parquet as parquet

    row = 1
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            for batch in file.iter_batches(_PARQUET_ROWS, use_threads=False):
                yield Chunk(pa.table(batch).select(names), np.arange(row, row + len(batch)))
                row += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise FileError(path, f"this can't be read as Parquet ({error}).") from None


def _read_workbook(path: Path, settings: FileSettings, known: Collection[str]) -> Iterator[Chunk]:
    rows = _sheet(path, settings.sheet, known)
    if not rows:
        return
    head = [[spelled(cell) or "" for cell in row] for row in rows[:HEAD_ROWS]]
    start = 0 if settings.header else header_row(head, known) + 1
    names = column_names(settings.header or head[start - 1])
    cells = list(zip(*rows[start:], strict=True)) or [()] * len(names)
    columns = {name: _sheet_column(values) for name, values in zip(names, cells, strict=False)}
    yield without_filler(Chunk(pa.table(columns), np.arange(start + 1, len(rows) + 1)))


def _sheet(path: Path, name: str | None, known: Collection[str]) -> list[list[Any]]:
    """The named sheet, or the only visible one that has cells, or the only one with the most known names."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            titles = [sheet.name for sheet in book.sheets_metadata if name or sheet.visible == SheetVisibleEnum.Visible]
            wanted = [title for title in titles if not name or key(title) == key(name)]
            sheets = {
                title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
                for title in wanted
            }
    except (CalamineError, OSError) as error:
        raise FileError(path, f"this can't be read as a workbook ({error}).") from None
    scores = {
        title: (len({key(str(cell)) for row in rows[:HEAD_ROWS] for cell in row} & set(known)), len(rows[0]) > 1)
        for title, rows in sheets.items()
        if rows
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 or not wanted:
        raise FileError(path, f"choose a sheet with --sheet: {', '.join(titles)}.")
    return sheets[best[0]] if best else []


def _sheet_column(values: tuple[Any, ...]) -> pa.Array:
    if any(isinstance(value, datetime) for value in values):  # a time at midnight comes back as a date
        values = tuple(f"{value} 00:00:00" if type(value) is date else value for value in values)
    return column_of([None if value == "" else value for value in values])
