"""A subscriber's features as users read them: in Redis as JSON, and from `churnwatch features` as CSV."""

import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churnwatch.features.catalog import feature_names
from churnwatch.features.json_numbers import number_members
from churnwatch.features.moments import Moments

ATTRIBUTE_PREFIX = "profile."  # marks profile attributes among CSV columns
_STANDINGS = pa.array(
    [b',"left":%s,"do_not_contact":%s,"profile":' % pair for pair in itertools.product((b"false", b"true"), repeat=2)]
)
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]*$))|[\t\r]")


def to_json(moments: Moments, scores: NDArray[np.float32] | None = None) -> list[bytes]:
    """One JSON object for each moment, with null for what is unknown."""
    if not len(moments):
        return []
    facts, texts = moments.facts, moments.profiles.texts
    as_of = pa.array(moments.time_ms.astype("datetime64[ms]")).cast(pa.string())
    scored = np.full(len(moments), np.nan) if scores is None else scores.astype(float).round(4)
    return pc.binary_join_element_wise(
        *(b'{"subscriber_id":', pa.array(list(map(msgspec.json.encode, moments.subscriber_ids.tolist())))),
        *(b',"as_of":"', pc.replace_substring(as_of, " ", "T").cast(pa.binary()), b'Z"'),
        number_members(tuple(feature_names(tuple(moments.day.exposure))), moments.features),
        _STANDINGS.take(facts["left"] * 2 + facts["opted_out"]),
        pa.array(list(map(texts.__getitem__, facts["profile"].tolist()))),
        *(number_members(("churn_probability",), scored[:, None]), b"}", b""),
    ).to_pylist()


def write_csv(rows: Sequence[dict[str, Any]], windows: tuple[int, ...], out: TextIO, *, scored: bool) -> None:
    """Rows that were decoded from `to_json`, with a column for each profile attribute."""
    every = rows[0] if rows else ["subscriber_id", "as_of", *feature_names(windows), "left", "do_not_contact"]
    columns = [name for name in every if name != "profile" and (scored or name != "churn_probability")]
    attributes = sorted({name for row in rows for name in row["profile"]})
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(columns + [ATTRIBUTE_PREFIX + name for name in attributes])
    for row in rows:
        own_id, *others = map(row.get, columns)
        writer.writerow([*as_text([own_id]), *others, *as_text(map(row["profile"].get, attributes))])


def as_text(cells: Iterable[Any]) -> list[Any]:
    """Mark as text whatever a spreadsheet would run as a formula. A number such as +4412345 is left alone."""
    return ["'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells]
