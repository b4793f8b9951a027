"""Scores a file with a bundle of any task."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from churnwatch.features.bundle import MODEL, Bundle, ChurnGraph
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import read_table
from churnwatch.features.settings import Settings
from churnwatch.features.table_encoding import Column, TableInputs

ROWS_AT_ONCE = 10_000


class TableModel:
    """A churn model that was trained on a table."""

    def __init__(self, bundle: Bundle) -> None:
        self.inputs = msgspec.convert(bundle.manifest.inputs, TableInputs)
        self._graph = ChurnGraph(bundle.files[MODEL])

    def score_table(self, frame: pd.DataFrame) -> np.ndarray:
        """A churn probability for each row. Columns that the model does not use are ignored."""
        encoding = self.inputs.encoding
        if absent := [column.name for column in encoding.columns if column.name not in frame]:
            more = f" and {len(absent) - 8} more" if len(absent) > 8 else ""
            raise ChurnwatchError(
                f"The table lacks columns that the model was trained on: {', '.join(map(repr, absent[:8]))}{more}. "
                "Add them, blank where the value is unknown, or train again with --ignore."
            )
        for column in encoding.columns:
            _warn_of_strange_values(column, frame[column.name])
        parts = (frame[start : start + ROWS_AT_ONCE] for start in range(0, len(frame) or 1, ROWS_AT_ONCE))
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return np.concatenate(list(threads.map(lambda part: self._graph(encoding.transform(part)), parts)))


def score_file(bundle: Bundle, path: Path, settings: Settings) -> pd.DataFrame:
    """One row of results for each row of the file, in its order."""
    if bundle.manifest.task == "complaint":
        from churnwatch.stream.complaint_model import ComplaintModel

        complaints = ComplaintModel(bundle, settings.cell_status, settings.timezone)
        return complaints.score_table(read_table(path, settings, text=complaints.columns), settings)
    if bundle.manifest.task == "churn-events":
        from churnwatch.stream.churn_model import ChurnModel

        ids = ["subscriber_id"]
        frame = read_table(path, settings, text=ids)
        probabilities = ChurnModel(bundle).score_table(frame)
    else:
        model = TableModel(bundle)
        ids = [] if model.inputs.id_column is None else [model.inputs.id_column]
        text = [column.name for column in model.inputs.encoding.columns if column.name not in model.inputs.numbers]
        frame = read_table(path, settings, text=ids + text, numbers=model.inputs.numbers)
        probabilities = model.score_table(frame)
    return frame.filter(items=ids).assign(churn_probability=probabilities)


def _warn_of_strange_values(column: Column, values: pd.Series) -> None:
    strange = column.strange(values)
    if not strange.any():
        return
    found = f"{strange.sum():,} of {len(values):,} values in {column.name!r}, such as {values[strange].iloc[0]!r},"
    if column.kind == "category":
        # Rare levels are normal; a column that is mostly unknown has probably been recoded.
        if strange.mean() > 0.5:
            print(f"Warning: {found} were rare or unseen in training.", file=sys.stderr)
    elif strange.sum() > max(3, values.count() / 2):
        raise ChurnwatchError(f"{found} are not {column.kind}s, as they were in training.")
    else:
        print(f"Warning: {found} are not {column.kind}s and count as missing.", file=sys.stderr)
