"""Gives each ticket a cause."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from churnwatch.features.bundle import Bundle
from churnwatch.features.cell_status import CellStatus, WatchedCellStatus
from churnwatch.features.complaint_columns import column_names, find_column, joined_text, spellings
from churnwatch.features.complaint_flags import TABLE_COLUMNS, table_flags, ticket_flags
from churnwatch.features.complaint_graph import ComplaintGraph
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import Ticket
from churnwatch.features.settings import Settings


class Verdict(msgspec.Struct, frozen=True, gc=False):
    cause: str
    confidence: float  # the calibrated probability of that cause
    needs_review: bool


class ComplaintModel:
    """`cell_status` is the path of a cell-status table, and `timezone` the zone of times written without one."""

    def __init__(self, bundle: Bundle, cell_status: str | Path | None = None, timezone: str | None = None) -> None:
        self._graph = ComplaintGraph(bundle)
        self._cell_status = WatchedCellStatus(cell_status, timezone) if cell_status else None
        self._timezone = timezone
        self.version = bundle.manifest.version
        self.causes = self._graph.serving.causes
        # What `score_table` reads; pass it to `read_table` as `text`.
        self.columns = tuple(dict.fromkeys((*self._graph.inputs.text_columns, *spellings("text"), *TABLE_COLUMNS)))

    def classify(
        self, tickets: Sequence[Ticket], profiles: Sequence[Mapping[str, Any] | None] | None = None
    ) -> list[Verdict]:
        """`profiles` holds the attributes of each ticket's subscriber."""
        if not len(tickets):
            return []
        flags = ticket_flags(tickets, profiles, self._current_status())
        causes, confidence, review = self._graph.verdicts([ticket.text for ticket in tickets], flags)
        return list(map(Verdict, [self.causes[cause] for cause in causes], confidence.tolist(), review.tolist()))

    def score_table(self, frame: pd.DataFrame, settings: Settings | None = None) -> pd.DataFrame:
        """The text is in the columns that held it in training, or else in `text`. `settings` say how to read times."""
        names = self._graph.inputs.text_columns
        if missing := [name for name in names if not find_column(frame, name)]:
            if not find_column(frame, "text"):
                raise ChurnwatchError(f"The model reads `{missing[0]}`. The table's columns: {column_names(frame)}.")
            names = ("text",)
        flags = table_flags(frame, self._current_status(), settings or Settings(timezone=self._timezone))
        causes, confidence, review = self._graph.verdicts(joined_text(frame, names), flags)
        columns = {"cause": np.array(self.causes, object)[causes], "confidence": confidence, "needs_review": review}
        return pd.DataFrame(columns, index=frame.index)

    def _current_status(self) -> CellStatus | None:
        return self._cell_status.current() if self._cell_status else None
