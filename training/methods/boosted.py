"""`xgboost`: gradient-boosted trees, which other methods build on too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost
from scipy.special import logit

from churnwatch.training.methods.base import ChurnClassifier
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Rows, Sample
from churnwatch.training.methods.trees import boosted_trees, write_trees

# Churn's signal is weak, so trees see samples of the rows and columns, and their leaves are damped.
DEFAULTS = {"min_child_weight": 5, "reg_lambda": 20, "subsample": 0.7, "colsample_bynode": 0.4, "max_bin": 128}
MICROSECONDS_A_LEVEL = 0.007


@dataclass(frozen=True)
class Trees:
    """The first `count` trees of a booster, which may have grown further since."""

    booster: xgboost.Booster
    count: int
    depth: int
    churn_rate: float

    def decision_function(self, X: Any) -> Floats:
        return self.booster.inplace_predict(X, iteration_range=(0, self.count), predict_type="margin").astype(
            np.float64
        )

    def write_graph(self, graph: Graph, rows: str) -> str:
        total = write_trees(graph, rows, boosted_trees(self.booster[: self.count]))
        return graph.op("Add", total, logit(self.churn_rate))

    @property
    def cost_us(self) -> float:
        return self.count * (self.depth + 0.25) * MICROSECONDS_A_LEVEL


def grow_trees(rows: Rows, targets: Any, weights: Floats, rounds_a_stage: int, **given: Any) -> Iterator[Trees]:
    """Boost without end, yielding the model after each stage. Targets may be probabilities."""
    churn_rate = float(np.float32(np.clip(np.average(targets, weights=weights), 1e-6, 1 - 1e-6)))
    settings: dict[str, Any] = DEFAULTS | given | {"objective": "binary:logistic", "base_score": churn_rate}
    # Penalties meant for thousands of churners would forbid every split when there are tens.
    evidence = weights.sum() * churn_rate * (1 - churn_rate)
    settings["min_child_weight"] = min(settings["min_child_weight"], evidence / 30)
    settings["reg_lambda"] = min(settings["reg_lambda"], evidence / 5)
    matrix = xgboost.QuantileDMatrix(rows, targets, weight=weights, max_bin=settings["max_bin"])
    booster = xgboost.Booster(settings, [matrix])
    count = 0
    while True:
        for _ in range(rounds_a_stage):
            booster.update(matrix, count)
            count += 1
        yield Trees(booster, count, settings["max_depth"], churn_rate)


def gains(rows: Rows, targets: Any, weights: Floats, seed: int | None) -> Floats:
    """XGBoost's importance of each column: the total gain of its splits in a quick model."""
    trees = next(grow_trees(rows, targets, weights, 60, max_depth=3, learning_rate=0.1, seed=seed or 0))
    scores = trees.booster.get_score(importance_type="total_gain")
    return np.array([scores.get(f"f{column}", 0) for column in range(rows.shape[1])], np.float64)


class BoostedTrees(ChurnClassifier):
    """XGBoost with small, well-regularised trees: quick to train and to score."""

    def __init__(
        self, n_estimators: int = 100, max_depth: int = 4, learning_rate: float = 0.06, random_state: int | None = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit(self, sample: Sample) -> None:
        settings = {"max_depth": self.max_depth, "learning_rate": self.learning_rate, "seed": self.random_state or 0}
        self.trees_ = next(grow_trees(sample.rows, sample.labels, sample.weights, self.n_estimators, **settings))

    def _log_odds(self, rows: Rows) -> Floats:
        return self.trees_.decision_function(rows)

    def write_graph(self, graph: Graph, rows: str) -> str:
        return self.trees_.write_graph(graph, rows)
