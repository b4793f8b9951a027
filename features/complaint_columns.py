"""The columns of a table of tickets or of cell states, as arrays. Each may be absent."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError

UNKNOWN_TIME = -1
_FLAG_VALUES = (
    dict.fromkeys(("true", "t", "yes", "y", "1", "是"), 1.0)
    | dict.fromkeys(("false", "f", "no", "n", "0", "否"), 0.0)
    | dict.fromkeys(("", "na", "n/a", "nan", "null", "none", "unknown", "-", "\\n"), np.nan)
)
_GENERATIONS = {
    **dict.fromkeys(("gsm", "gprs", "edge", "cdma"), 2),
    **dict.fromkeys(("umts", "wcdma", "hspa", "scdma", "evdo", "cdma2000"), 3),
    **dict.fromkeys(("lte", "volte"), 4),
    "nr": 5,
    **{f"{number}{suffix}": number for number in range(2, 7) for suffix in ("", "g")},
}


def text_column(frame: pd.DataFrame, name: str) -> list[str]:
    """Missing values are empty, and a whole number has no `.0`."""
    if name not in frame:
        return [""] * len(frame)
    values = frame[name].astype(object).where(frame[name].notna(), "").tolist()
    return [str(int(value)) if isinstance(value, float) and value.is_integer() else str(value) for value in values]


def joined_text(frame: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return ["\n".join(filter(None, parts)) for parts in zip(*(text_column(frame, name) for name in names), strict=True)]


def flag_columns(frame: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float32]:
    """1, 0, or NaN where unknown."""
    flags = np.full((len(frame), len(names)), np.nan, np.float32)
    for index, name in enumerate(names):
        if name in frame:
            codes, values = pd.factorize(np.array(text_column(frame, name), object))
            for code, value in enumerate(values):
                if value.strip().lower() not in _FLAG_VALUES:
                    raise ChurnwatchError(
                        f"`{name}` is {value[:40]!r} in row {np.argmax(codes == code) + 1}. "
                        "A flag is true or false, yes or no, 1 or 0, or empty when unknown."
                    )
            flags[:, index] = np.array([_FLAG_VALUES[value.strip().lower()] for value in values])[codes]
    return flags


def time_column(frame: pd.DataFrame, name: str, timezone: str | None) -> NDArray[np.int64]:
    """Milliseconds since 1970, or UNKNOWN_TIME where empty."""
    codes, values = pd.factorize(np.array(text_column(frame, name), object))
    texts = pd.Series(values, dtype=str).str.strip()
    times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return np.where(times.isna(), UNKNOWN_TIME, times.dt.as_unit("ms").to_numpy(np.int64))[codes]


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
