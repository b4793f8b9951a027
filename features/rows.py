"""A subscriber's features as users read them: in Redis as JSON, and from `churnwatch features` as CSV."""

import csv
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.catalog import catalog
from churnwatch.features.moments import Moments

ATTRIBUTE_PREFIX = "profile."  # marks profile attributes among CSV columns
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]*$))|[\t\r]")


@functools.cache
def _row_type(windows: tuple[int, ...]) -> Any:
    names = ["subscriber_id", "as_of", *(feature.name for feature in catalog(windows))]
    return msgspec.defstruct("Row", [*names, "left", "do_not_contact", "profile", "churn_probability"], gc=False)


def to_json(moments: Moments, scores: NDArray[np.float32] | None = None) -> list[bytes]:
    """One JSON object for each moment, with null for what is unknown."""
    windows, facts, texts = tuple(moments.day.exposure), moments.facts, moments.profiles.texts
    features = zip(catalog(windows), moments.features.T, strict=True)
    rows = map(
        _row_type(windows),
        moments.subscriber_ids.tolist(),
        np.datetime_as_string(moments.time_ms.astype("datetime64[ms]"), timezone="UTC").tolist(),
        *(_whole_numbers(column) if feature.is_whole else column.tolist() for feature, column in features),
        facts["left"].tolist(),
        facts["opted_out"].tolist(),
        map(msgspec.Raw, map(texts.__getitem__, facts["profile"].tolist())),
        [None] * len(moments) if scores is None else scores.astype(float).round(4).tolist(),
    )
    return list(map(msgspec.json.Encoder().encode, rows))


def _whole_numbers(column: NDArray[np.float64]) -> list[int | None]:
    missing = np.isnan(column)
    if not missing.any():
        return column.astype(np.int64).tolist()
    numbers = np.where(missing, 0, column).astype(np.int64).astype(object)
    numbers[missing] = None
    return numbers.tolist()


def write_csv(rows: Sequence[dict[str, Any]], windows: tuple[int, ...], out: TextIO, *, scored: bool) -> None:
    """Rows that were decoded from `to_json`, with a column for each profile attribute."""
    left_out = ("profile",) if scored else ("profile", "churn_probability")
    columns = [name for name in (rows[0] if rows else _row_type(windows).__struct_fields__) if name not in left_out]
    attributes = sorted({name for row in rows for name in row["profile"]})
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns + [ATTRIBUTE_PREFIX + name for name in attributes])
    for row in rows:
        own_id, *others = map(row.get, columns)
        writer.writerow([*as_text([own_id]), *others, *as_text(map(row["profile"].get, attributes))])


def as_text(cells: Iterable[Any]) -> list[Any]:
    """Mark as text whatever a spreadsheet would run as a formula. A number such as +4412345 is left alone."""
    return ["'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells]
