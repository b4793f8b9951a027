"""Stable ids for rows that have none."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.files.output import arrivals, with_ids


class RowIds:
    """The hash of a row, and how many identical rows of its file came before it. Tables come in order of arrival."""

    def __init__(self) -> None:
        # Identical rows arrive together, so only the latest millisecond needs remembering.
        self._latest_ms, self._seen = -1, np.zeros(0, np.uint64)

    def fill(self, table: pa.Table) -> pa.Table:
        if table["content"].null_count == len(table):
            return table
        content, arrived = table["content"].fill_null(0).to_numpy(), arrivals(table)
        seen = np.concatenate([self._seen, content + table["file"].to_numpy()])
        order = np.argsort(seen, kind="stable")
        places, in_order = np.arange(len(seen)), seen[order]
        earlier = np.empty(len(seen), np.int64)
        earlier[order] = places - np.maximum.accumulate(places * np.append(True, in_order[1:] != in_order[:-1]))
        times = np.concatenate([np.full(len(self._seen), self._latest_ms), arrived])
        self._latest_ms, self._seen = int(arrived[-1]), seen[times == arrived[-1]]
        parts = (pa.array(part).cast(pa.string()) for part in (content, earlier[-len(table) :]))
        return with_ids(table, pc.binary_join_element_wise(*parts, "-"))
