"""A table of customers or tickets, whole."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from churnwatch.features.settings import Settings


def read_table(
    path: str | Path, settings: Settings, text: Collection[str] = (), numbers: Collection[str] = ()
) -> pd.DataFrame:
    name = str(path).lower()
    if ".jsonl" in name:
        return pd.read_json(path, lines=True, dtype=False, convert_dates=False)
    if ".parquet" in name:
        return pd.read_parquet(path)
    frame = pd.read_csv(
        path, sep="\t" if ".tsv" in name else ",", dtype=str, keep_default_na=False, na_values=["", " "]
    )
    for column in frame.columns.difference(list(text)):
        parsed = pd.to_numeric(frame[column], errors="coerce")
        if parsed.count() == frame[column].count() and not frame[column].str.match(r"0\d").any():
            frame[column] = parsed.astype(float)
    return frame
