"""Columns of mixed types as rows of float32. Filling gaps and scaling are the model's job."""

from typing import Literal, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

MAX_INDICATORS = 20
MAX_LEVELS = 2000
MIN_LEVEL_ROWS = 5
# A column is of a kind when this share of its values is, so one stray word does not turn numbers into categories.
MIN_SHARE_OF_KIND = 0.9
BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-"])
TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """A category has an indicator for each common level, and its level's rank by frequency if there are more."""

    name: str
    kind: Literal["number", "date", "category"]
    levels: tuple[str, ...] = ()  # most frequent first

    @property
    def names(self) -> list[str]:
        if self.kind != "category":
            return [self.name]
        rank = [f"{self.name} (rank)"] if len(self.levels) > MAX_INDICATORS else []
        return [f"{self.name}={level}" for level in self.levels[:MAX_INDICATORS]] + rank

    def encode(self, values: pd.Series) -> NDArray[np.float32]:
        if self.kind == "number" and values.dtype.kind in "biuf":
            return _finite(values.to_numpy(np.float64, na_value=np.nan))[:, None]
        codes, words = distinct_words(values)
        if self.kind != "category":
            return _finite(_PARSERS[self.kind](words))[codes, None]
        ranks = pd.Index(self.levels).get_indexer(pd.Index(words))
        ranks[ranks < 0] = len(self.levels)
        encoded = (ranks[:, None] == np.arange(len(self.names))).astype(np.float32)
        if len(self.levels) > MAX_INDICATORS:
            encoded[:, -1] = ranks
        encoded[(words == "").to_numpy()] = np.nan
        return encoded[codes]

    def strange(self, values: pd.Series) -> NDArray[np.bool_]:
        """Which values are present, yet not of this column's kind or not among its levels."""
        if self.kind == "number" and values.dtype.kind in "biuf":
            return np.zeros(len(values), bool)
        codes, words = distinct_words(values)
        unknown = ~words.isin(self.levels) if self.kind == "category" else np.isnan(_PARSERS[self.kind](words))
        return (unknown & ~words.isin(BLANKS)).to_numpy(bool)[codes]


class TableEncoding(msgspec.Struct, frozen=True):
    """An absent column or a value of the wrong kind is missing (NaN); an unseen category is none of the known ones.

    >>> encoding = TableEncoding.fit(pd.DataFrame({"plan": ["Gold", "Gold", "Basic"], "age": ["30", " ", "41"]}))
    >>> encoding.names
    ['plan=gold', 'plan=basic', 'age']
    >>> encoding.transform(pd.DataFrame({"plan": ["GOLD", "Family"]})).tolist()
    [[1.0, 0.0, nan], [0.0, 0.0, nan]]
    """

    columns: tuple[Column, ...] = ()

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Self:
        """Columns that are empty, or in which no category recurs, are left out."""
        columns = (_describe(str(name), values) for name, values in frame.items())
        return cls(tuple(column for column in columns if column))

    @property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names]

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        rows = np.full((len(frame), len(self.names)), np.nan, np.float32)
        start = 0
        for column in self.columns:
            end = start + len(column.names)
            if column.name in frame:
                rows[:, start:end] = column.encode(frame[column.name])
            start = end
        return rows


class TableInputs(msgspec.Struct, frozen=True):
    """The `inputs` in the manifest of a model that was trained on a table."""

    encoding: TableEncoding
    numbers: tuple[str, ...]  # the columns that the file reader gave as numbers
    id_column: str | None


def distinct_words(values: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    """Each row's index into spellings that ignore case, width, padding and a last `.` or `.0`; missing is ""."""
    codes, distinct = pd.factorize(values.astype("string").fillna(""))
    words = pd.Series(distinct).str.normalize("NFKC").str.strip().str.lower().str.removesuffix(".")
    return codes, words.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)


def _describe(name: str, values: pd.Series) -> Column | None:
    if values.dtype.kind in "biuf":
        return Column(name, "number") if values.notna().any() else None
    codes, words = distinct_words(values)
    counts = np.bincount(codes, minlength=len(words))
    present = counts[~words.isin(BLANKS).to_numpy()].sum()
    if not present:
        return None
    numbers = _numbers(words)
    # Among a few values, such as 1, 2 and "3+", or "Yes", "No" and "Unknown", a word is a category and not a slip.
    share = MIN_SHARE_OF_KIND if len(words) > MAX_INDICATORS else 1
    if counts[~np.isnan(numbers)].sum() >= share * present:
        return Column(name, "number")
    if counts[~np.isnan(_days(words))].sum() >= MIN_SHARE_OF_KIND * present:
        return Column(name, "date")
    totals = pd.Series(counts).groupby(words.to_numpy()).sum().drop("", errors="ignore")
    common = totals[totals >= min(MIN_LEVEL_ROWS, len(values) / 10)].sort_values(ascending=False, kind="stable")
    return Column(name, "category", tuple(common.index[:MAX_LEVELS])) if len(common) else None


def _numbers(words: pd.Series) -> NDArray[np.float64]:
    numbers = pd.to_numeric(words, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isnan(numbers), words.map(TRUTHS).to_numpy(np.float64, na_value=np.nan), numbers)


def _days(words: pd.Series) -> NDArray[np.float64]:
    """Days since 1970 of ISO dates; a time of day is ignored."""
    dates = pd.to_datetime(words.str[:10], format="%Y-%m-%d", errors="coerce").to_numpy("datetime64[D]")
    return np.where(np.isnat(dates), np.nan, dates.astype(np.float64))


def _finite(numbers: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.where(np.abs(numbers) <= np.finfo(np.float32).max, numbers, np.nan).astype(np.float32)


_PARSERS = {"number": _numbers, "date": _days}
