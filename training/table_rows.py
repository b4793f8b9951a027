"""A churn table as training rows, with notes on what was left out and why."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.table_encoding import TableEncoding
from churnwatch.training.fit import check_classes
from churnwatch.training.methods.sample import Indices, Rows, Sample
from churnwatch.training.table_columns import (
    ColumnChoices,
    auc_alone,
    find_column,
    is_identifier,
    listed,
    names_subscriber,
    read_labels,
)

GIVE_AWAY_AUC = 0.99
SUSPICIOUS_AUC = 0.92
SCREENED_ROWS = 4000
# Where fewer rows than this are distinct, they repeat by chance: the table has only a few coarse columns.
MIN_DISTINCT_SHARE = 0.15


@dataclass(frozen=True)
class TableRows:
    encoding: TableEncoding
    sample: Sample
    id_column: str | None
    notes: list[str]
    cautions: list[str]


def table_rows(frame: pd.DataFrame, choices: ColumnChoices) -> TableRows:
    label = find_column(frame, choices.label, "label")
    ignored = {find_column(frame, name, "--ignore") for name in choices.ignore}
    kept = {find_column(frame, name, "--keep") for name in choices.keep}
    if frame.empty:
        raise ChurnwatchError("The table has no rows.")
    labels = read_labels(frame[label], choices.churn_value)
    known = ~np.isnan(labels)
    frame, labels = frame[known].drop(columns=label), labels[known].astype(np.intp)
    check_classes(int(labels.sum()), int((1 - labels).sum()))
    notes = [] if known.all() else [f"Left out for a blank {label!r}: {(~known).sum():,} rows."]

    candidates = [name for name in frame.columns if name not in ignored]
    encoded = {column.name: column for column in TableEncoding.fit(frame[candidates]).columns}
    subscriber_ids = [name for name in frame.columns if name not in kept and names_subscriber(frame[name])]
    if choices.id_column is not None:
        subscriber_ids.insert(0, find_column(frame, choices.id_column, "id"))
    ids = [
        name
        for name in candidates
        if name in subscriber_ids or (name not in kept and is_identifier(frame[name], encoded.get(name)))
    ]
    empty = [name for name in candidates if name not in encoded and name not in ids]
    for reason, names in (("ids or free text", ids), ("empty, or without a recurring value", empty)):
        if names:
            notes.append(f"Left out as {reason}: {listed(names)}.")

    cautions = []
    columns = []
    screened = Sample.of(np.zeros((len(frame), 0)), labels).thinned(SCREENED_ROWS, seed=0)
    for column in (column for name, column in encoded.items() if name not in ids):
        auc = auc_alone(screened.with_rows(column.encode(frame[column.name].iloc[screened.groups])))
        if auc >= GIVE_AWAY_AUC and column.name not in kept:
            cautions.append(
                f"{column.name!r} gives the label away (AUC {auc:.3f} on its own), so it was left out. "
                "If it is known before a subscriber leaves, use it with --keep."
            )
            continue
        if auc >= SUSPICIOUS_AUC and column.name not in kept:
            cautions.append(
                f"{column.name!r} may give the label away (AUC {auc:.3f} on its own). "
                "If it is filled in after a subscriber leaves, leave it out with --ignore."
            )
        columns.append(column)
    if not columns:
        raise ChurnwatchError(" ".join(["The table has no column to learn from.", *notes, *cautions]))

    encoding = TableEncoding(tuple(columns))
    rows = encoding.transform(frame)
    id_column = next(iter(subscriber_ids), None)
    groups = _groups(rows, None if id_column is None else frame[id_column])
    if repeats := len(rows) - len(np.unique(groups)):
        notes.append(f"Kept with the row or subscriber that they repeat, when validating: {repeats:,} rows.")
    return TableRows(encoding, Sample.of(rows, labels, groups=groups), id_column, notes, cautions)


def _groups(rows: Rows, ids: pd.Series | None) -> Indices:
    """Rows that are copies of each other, or of one subscriber, share a group."""
    count = len(rows)
    own = np.arange(count)
    copies = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0]
    if copies.max() < max(50, MIN_DISTINCT_SHARE * count):
        copies = own
    if ids is None:
        return copies
    subscribers = pd.factorize(ids)[0]
    subscribers = np.where(subscribers < 0, count + own, subscribers)
    links = coo_array((np.ones(count), (copies, count + subscribers)), shape=(3 * count, 3 * count))
    groups = connected_components(links, directed=False)[1][copies]
    # Chance copies can chain most subscribers into one group, which would leave no fold to train on.
    return groups if np.bincount(groups).max() < count / 10 else subscribers
