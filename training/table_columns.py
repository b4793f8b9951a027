"""Tells a churn table's label, ids and give-aways from its features."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.table_encoding import BLANKS, Column, distinct_words
from churnwatch.training.methods.sample import Sample

CHURN_WORDS = frozenset(
    [
        "1",
        "yes",
        "y",
        "true",
        "t",
        "churn",
        "churned",
        "churner",
        "left",
        "exited",
        "attrited",
        "cancelled",
        "canceled",
        "是",
        "流失",
        "ja",
        "oui",
        "sí",
        "si",
        "sim",
        "wahr",
        "vrai",
    ]
)
STAY_WORDS = frozenset(
    [
        "0",
        "-1",
        "no",
        "n",
        "false",
        "f",
        "stay",
        "stayed",
        "retained",
        "active",
        "existing",
        "loyal",
        "current",
        "否",
        "未流失",
        "nein",
        "non",
        "não",
        "falsch",
        "faux",
    ]
) | {"no churn", "not churn", "not churned", "non-churn", "non-churner"}
_SUBSCRIBER = re.compile(
    r"(cust(omer)?|sub(scriber)?|user|account|client|member)(id|no|num|number|key)?"
    r"|(phone|mobile)(no|number)?|msisdn|imsi|imei|iccid|id|(用户|客户)(id|编号|号)|手机号码?"
)
_IDENTIFIER = re.compile(r"(^|[\W_])(id|key|no|number|row|index)$|^row|^unnamed|(?-i:[a-z]I[dD])$", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnChoices:
    """What the user said about the columns."""

    label: str
    churn_value: Sequence[str] = ()
    id_column: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()


def find_column(frame: pd.DataFrame, name: str, role: str) -> str:
    """The table's spelling of a column that the user named."""
    spellings = {column.strip().lower(): column for column in frame.columns}
    if name in frame or name.strip().lower() in spellings:
        return name if name in frame else spellings[name.strip().lower()]
    close = [spellings[match] for match in difflib.get_close_matches(name.lower(), spellings, cutoff=0.7)]
    hint = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed(list(frame.columns), 30)}."
    raise ChurnwatchError(f"The table has no {role} column {name!r}. {hint}")


def read_labels(values: pd.Series, churn_values: Sequence[str]) -> NDArray[np.float64]:
    """1 for churn, 0 for staying, and NaN for a blank."""
    codes, words = distinct_words(values)
    chosen = set(distinct_words(pd.Series(churn_values))[1])
    blank = words.isin(BLANKS - chosen - {"none"})
    found = sorted(set(words[~blank]))
    where = f"The label column {values.name!r}"
    if not found:
        raise ChurnwatchError(f"{where} is empty.")
    if absent := sorted(chosen - set(found)):
        raise ChurnwatchError(f"{where} never holds {listed(absent)}. Its values are {listed(found)}.")
    if not chosen and len(found) == 1 and found[0] not in CHURN_WORDS | STAY_WORDS:
        raise ChurnwatchError(f"{where} has one class only, {found[0]!r}. Training needs churners and stayers.")
    # Beside 0, a -1 may mean true or unknown.
    if not chosen and (not set(found) <= CHURN_WORDS | STAY_WORDS or {"0", "-1"} <= set(found)):
        raise ChurnwatchError(
            f"{where} holds {listed(found)}, and it is not clear which mean churn. Use Yes/No, True/False or 1/0, "
            "or name them with --churn-value, and the rest count as staying."
        )
    return np.where(blank, np.nan, words.isin(chosen or CHURN_WORDS))[codes]


def names_subscriber(values: pd.Series) -> bool:
    """Whether a column is named like a subscriber's id and has enough values to be one, though they may repeat."""
    named = _SUBSCRIBER.fullmatch(re.sub(r"[\W_]", "", str(values.name).lower()))
    return bool(named) and _are_whole(values) and values.nunique() > max(20, len(values) / 100)


def is_identifier(values: pd.Series, column: Column | None) -> bool:
    """Whether a column tells rows apart without describing them. `column` is how it would be encoded."""
    present = values.dropna()
    distinct = present.nunique()
    if distinct <= max(20, len(present) / 2) or (column and column.kind == "date"):
        return False
    if not column or column.kind == "category":
        return True
    numbers = pd.to_numeric(present, errors="coerce").dropna()
    if distinct < 0.95 * len(present) or numbers.empty or not _are_whole(numbers):
        return False
    # Bytes used are whole and all different too, so it takes a name, or the look of a counter.
    counts_rows = distinct == len(present) and (numbers.is_monotonic_increasing or np.ptp(numbers) < 1.5 * distinct)
    return bool(counts_rows or _IDENTIFIER.search(str(values.name)))


def auc_alone(sample: Sample) -> float:
    """How well a few splits on one column's features, or on their being blank, predict the other half's labels."""
    aucs = []
    for held_out in sample.folds(2, seed=0):
        tree = DecisionTreeClassifier(max_leaf_nodes=16, min_samples_leaf=3, random_state=0)
        tree.fit(sample.rows[~held_out], sample.labels[~held_out], sample.weights[~held_out])
        aucs.append(sample[held_out].auc(tree.predict_proba(sample.rows[held_out])[:, 1]))
    return float(np.mean(aucs))


def listed(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join(map(repr, names[:limit])) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def _are_whole(values: pd.Series) -> bool:
    return values.dtype.kind != "f" or bool((values.dropna() % 1 == 0).all())
