"""CSV and its relatives. Arrow reads a regular block; `csv` reads any other, so that a bad row costs only itself."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from churnwatch.features.files.chunk import BadRow, Chunk, as_text, mask, matches, plain
from churnwatch.features.files.layout import SPACES, Layout, find_layout
from churnwatch.features.files.settings import FileSettings
from churnwatch.features.files.text import blocks

_HEAD_LINES = 500
_BETWEEN_QUOTED_CELLS = re.compile(r'", ?"')


def read_delimited(
    path: Path, settings: FileSettings, known: Collection[str], open_ended: bool = False, raw_quotes: bool = False
) -> Iterator[Chunk]:
    """`open_ended` rows may have more cells than names; with `raw_quotes`, a quote inside a cell is not doubled."""
    text = blocks(path, settings.encoding)
    _, first = next(text, (1, b""))
    if not first.strip():
        return
    head = [line.decode() for line in first.split(b"\n", _HEAD_LINES)[:-1]]
    layout = find_layout(head, settings.separator, settings.header, known)
    body = first.split(b"\n", layout.skipped_lines)[-1]
    reader = _BlockReader(layout, open_ended, raw_quotes)
    for line, block in chain([(layout.skipped_lines + 1, body)], text):
        yield without_filler(reader.read(line, block))
    if reader.unfinished:
        yield without_filler(reader.read(0, b"", last=True))


def without_filler(chunk: Chunk) -> Chunk:
    """Drop empty rows, and the header where it comes again, as it does when files are joined."""
    if not len(chunk) or not chunk.table.num_columns:
        return chunk
    empty, header = np.ones(len(chunk), bool), np.ones(len(chunk), bool)
    for name, column in zip(chunk.table.column_names, chunk.table.columns, strict=True):
        text = as_text(plain(column))
        empty &= mask(text.is_null())
        header &= matches(text, f"(?i)^{re.escape(name)}$") if header.any() else False
        if not (empty | header).any():
            return chunk
    kept = ~(empty | header) if chunk.table.num_columns > 1 else ~empty
    return Chunk(chunk.table.filter(kept), chunk.lines[kept], chunk.unreadable, chunk.separator)


class _BlockReader:
    def __init__(self, layout: Layout, open_ended: bool, raw_quotes: bool) -> None:
        self.separator, self.names, _ = layout
        self.open_ended, self.raw_quotes = open_ended, raw_quotes
        self.unfinished: tuple[int, bytes] | None = None  # a quoted cell that runs into the next block

    def read(self, line: int, block: bytes, last: bool = False) -> Chunk:
        if self.unfinished:
            line, block, self.unfinished = self.unfinished[0], self.unfinished[1] + block, None
        table = self._regular(block)
        if table is not None:
            return Chunk(table, np.arange(line, line + len(table)), separator=self.separator)
        lines = [text + "\n" for text in block.decode().split("\n")[:-1]]
        rows, starts, bad = [], [], []
        for at, cells in self._rows(lines, line, last):
            if self._fits(cells):
                rows.append(cells)
                starts.append(line + at)
            elif any(cell.strip() for cell in cells) or '"' in lines[at]:
                shape = f"{len(cells)} cells, where {len(self.names)} are expected"
                bad.append(BadRow(line + at, shape if cells else "a quote is never closed", lines[at][:-1]))
        columns = list(zip(*rows, strict=False)) or [()] * len(self.names)
        arrays = {name: pa.array(cells, pa.string()) for name, cells in zip(self.names, columns, strict=False)}
        return Chunk(pa.table(arrays), np.array(starts, np.int64), bad, self.separator)

    def _regular(self, block: bytes) -> pa.Table | None:
        """The block as a table, if each of its lines is one full row."""
        last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
        spaced_quotes = b'"' in block and f'{self.separator} "'.encode() in block
        if self.separator == SPACES or self.raw_quotes or spaced_quotes or last_line.count(b'"') % 2:
            return None
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(column_names=self.names, use_threads=False, block_size=len(block) + 1),
                arrow_csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        return table if len(table) == block.count(b"\n") else None

    def _fits(self, cells: list[str]) -> bool:
        extra = len(cells) - len(self.names)
        return extra == 0 or (extra > 0 and (self.open_ended or not "".join(cells[-extra:]).strip()))

    def _rows(self, lines: list[str], first_line: int, last: bool) -> Iterator[tuple[int, list[str]]]:
        if self.separator == SPACES:
            yield from enumerate(map(str.split, lines))
            return
        at = 0
        while at < len(lines):
            start, rest = at, map(lines.__getitem__, range(at, len(lines)))
            reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    end = start + reader.line_num
                    if (end > at + 1 and (self.raw_quotes or not self._fits(cells))) or (
                        self.raw_quotes and lines[at].startswith('"')
                    ):
                        break
                    yield at, cells
                    at = end
                else:
                    return
            except csv.Error as error:
                if "end of data" in str(error) and not last and not self.raw_quotes:
                    self.unfinished = first_line + at, "".join(lines[at:]).encode()
                    return
            # A stray quote must not swallow the rows below it.
            yield at, self._alone(lines[at].strip())
            at += 1

    def _alone(self, line: str) -> list[str]:
        if self.raw_quotes and line.endswith('"'):
            return _BETWEEN_QUOTED_CELLS.split(line[1:-1])
        if line.count('"') % 2 or len(line) > csv.field_size_limit():
            return []
        return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
