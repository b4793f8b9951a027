"""`xgboost`: gradient-boosted trees."""

from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.special import logit

from churnwatch.training.methods.base import ChurnClassifier
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Rows, Sample
from churnwatch.training.methods.trees import boosted_trees, write_trees


class BoostedTrees(ChurnClassifier):
    """XGBoost with defaults that suit churn's weak signal: small trees, sampled rows and columns, damped leaves."""

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int = 4,
        learning_rate: float = 0.06,
        min_child_weight: float = 5,
        reg_lambda: float = 20,
        subsample: float = 0.7,
        colsample_bynode: float = 0.4,
        max_bin: int = 64,
        random_state: int | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.min_child_weight = min_child_weight
        self.reg_lambda = reg_lambda
        self.subsample = subsample
        self.colsample_bynode = colsample_bynode
        self.max_bin = max_bin
        self.random_state = random_state

    def _fit(self, sample: Sample) -> None:
        self.base_score_ = float(np.float32(sample.churn_rate))
        settings = self.get_params() | {"objective": "binary:logistic", "base_score": self.base_score_}
        rounds = settings.pop("n_estimators")
        settings["seed"] = settings.pop("random_state") or 0
        matrix = xgboost.QuantileDMatrix(sample.rows, sample.labels, weight=sample.weights, max_bin=self.max_bin)
        self.booster_ = xgboost.train(settings, matrix, rounds)

    def _log_odds(self, rows: Rows) -> NDArray[Any]:
        return self.booster_.inplace_predict(rows, predict_type="margin")

    def write_graph(self, graph: Graph, rows: str) -> str:
        return graph.op("Add", write_trees(graph, rows, boosted_trees(self.booster_)), logit(self.base_score_))
