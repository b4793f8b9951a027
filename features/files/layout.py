"""Where the table is in a sheet or a text file: its separator, and the row that names its columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from churnwatch.features.files.chunk import key

HEAD_ROWS = 60
SEPARATORS = ",;\t|"
SPACES = " "  # any run of them
_NO_SEPARATOR = "\x1f"  # in a list of sentences, a comma is only a comma
_DATA = re.compile(r"[-+]?[\d.,:/ TZ+-]+$")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    skipped_lines: int  # titles and the header


def find_layout(lines: Sequence[str], separator: str | None, given: Sequence[str], known: Collection[str]) -> Layout:
    """`given` are the names for a file without a header, and `known` the keys of names that a header may have."""
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE):
        separator, lines = separator or declared[1], ["", *lines[1:]]
    separator = {"tab": "\t", "\\t": "\t", "space": SPACES}.get(separator or "", separator)
    best: tuple[tuple[int, ...], Layout] | None = None
    for candidate in separator or SEPARATORS + SPACES:
        rows, ends = _split(lines, candidate)
        at = header_row(rows, known) if not given else -1
        names = list(given) or (rows[at] if rows else [])
        width = len(names)
        agreeing = sum(len(row) == width or (len(row) > width and not any(row[width:])) for row in rows[max(at, 0) :])
        recognised = sum(key(name) in known for name in names)
        if candidate == SPACES and not separator and not given and recognised < 2:
            continue
        fits = width > 1 and agreeing > sum(map(any, rows[max(at, 0) :])) / 2
        layout = Layout(candidate, column_names(names), ends[at] if rows and not given else 0)
        score = (recognised, fits, agreeing if fits or given else -layout.skipped_lines, width)
        if best is None or score > best[0]:
            best = score, layout
    assert best
    return best[1] if len(best[1].names) > 1 else best[1]._replace(separator=_NO_SEPARATOR)


def header_row(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The first row with the most known names, or else the first that is about as full as the table's rows."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    recognised = [len({key(cell) for cell in cells} & set(known)) for cells in filled]
    if max(recognised, default=0) >= 2:
        return recognised.index(max(recognised))
    widths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    fullest = max((len(cells) for row, cells in zip(rows, filled, strict=True) if len(row) == width), default=0)
    naming = [not any(_DATA.match(cell) or cell.endswith(":") for cell in cells) for cells in filled]
    named = [index for index, count in enumerate(recognised) if count and naming[index]]
    fullest_named = max(named, key=lambda index: len(filled[index]), default=None)  # a title may be a known name too
    for index, (cells, is_names) in enumerate(zip(filled, naming, strict=True)):
        if cells and (len(cells) >= fullest or index == fullest_named or (is_names and len(cells) > 0.7 * fullest)):
            return index
        if fullest > 1 and is_names and len(cells) == fullest - 1 and not rows[index][0].strip():
            return index  # pandas leaves the index unnamed
    return 0


def column_names(cells: Sequence[str]) -> list[str]:
    """Names made unique. Empty cells at the end name nothing."""
    names = [" ".join(cell.split()) for cell in cells]
    while names and not names[-1]:
        names.pop()
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        if not name or seen[name] > 1:
            names[index] = f"{name or 'unnamed'} ({index + 1})"
    return names


def _split(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    if separator == SPACES:
        return [line.split() for line in lines[:HEAD_ROWS]], list(range(1, HEAD_ROWS + 1))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    ends = []
    try:
        while len(rows) < HEAD_ROWS and (row := next(reader, None)) is not None:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # an open quote; the rows before it are enough
        pass
    return rows, ends
