"""The columns of a table of tickets or of cell states, as arrays. Each may be absent."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.cells import NO_VALUE, Cells, Origin
from churnwatch.features.files.chunk import Chunk, key
from churnwatch.features.files.settings import file_settings
from churnwatch.features.files.times import read_times
from churnwatch.features.files.vocabulary import meanings, usual_names
from churnwatch.features.settings import Settings

UNKNOWN_TIME = -1
_FLAG_VALUES = meanings("flag", ("false", "true")) | dict.fromkeys(map(key, [*NO_VALUE, "", "unknown"]), np.nan)
_OTHER_NAMES = {
    "time": ("from", "since", "begin", "valid_from"),
    "until": ("to", "end", "end_time", "valid_to", "valid_until"),
    "handset": ("profile.handset",),
}
_GENERATIONS = {
    **dict.fromkeys(("gsm", "gprs", "edge", "cdma"), 2),
    **dict.fromkeys(("umts", "wcdma", "hspa", "scdma", "evdo", "cdma2000"), 3),
    **dict.fromkeys(("lte", "volte"), 4),
    "nr": 5,
    **{f"{number}{suffix}": number for number in range(2, 7) for suffix in ("", "g")},
}


def spellings(*names: str) -> tuple[str, ...]:
    """These names, and the others under which files usually hold the same."""
    return tuple(other for name in names for other in (*usual_names(name), *_OTHER_NAMES.get(name, ())))


def find_column(frame: pd.DataFrame, name: str) -> str | None:
    """The table's own name for a column."""
    present = {key(str(column)): column for column in frame.columns}
    return name if name in frame else next((present[key(n)] for n in spellings(name) if key(n) in present), None)


def column_names(frame: pd.DataFrame) -> str:
    return ", ".join(map(str, frame.columns[:30])) or "none"


def text_column(frame: pd.DataFrame, name: str) -> list[str]:
    """Missing values are empty."""
    if (found := find_column(frame, name)) is None:
        return [""] * len(frame)
    return list(map(_as_text, frame[found].astype(object).where(frame[found].notna(), "").tolist()))


def joined_text(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return ["\n".join(filter(None, parts)) for parts in zip(*(text_column(frame, name) for name in names), strict=True)]


def coded_column(frame: pd.DataFrame, name: str) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's index among the distinct values, which are trimmed. Missing values are empty."""
    if (found := find_column(frame, name)) is None:
        return np.zeros(len(frame), np.intp), [""]
    codes, values = pd.factorize(frame[found])
    return codes + 1, ["", *(_as_text(value).strip() for value in values.tolist())]


def flag_columns(frame: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float32]:
    """1, 0, or NaN where unknown."""
    flags = np.empty((len(frame), len(names)), np.float32)
    for index, name in enumerate(names):
        codes, values = coded_column(frame, name)
        # `key` drops hyphens, and -1 is not 1.
        meant = [-1 if value[1:] and value[0] == "-" else _FLAG_VALUES.get(key(value), -1) for value in values]
        flags[:, index] = np.array(meant)[codes]
        for row in np.flatnonzero(flags[:, index] < 0)[:1]:
            raise ChurnwatchError(
                f"`{name}` is {values[codes[row]][:40]!r} in row {row + 1}. "
                "A flag is true or false, yes or no, 1 or 0, or empty when unknown."
            )
    return flags


def time_column(frame: pd.DataFrame, name: str, settings: Settings) -> NDArray[np.int64]:
    """Milliseconds since 1970, or UNKNOWN_TIME where empty, read as the times of events are."""
    codes, values = coded_column(frame, name)
    distinct = pa.array([value or None for value in values], pa.string())
    chunk = Chunk(pa.table({name: distinct}), np.zeros(len(values), np.int64))
    cells = Cells(chunk, Origin("The table", file_settings(settings), lambda: [chunk]))
    times = read_times(cells, name, distinct)
    for code, reason in cells.reasons.items():
        raise ChurnwatchError(f"In row {np.argmax(codes == code) + 1}, {reason}.")
    return times.fill_null(UNKNOWN_TIME).to_numpy()[codes]


def _as_text(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


@lru_cache(maxsize=1024)
def generation(technology: Any) -> float:
    """The newest mobile generation named, or NaN.

    >>> generation("GSM/LTE"), generation("5G")
    (4, 5)
    """
    words = re.findall(r"[a-z0-9]+", str(technology).lower())
    # A bare digit names a generation only on its own: "Pixel 6" does not.
    named = [_GENERATIONS[word] for word in words if word in _GENERATIONS and (len(word) > 1 or len(words) == 1)]
    return max(named, default=np.nan)
