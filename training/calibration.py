"""Turns a model's log-odds into probabilities that hold, without changing the order of any two rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Sample

# Most bends are near the top, because only the riskiest subscribers are alerted.
BEND_QUANTILES = (0.5, 0.9, 0.98, 0.995)
MIN_SLOPE = 0.02
STIFFNESS = 5.0


@dataclass(frozen=True)
class Calibration:
    """A rising broken line from log-odds to log-odds. With few churners it stays straight: Platt's scaling."""

    edges: Floats  # the bends, between -inf and inf
    slopes: Floats
    intercept: float

    @classmethod
    def fit(cls, log_odds: Floats, sample: Sample) -> Self:
        """`log_odds` must come from models that did not see these subscribers."""
        bends = np.unique(np.quantile(log_odds, BEND_QUANTILES, weights=sample.weights, method="inverted_cdf"))
        edges = np.concatenate([[-np.inf], bends, [np.inf]])
        pieces = _pieces(log_odds, edges)
        centre = np.average(pieces, axis=0, weights=sample.weights)
        pieces -= centre
        bending = np.diff(np.eye(len(centre)), axis=0)

        def loss(parameters: Floats) -> tuple[float, Floats]:
            slopes = parameters[1:]
            value, errors = sample.loss_and_errors(parameters[0] + pieces @ slopes)
            # The pull towards a slope of 1 keeps it finite when the classes separate.
            pull = STIFFNESS * bending.T @ bending @ (slopes - 1) + 0.1 * (slopes - 1)
            return value + float(pull @ (slopes - 1)) / 2, np.concatenate([[errors.sum()], errors @ pieces + pull])

        start = np.concatenate([[logit(sample.churn_rate)], np.ones(len(centre))])
        best = minimize(loss, start, jac=True, bounds=[(None, None)] + [(MIN_SLOPE, None)] * len(centre)).x
        return cls(edges, best[1:], float(best[0] - centre @ best[1:]))

    def __call__(self, log_odds: Floats) -> Floats:
        return expit(self.log_odds(log_odds))

    def log_odds(self, log_odds: Floats) -> Floats:
        return _pieces(log_odds, self.edges) @ self.slopes + self.intercept

    def write_graph(self, graph: Graph, log_odds: str) -> str:
        pieces = graph.op("Min", graph.op("Max", log_odds, self.edges[:-1]), self.edges[1:])
        return graph.op("Sigmoid", graph.affine(pieces, self.slopes[:, None], self.intercept))


def _pieces(log_odds: Floats, edges: Floats) -> Floats:
    return np.clip(log_odds[:, None], edges[:-1], edges[1:])
