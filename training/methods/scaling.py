"""Ways to fill gaps and scale columns, each done alike in NumPy and in the graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Indices, Rows

# Scaled values stop here, so that one wild input can't swamp a model.
LIMIT = 6.0
DESCRIBED_ROWS = 5000


@dataclass(frozen=True)
class Scaling:
    """Chosen columns, with the mean in their gaps, shifted and scaled, as doubles."""

    columns: Indices
    mean: Floats
    shift: Floats
    scale: Floats

    @classmethod
    def standard(cls, rows: Rows, columns: Indices) -> Self:
        mean, filled = mean_filled(rows[:, columns])
        return cls(columns, mean, mean, _inverse(filled.std(axis=0)))

    @classmethod
    def min_max(cls, rows: Rows, columns: Indices) -> Self:
        mean, filled = mean_filled(rows[:, columns])
        return cls(columns, mean, filled.min(axis=0), _inverse(np.ptp(filled, axis=0)))

    def __call__(self, rows: Rows) -> Floats:
        chosen = rows[:, self.columns]
        return np.clip((np.where(np.isnan(chosen), self.mean, chosen) - self.shift) * self.scale, -LIMIT, LIMIT)

    def write_graph(self, graph: Graph, rows: str) -> str:
        chosen = graph.columns(rows, self.columns)
        filled = graph.op("Where", graph.op("IsNaN", chosen), self.mean, graph.double(chosen))
        return graph.op("Clip", graph.op("Mul", graph.op("Sub", filled, self.shift), self.scale), -LIMIT, LIMIT)


@dataclass(frozen=True)
class LogScaling:
    """Usage is heavy-tailed, so each column is log-compressed as far as removes its skew, then standardised.

    A gap becomes zero, and a further column marks it. All is float32, which the stream's budget needs.
    """

    origin: Rows
    squeeze: Rows
    mean: Rows
    scale: Rows
    gaps: Indices  # one column for each pattern of gaps

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        rows = rows[:: len(rows) // DESCRIBED_ROWS + 1]
        described = np.array([_describe(column[~np.isnan(column)]) for column in rows.T], np.float32)
        missing = np.isnan(rows)
        patterns = np.sort(np.unique(np.packbits(missing, axis=0), axis=1, return_index=True)[1])
        share = missing.mean(axis=0)[patterns]
        origin, squeeze, mean, scale = described.T.copy()
        return cls(origin, squeeze, mean, scale, patterns[(share > 0.002) & (share < 0.998)])

    def __call__(self, rows: Rows) -> Rows:
        with np.errstate(over="ignore"):
            scaled = (_signed_log((rows - self.origin) * self.squeeze) - self.mean) * self.scale
        missing = np.isnan(rows)
        scaled[missing] = 0
        return np.hstack([np.clip(scaled, -LIMIT, LIMIT), missing[:, self.gaps]])

    def write_graph(self, graph: Graph, rows: str) -> str:
        one, limit = np.float32(1), np.float32(LIMIT)
        squeezed = graph.op("Mul", graph.op("Sub", rows, self.origin), self.squeeze)
        logs = graph.op("Log", graph.op("Add", graph.op("Abs", squeezed), one))
        signed = graph.op("Mul", logs, graph.op("Sign", squeezed))
        scaled = graph.op("Mul", graph.op("Sub", signed, self.mean), self.scale)
        missing = graph.op("IsNaN", rows)
        filled = graph.op("Clip", graph.op("Where", missing, np.float32(0), scaled), -limit, limit)
        if not len(self.gaps):
            return filled
        return graph.op("Concat", filled, graph.single(graph.columns(missing, self.gaps)), axis=1)


def mean_filled(rows: Rows) -> tuple[Floats, Floats]:
    """Each column's mean, zero if it is empty, and the rows with it in their gaps."""
    missing = np.isnan(rows)
    mean = np.where(missing, 0, rows).sum(axis=0, dtype=np.float64) / np.maximum((~missing).sum(axis=0), 1)
    return mean, np.where(missing, mean, rows)


def _describe(values: Rows) -> tuple[float, float, float, float]:
    if not len(values) or (low := float(values.min())) == values.max():
        return 0, 1, 0, 1e-30
    origin = low if low >= 0 else float(np.median(values))
    offsets = values.astype(np.float64) - origin
    knees = np.quantile(np.abs(offsets[offsets != 0]), [1, 0.9, 0.5, 0.1])
    options = _signed_log(offsets[:, None] / np.maximum(knees, 1e-30))
    mean, spread = options.mean(axis=0), np.maximum(options.std(axis=0), 1e-3)
    best = np.abs((((options - mean) / spread) ** 3).mean(axis=0)).argmin()
    # A rare flag, standardised, would count for far more than the evidence behind it.
    return origin, 1 / max(knees[best], 1e-30), mean[best], 1 / max(spread[best], np.ptp(options[:, best]) / 10, 0.1)


def _signed_log(values: np.ndarray) -> np.ndarray:
    return np.log(np.abs(values) + 1) * np.sign(values)


def _inverse(spread: Floats) -> Floats:
    return 1 / np.where(spread > 1e-30, spread, np.inf)
