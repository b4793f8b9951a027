"""The state of each cell over time, from which the flags that a ticket lacks are looked up."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features import complaint_columns as columns
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import read_table
from churnwatch.features.files.cells import NO_VALUE
from churnwatch.features.schema import TICKET_FLAGS
from churnwatch.features.settings import Settings

log = logging.getLogger(__name__)

HANDSET = "handset"  # the profile attribute, or a table's column, that names the handset's newest generation
STATES = (*TICKET_FLAGS[:-1], "technology")  # the last gives the last flag, handset_mismatch
_COLUMNS = columns.spellings("cell_id", "time", "until", *STATES)
_DATE = r"\d{1,4}[-/.年]\w{1,3}[-/.月]\d{1,4}(日|[ T]|$)"
_FOREVER = 1 << 42  # milliseconds, in the year 2109; a cell's number goes in the bits above


class CellStatus:
    """A row holds from `time` up to `until`. For each state, the row that began last and gives a value wins."""

    def __init__(self, frame: pd.DataFrame, timezone: str | None = None) -> None:
        _check_columns(frame)
        codes, names = columns.coded_column(frame, "cell_id")
        self._cells = {name: number for number, name in enumerate(names) if name}
        cells = np.array([self._cells.get(name, -1) for name in names])[codes]
        _refuse(cells < 0, "has no `cell_id`")
        begins, ends = (columns.time_column(frame, name, Settings(timezone=timezone)) for name in ("time", "until"))
        ends = np.where(ends == columns.UNKNOWN_TIME, _FOREVER, ends.clip(max=_FOREVER))
        _refuse(ends < begins, "has an `until` before its `time`")
        codes, technologies = columns.coded_column(frame, "technology")
        generations = np.array(list(map(columns.generation, technologies)), np.float32)
        unreadable = np.isnan(generations) & ~np.isin(np.strings.lower(technologies), ["", *NO_VALUE])
        _refuse(unreadable[codes], "has a `technology` that names no generation, as 4g and LTE do")
        states = np.column_stack([columns.flag_columns(frame, STATES[:-1]), generations[codes]])
        self._timelines = [_Timeline(len(names), cells, begins, ends, values) for values in states.T]

    @classmethod
    def read(cls, path: str | Path, timezone: str | None = None) -> Self:
        try:
            return cls(read_table(path, Settings(timezone=timezone), text=_COLUMNS), timezone)
        except (ChurnwatchError, OSError) as error:
            # A header alone is how an export says that no cell has anything to report. No bytes at all is a failure.
            if str(error).endswith("holds no rows.") and Path(path).stat().st_size:
                return cls(pd.DataFrame(columns=["cell_id", *STATES]))
            remedy = " File flags don't apply to this table: save it as UTF-8, with times such as 2025-03-14T09:00Z."
            needs_flag = " --" in str(error) and "--timezone" not in str(error)
            raise ChurnwatchError(f"Can't use the cell-status table {path}. {error}{remedy * needs_flag}") from None

    def fill(
        self,
        flags: NDArray[np.float32],
        cell_ids: Sequence[str | None],
        time_ms: NDArray[np.int64],
        handsets: Sequence[Any],
    ) -> NDArray[np.float32]:
        """`flags` with the unknown ones looked up. What a ticket says itself stands."""
        cells = np.array([self._cells.get((name or "").strip(), -1) for name in cell_ids], np.int64)
        rows = np.flatnonzero((cells >= 0) & np.isnan(flags).any(axis=1))
        if not len(rows):
            return flags
        found = np.full_like(flags, np.nan)
        found[rows] = np.column_stack([timeline.at(cells[rows], time_ms[rows]) for timeline in self._timelines])
        generations_behind = found[:, -1] - np.array([columns.generation(str(handset)) for handset in handsets])
        found[:, -1] = generations_behind.clip(0, 1)
        return np.where(np.isnan(flags), found, flags)


class WatchedCellStatus:
    """Reads the table again when its file changes, and keeps the last good one while the file is broken or gone."""

    def __init__(self, path: str | Path, timezone: str | None = None) -> None:
        self._path, self._timezone = Path(path), timezone
        self._seen = self._signature()
        self._table = CellStatus.read(path, timezone)

    def current(self) -> CellStatus:
        if (signature := self._signature()) != self._seen:
            self._seen = signature
            try:
                table = CellStatus.read(self._path, self._timezone)
            except ChurnwatchError as error:
                log.warning("%s The table read before stays in use.", error)
            else:
                if self._signature() == signature:  # or else it is still being written
                    self._table = table
                    log.info("Read the cell-status table %s again.", self._path)
        return self._table

    def _signature(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _Timeline:
    """One state of all cells, sorted by cell and by beginning."""

    def __init__(
        self,
        cell_count: int,
        cells: NDArray[np.intp],
        begins: NDArray[np.int64],
        ends: NDArray[np.int64],
        values: NDArray[np.float32],
    ) -> None:
        given = ~np.isnan(values)
        # Each cell starts with an endless unknown row, so that no search runs into another cell.
        keys = np.append(_key(np.arange(cell_count), 0), _key(cells[given], begins[given]))
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._ends = np.append(np.full(cell_count, _FOREVER), ends[given])[order]
        self._values = np.append(np.full(cell_count, np.nan), values[given])[order]
        # For a row that ends, the nearest earlier row that ends later: where to look once it has expired.
        self._beneath = np.arange(len(keys)) - 1
        rows = np.flatnonzero(self._ends < _FOREVER)
        while len(rows := rows[self._ends[self._beneath[rows]] <= self._ends[rows]]):
            self._beneath[rows] = self._beneath[self._beneath[rows]]

    def at(self, cells: NDArray[np.int64], time_ms: NDArray[np.int64]) -> NDArray[np.float64]:
        time_ms = time_ms.clip(0, _FOREVER - 1)
        rows = np.searchsorted(self._keys, _key(cells, time_ms), side="right") - 1
        while (expired := self._ends[rows] <= time_ms).any():
            rows[expired] = self._beneath[rows[expired]]
        return self._values[rows]


def _key(cells: NDArray[Any], time_ms: Any) -> NDArray[np.int64]:
    return cells * _FOREVER + np.clip(time_ms, 0, _FOREVER - 1)


def _check_columns(frame: pd.DataFrame) -> None:
    found = {name: columns.find_column(frame, name) for name in ("cell_id", "time", "until", *STATES)}
    if not found["cell_id"] or not any(map(found.get, STATES)):
        raise ChurnwatchError(
            f"It needs `cell_id` and at least one of {', '.join(STATES)}. Its columns: {columns.column_names(frame)}."
        )
    # Dates under another name may be the missing start or end, and ignoring them would make a fault last for ever.
    if missing := [name for name in ("time", "until") if not found[name]]:
        for name in frame.columns.difference([name for name in found.values() if name]):
            if frame[name].dropna()[:20].astype(str).str.match(_DATE).any():
                raise ChurnwatchError(f"`{name}` holds dates. Rename it `{'` or `'.join(missing)}`, or remove it.")


def _refuse(wrong: NDArray[np.bool_], fault: str) -> None:
    if wrong.any():
        raise ChurnwatchError(f"Row {wrong.argmax() + 1} {fault}.")
