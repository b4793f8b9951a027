"""The state of each cell over time, from which the flags that a ticket lacks are looked up."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.complaint_columns import UNKNOWN_TIME, flag_columns, generation, text_column, time_column
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import read_table
from churnwatch.features.schema import TICKET_FLAGS
from churnwatch.features.settings import Settings

log = logging.getLogger(__name__)

HANDSET = "handset"  # the profile attribute, or a table's column, that names the handset's newest generation
STATES = (*TICKET_FLAGS[:-1], "technology")  # the last gives the last flag, handset_mismatch
_FOREVER = 1 << 42  # milliseconds, in the year 2109; a cell's number goes in the bits above


class CellStatus:
    """A row holds from `time` up to `until`. For each state, the row that began last and gives a value wins."""

    def __init__(self, frame: pd.DataFrame, timezone: str | None = None) -> None:
        if "cell_id" not in frame or not any(state in frame for state in STATES):
            raise ChurnwatchError(
                f"It needs the column `cell_id` and at least one of {', '.join(STATES)}. "
                f"It has {', '.join(map(str, frame.columns)) or 'no columns'}."
            )
        names = np.array([name.strip() for name in text_column(frame, "cell_id")], object)
        _refuse(names == "", "has no `cell_id`")
        cells, distinct = pd.factorize(names)
        self._cells = {name: number for number, name in enumerate(distinct)}
        begins, ends = (time_column(frame, name, timezone) for name in ("time", "until"))
        ends = np.where(ends == UNKNOWN_TIME, _FOREVER, ends)
        _refuse(ends < begins, "has an `until` before its `time`")
        technologies = [name.strip() for name in text_column(frame, "technology")]
        generations = np.array(list(map(generation, technologies)), np.float32)
        _refuse(np.isnan(generations) & np.array(list(map(bool, technologies)), bool), "has a `technology` not like 4g")
        states = np.column_stack([flag_columns(frame, STATES[:-1]), generations])
        self._timelines = [_Timeline(len(distinct), cells, begins, ends, values) for values in states.T]

    @classmethod
    def read(cls, path: str | Path, timezone: str | None = None) -> Self:
        try:
            columns = ("cell_id", "time", "until", *STATES)
            return cls(read_table(path, Settings(timezone=timezone), text=columns), timezone)
        except (ChurnwatchError, OSError) as error:
            raise ChurnwatchError(f"Can't use the cell-status table {path}. {error}") from None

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
        generations_behind = found[:, -1] - np.array([generation(str(handset)) for handset in handsets])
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


def _refuse(wrong: NDArray[np.bool_], fault: str) -> None:
    if wrong.any():
        raise ChurnwatchError(f"Row {wrong.argmax() + 1} {fault}.")
