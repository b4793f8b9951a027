"""The public churn tables, their splits, and the measuring that the comparisons share."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from churnwatch.features.files import read_table
from churnwatch.features.settings import Settings
from churnwatch.training.leaderboard import show_progress
from churnwatch.training.methods.sample import Sample
from churnwatch.training.table_columns import ColumnChoices, read_labels
from churnwatch.training.table_rows import table_rows

# A model by its name, as a function from the training rows and the test rows to the test rows' probabilities.
Models = Mapping[str, Callable[[Sample, np.ndarray], Any]]

MEASURES: dict[str, Callable[[Any, Any], float]] = {
    "AUC": metrics.roc_auc_score,
    "accuracy": lambda labels, scores: metrics.accuracy_score(labels, scores > 0.5),
    "precision": lambda labels, scores: metrics.precision_score(labels, scores > 0.5, zero_division=0),
    "recall": lambda labels, scores: metrics.recall_score(labels, scores > 0.5),
    "F1": lambda labels, scores: metrics.f1_score(labels, scores > 0.5),
    "stayers kept": lambda labels, scores: metrics.recall_score(labels, scores > 0.5, pos_label=0),
    "observed / predicted": lambda labels, scores: labels.mean() / scores.mean(),
}


class Table(NamedTuple):
    frame: pd.DataFrame
    label: str
    training: Any = None  # a mask of the training rows; without one the table is cross-validated

    def splits(self, repeats: int = 1) -> Iterator[tuple[Sample, Sample]]:
        """Training and test rows. Columns are chosen and encoded on the training rows, as `train churn` does it."""
        labels = read_labels(self.frame[self.label], ())
        if self.training is None:
            parts = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0).split(labels, labels))
        else:
            parts = [(np.flatnonzero(self.training), np.flatnonzero(~self.training))]
        for training, test in parts:
            rows = table_rows(self.frame.iloc[training], ColumnChoices(self.label))
            yield rows.sample, Sample.of(rows.encoding.transform(self.frame.iloc[test]), labels[test])


def telco(data: Path) -> Table:
    return Table(_read(data, "telco.csv.gz"), "Churn")


def kdd_44_columns(data: Path) -> Table:
    frame = _read(data, "kdd2009-44-columns.tsv.gz")
    churned = frame["churn"] == 1
    return Table(frame, "churn", np.where(churned, churned.cumsum() <= 2570, (~churned).cumsum() <= 32430))


def kdd_7344_rows(data: Path) -> Table:
    frame = _read(data, "kdd2009-7344-rows.tsv.gz")
    return Table(frame, "churn", frame.pop("orig_row").to_numpy() <= np.where(frame["churn"] == 1, 35310, 34967))


def cell2cell(data: Path) -> Table:
    frame = _read(data, "cell2cell.csv.gz")
    return Table(frame, "churn", frame.pop("calibrat").to_numpy() == 1)


def cell2cell_50_to_1(data: Path) -> Table:
    frame, label, balanced = cell2cell(data)
    return Table(frame[~balanced], label)


TABLES = {
    "telco": telco,
    "kdd-44": kdd_44_columns,
    "kdd-7344": kdd_7344_rows,
    "cell2cell": cell2cell,
    "cell2cell-50": cell2cell_50_to_1,
}


def fitted(estimator: Any) -> Callable[[Sample, np.ndarray], Any]:
    return lambda training, rows: estimator.fit(training.rows, training.labels).predict_proba(rows)[:, 1]


def filled(estimator: Any) -> Callable[[Sample, np.ndarray], Any]:
    """For a library's model that takes no missing values."""
    return fitted(make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), estimator))


def compare(title: str, splits: Any, models: Models, measures: Sequence[str]) -> None:
    """Print each model's mean over the splits, with the standard error of its AUC's gap to the first model's."""
    figures = defaultdict(list)
    for number, (training, test) in enumerate(splits, 1):
        for name, model in models.items():
            show_progress(f"{title}, split {number}: {name}")
            start = time.process_time()
            scores = model(training, test.rows)
            seconds = time.process_time() - start
            figures[name].append([*(MEASURES[measure](test.labels, scores) for measure in measures), seconds])
    first = np.array(next(iter(figures.values())))[:, 0]
    rows = []
    for name, values in figures.items():
        *means, seconds = np.mean(values, axis=0)
        gaps = np.array(values)[:, 0] - first
        error = f" ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.4f}" if len(gaps) > 1 else ""
        gap = f"{gaps.mean():+.4f}{error}" if rows else ""
        rows.append([name, *(f"{mean:.4f}" for mean in means), gap, f"{seconds:.1f}"])
    print_table(title, ["model", *measures, f"{measures[0]} gap", "CPU s"], rows)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print(f"### {title}", "", *lines, "", sep="\n", flush=True)


def _read(data: Path, name: str) -> pd.DataFrame:
    return read_table(data / "tables" / name, Settings())
