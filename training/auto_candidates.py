"""The models that `auto` tries. Each grows in stages, so that cross-validation can say when it should stop.

Seconds here are worked out from the data's size, for one core of a recent server, and not read from a clock.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import xgboost
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from churnwatch.training.auto_features import Chosen, Ratios, ValueRates
from churnwatch.training.auto_models import Model, Prepared
from churnwatch.training.methods.boosted import gains, grow_trees
from churnwatch.training.methods.network import Network, train_network
from churnwatch.training.methods.sample import Floats, Indices, Rows, Sample
from churnwatch.training.methods.scaling import LIMIT, LogScaling
from churnwatch.training.methods.selection import top

Stages = Iterator[tuple[Model, Floats]]  # a model, and its log-odds for the fold's held-out rows

ROUNDS_A_STAGE = 20
SMOOTH_COLUMNS = 32
KNOTS = 7


@dataclass
class Fold:
    training: Sample
    held_out: Rows
    seed: int

    @cached_property
    def strongest(self) -> Indices:
        return top(gains(self.training.rows, self.training.labels, self.training.weights, self.seed), SMOOTH_COLUMNS)

    @cached_property
    def rates(self) -> tuple[ValueRates, Rows]:
        return ValueRates.fit(self.training, self.seed)

    @cached_property
    def ratios(self) -> tuple[Ratios, Rows]:
        ratios = Ratios.fit(self.training.rows, self.strongest)
        return ratios, ratios(self.training.rows)

    @cached_property
    def chosen(self) -> tuple[Chosen, Rows]:
        return Chosen(self.strongest), self.training.rows[:, self.strongest]

    @cached_property
    def plain(self) -> tuple[Chosen, Rows]:
        return Chosen(np.arange(self.held_out.shape[1])), self.training.rows


@dataclass(frozen=True)
class Boosting:
    name: str
    time_share: float
    features: Literal["plain", "rates", "ratios"]
    depth: int
    settings: dict[str, Any] = field(default_factory=dict)
    patience = 4
    max_stages = 50

    def stage_seconds(self, fold: Fold) -> float:
        return ROUNDS_A_STAGE * round_seconds(getattr(fold, self.features)[1], self.depth)

    def stages(self, fold: Fold, allowed: int) -> Stages:
        sample = fold.training
        features, rows = getattr(fold, self.features)
        # More evidence needs more trees, so the steps grow with it, and when there is time for only a few.
        rate = max(0.03, 0.0008 * np.sqrt(sample.evidence), 12 / (allowed * ROUNDS_A_STAGE))
        rate = min(rate * (4 if self.depth == 1 else 1), 0.4)
        settings = self.settings | {"max_depth": self.depth, "learning_rate": rate, "seed": fold.seed}
        held_out = xgboost.DMatrix(features(fold.held_out))
        for trees in grow_trees(rows, sample.labels, sample.weights, ROUNDS_A_STAGE, **settings):
            # Unlike `decision_function`, this caches, so each stage costs only its own trees.
            yield Prepared(features, trees), trees.booster.predict(held_out, output_margin=True)


@dataclass(frozen=True)
class Splines:
    """Logistic regression on a bent line for each strong column, with an ever weaker penalty on the bends."""

    name: str
    time_share: float
    patience = 1
    max_stages = 8

    def stage_seconds(self, fold: Fold) -> float:
        return 0.01 + len(fold.training) * len(fold.strongest) * 1.7e-7

    def stages(self, fold: Fold, allowed: int) -> Stages:
        features, rows = fold.chosen
        scaling = LogScaling.fit(rows)
        scaled, held_out = scaling(rows), scaling(features(fold.held_out))
        hinges, basis = _spline_basis(scaled)
        terms = np.maximum(scaled @ hinges[0] + hinges[1], 0) @ basis
        centre = terms.mean(axis=0)
        terms -= centre
        regression = LogisticRegression(warm_start=True, max_iter=40)
        # With time for few stages, the strongest penalties are skipped: they suit only small tables.
        for strength in np.geomspace(0.001, 2, self.max_stages)[(self.max_stages - allowed) // 2 :]:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                regression.set_params(C=strength).fit(terms, fold.training.labels, fold.training.weights)
            slopes = regression.coef_.T.astype(np.float32)
            output = basis @ slopes, (regression.intercept_ - centre @ slopes).astype(np.float32)
            network = Network(scaling, [hinges, output])
            yield Prepared(features, network), network.from_scaled(held_out)


@dataclass(frozen=True)
class Neural:
    name: str
    time_share: float
    patience = 4
    max_stages = 60

    def stage_seconds(self, fold: Fold) -> float:
        return 0.02

    def stages(self, fold: Fold, allowed: int) -> Stages:
        sample = fold.training
        features, rows = fold.chosen
        scaling = LogScaling.fit(rows)
        held_out = scaling(features(fold.held_out))
        for network in train_network(
            scaling,
            rows,
            sample.labels,
            sample.weights,
            hidden=(64, 32),
            steps_a_stage=int(np.clip(sample.evidence / 30, 25, 100)),
            rate=0.003,
            sparsity=0.01 * np.sqrt(sample.evidence) / sample.weights.sum(),
            seed=fold.seed,
        ):
            yield Prepared(features, network), network.from_scaled(held_out)


Candidate = Boosting | Splines | Neural
# The most dependable come first, and time that one leaves passes to the rest.
CANDIDATES: tuple[Candidate, ...] = (
    Boosting("trees, depth 3, value rates", 3, "rates", 3),
    Splines("logistic on splines", 1.5),
    Neural("network", 0.7),
    Boosting("trees, depth 5, ratios", 3.5, "ratios", 5, {"reg_lambda": 40, "colsample_bynode": 0.3}),
    Boosting("stumps", 1, "plain", 1),
    Boosting("trees, depth 4, few columns", 1, "plain", 4, {"colsample_bytree": 0.2, "colsample_bynode": 1}),
    Boosting("trees, depth 7", 1.5, "plain", 7, {"min_child_weight": 1, "reg_lambda": 10, "colsample_bynode": 0.3}),
)


def round_seconds(matrix: Rows, depth: int) -> float:
    """One round of boosting. The floor is for small tables, where exporting a tree costs more than growing it."""
    rows, columns = matrix.shape
    return max(3.5e-4, 1e-4 + (rows * (columns + 15) + 2000 * columns) * (0.65 + 0.17 * depth) * 1e-9)


def _spline_basis(scaled: Rows) -> tuple[tuple[Rows, Rows], Rows]:
    """A ReLU layer, and the matrix that turns its outputs into each column and its half-distance from each knot."""
    width = scaled.shape[1]
    columns, knots = list(range(width)), [-LIMIT] * width
    for column, values in enumerate(scaled.T):
        inner = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS + 2), method="nearest"))[1:-1]
        columns += [column] * len(inner)
        knots += inner.tolist()
    basis = np.eye(len(columns), dtype=np.float32)
    basis[columns[width:], np.arange(width, len(columns))] = -0.5
    return (np.eye(width, dtype=np.float32)[:, columns], -np.array(knots, np.float32)), basis
