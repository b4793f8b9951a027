"""What `auto` derives from a fold's columns before a model sees them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Indices, Rows, Sample

MIN_DISTINCT_VALUES = 9
RATIO_COLUMNS = 8
# A value's rate is pulled to the overall rate by this much evidence, and a column is kept at this z-score.
PRIOR_EVIDENCE = 5.0
MIN_Z_SCORE = 2.5


@dataclass(frozen=True)
class Chosen:
    columns: Indices
    cost_us = 0.05

    def __call__(self, rows: Rows) -> Rows:
        return rows[:, self.columns]

    def write_graph(self, graph: Graph, rows: str) -> str:
        return graph.columns(rows, self.columns)


@dataclass(frozen=True)
class Ratios:
    """Adds the ratio of each pair among the strongest columns, which trees can only approximate in steps."""

    numerators: Indices
    denominators: Indices
    scales: Rows
    cost_us = 0.2

    @classmethod
    def fit(cls, rows: Rows, strongest: Indices) -> Self:
        sizes = {column: np.abs(rows[np.abs(rows[:, column]) > 1e-30, column]) for column in strongest}
        columns = [column for column in strongest if len(np.unique(sizes[column])) >= MIN_DISTINCT_VALUES]
        chosen = np.array(columns[:RATIO_COLUMNS], np.intp)
        # The 1 added to a denominator is then small beside nearly all of its values.
        scales = np.array([1 / np.quantile(sizes[column], 0.02) for column in chosen], np.float32)
        first, second = np.triu_indices(len(chosen), 1)
        return cls(chosen[first], chosen[second], scales[second])

    def __call__(self, rows: Rows) -> Rows:
        with np.errstate(over="ignore"):
            return np.hstack([rows, rows[:, self.numerators] / (np.abs(rows[:, self.denominators]) * self.scales + 1)])

    def write_graph(self, graph: Graph, rows: str) -> str:
        if not len(self.scales):
            return rows
        sizes = graph.op("Mul", graph.op("Abs", graph.columns(rows, self.denominators)), self.scales)
        ratios = graph.op("Div", graph.columns(rows, self.numerators), graph.op("Add", sizes, np.float32(1)))
        return graph.op("Concat", rows, ratios, axis=1)


@dataclass(frozen=True)
class ValueRates:
    """Adds how far churn at each exact value is above the average, for columns of codes, whose order says little."""

    tables: dict[int, tuple[Rows, Rows]]  # by column: values and their excess churn; other values have none

    @classmethod
    def fit(cls, sample: Sample, seed: int) -> tuple[Self, Rows]:
        """Also returns the rows to train on, in which no subscriber's own label is part of their rate."""
        rate = sample.churn_rate
        excess, prior = sample.weights * (sample.labels - rate), PRIOR_EVIDENCE / (rate * (1 - rate))
        folds = sample.folds(5, seed)
        tables, added = {}, []
        for column, values in enumerate(sample.rows.T):
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            if not MIN_DISTINCT_VALUES <= len(distinct) <= len(sample) / 3:
                continue
            present = ~np.isnan(values)
            unseen = np.zeros(len(sample))
            for held_out in folds:
                unseen[held_out] = _rates(codes, excess, sample.weights, present & ~held_out, prior)[codes[held_out]]
            if excess @ unseen > MIN_Z_SCORE * np.sqrt(sample.weights @ unseen**2 * rate * (1 - rate)):
                rates = _rates(codes, excess, sample.weights, present, prior).astype(np.float32)
                tables[column] = distinct[~np.isnan(distinct)], rates[~np.isnan(distinct)]
                added.append(unseen.astype(np.float32))
        return cls(tables), np.column_stack([sample.rows, *added])

    @property
    def cost_us(self) -> float:
        return 0.03 * len(self.tables)

    def __call__(self, rows: Rows) -> Rows:
        added = (
            np.append(rates, np.float32(0))[pd.Index(values).get_indexer(pd.Index(rows[:, column]))]
            for column, (values, rates) in self.tables.items()
        )
        return np.column_stack([rows, *added])

    def write_graph(self, graph: Graph, rows: str) -> str:
        added = [
            graph.op(
                "LabelEncoder",
                graph.columns(rows, [column]),
                domain="ai.onnx.ml",
                keys_floats=values.tolist(),
                values_floats=rates.tolist(),
                default_float=0.0,
            )
            for column, (values, rates) in self.tables.items()
        ]
        return graph.op("Concat", rows, *added, axis=1) if added else rows


def _rates(codes: Indices, excess: Floats, weights: Floats, counted: np.ndarray, prior: float) -> Floats:
    return np.bincount(codes, excess * counted) / (np.bincount(codes, weights * counted) + prior)
