"""The six network-state flags of tickets, from events or from a table: 1, 0, or NaN where unknown."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.cell_status import HANDSET, CellStatus
from churnwatch.features.complaint_columns import find_column, flag_columns, spellings, text_column, time_column
from churnwatch.features.schema import TICKET_FLAGS, Ticket
from churnwatch.features.settings import Settings

TABLE_COLUMNS = spellings(*TICKET_FLAGS, "cell_id", "time", HANDSET)
_flags_of = attrgetter(*TICKET_FLAGS)


def ticket_flags(
    tickets: Sequence[Ticket], profiles: Sequence[Mapping[str, Any] | None] | None, status: CellStatus | None
) -> NDArray[np.float32]:
    flags = np.array(list(map(_flags_of, tickets)), np.float32).reshape(-1, len(TICKET_FLAGS))
    if status is None:
        return flags
    time_ms = np.array([round(ticket.time.timestamp() * 1e6) // 1000 for ticket in tickets], np.int64)
    handsets = [(profile or {}).get(HANDSET) for profile in profiles or [None] * len(tickets)]
    return status.fill(flags, [ticket.cell_id for ticket in tickets], time_ms, handsets)


def table_flags(frame: pd.DataFrame, status: CellStatus | None, settings: Settings) -> NDArray[np.float32]:
    flags = flag_columns(frame, TICKET_FLAGS)
    if status is None or not find_column(frame, "cell_id"):
        return flags
    time_ms = time_column(frame, "time", settings)
    return status.fill(flags, text_column(frame, "cell_id"), time_ms, text_column(frame, HANDSET))
