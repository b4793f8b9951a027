"""`iga-bp`: a small network started by an adaptive genetic algorithm (Yu, Xue, An and Xia)."""

from typing import Any, Literal

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from churnwatch.training.methods.base import ChurnClassifier, check_choice
from churnwatch.training.methods.genetic import ADAPTIVE, FIXED, evolve
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Rows, Sample
from churnwatch.training.methods.scaling import Scaling
from churnwatch.training.methods.selection import most_associated

SEARCHED_SIZES = range(4, 14)
FITNESS_ROWS = 1000
# A trace of weight decay keeps the weights finite, and the problem determined when there are few rows.
DECAY = 0.02
# The linear output estimates a probability. This is the logistic curve's tangent at one half, which keeps its order.
LOG_ODDS_SLOPE = 4.0


class IGABP(ChurnClassifier):
    """One sigmoid layer and a linear output, trained by Levenberg-Marquardt with both classes weighing the same.

    `start` is "adaptive", "fixed" (a genetic algorithm with fixed rates) or "random". `hidden="search"` tries 4 to 13
    units on held-out rows. Evolution stops early at a mean squared error of `target_error`.
    """

    def __init__(
        self,
        n_inputs: int = 6,
        hidden: int | Literal["search"] = 8,
        start: Literal["adaptive", "fixed", "random"] = "adaptive",
        generations: int = 100,
        target_error: float = 0.01,
        max_iter: int = 60,
        random_state: int | None = 0,
    ) -> None:
        self.n_inputs = n_inputs
        self.hidden = hidden
        self.start = start
        self.generations = generations
        self.target_error = target_error
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, sample: Sample) -> None:
        check_choice("start", self.start, ("adaptive", "fixed", "random"))
        self.scaling_ = Scaling.min_max(sample.rows, most_associated(sample, self.n_inputs))
        sample = sample.with_rows(self.scaling_(sample.rows))
        if isinstance(self.hidden, str):
            check_choice("hidden", self.hidden, ["search"])
            training, validation = sample.split(self.random_state)
            errors = {size: mean_squared_errors(self._train(training, size), validation) for size in SEARCHED_SIZES}
            self.hidden_ = min(errors, key=errors.__getitem__)
        else:
            self.hidden_ = self.hidden
        self.weights_ = self._train(sample, self.hidden_)

    def _train(self, sample: Sample, hidden: int) -> Floats:
        random = np.random.default_rng(self.random_state)
        genes = (sample.rows.shape[1] + 2) * hidden + 1
        if self.start == "random":
            start, self.evolution_ = random.uniform(-1, 1, genes), list[float]()
        else:
            few = sample.thinned(FITNESS_ROWS, self.random_state)
            few = few.with_rows(few.rows.astype(np.float32))
            start, self.evolution_ = evolve(
                lambda population: mean_squared_errors(population.astype(np.float32), few),
                genes,
                ADAPTIVE if self.start == "adaptive" else FIXED,
                self.generations,
                self.target_error,
                random,
            )
        roots = np.sqrt(sample.balanced_weights())
        result = least_squares(
            lambda weights: np.concatenate([(outputs(weights, sample.rows) - sample.labels) * roots, DECAY * weights]),
            start,
            lambda weights: np.vstack([jacobian(weights, sample.rows) * roots[:, None], DECAY * np.eye(genes)]),
            method="lm",
            x_scale=1.0,
            ftol=1e-4,
            max_nfev=self.max_iter,
        )
        self.n_iter_ = result.njev
        return result.x

    def _log_odds(self, rows: Rows) -> Floats:
        return LOG_ODDS_SLOPE * (outputs(self.weights_, self.scaling_(rows)) - 0.5)

    def write_graph(self, graph: Graph, rows: str) -> str:
        first, first_bias, second, second_bias = unpack(self.weights_, len(self.scaling_.columns))
        hidden = graph.op("Sigmoid", graph.affine(self.scaling_.write_graph(graph, rows), first.T, first_bias))
        return graph.affine(hidden, LOG_ODDS_SLOPE * second[:, None], LOG_ODDS_SLOPE * (second_bias - 0.5))


def unpack(weights: Any, inputs: int) -> list[Any]:
    """The layers of one chromosome, or of each in a population."""
    hidden = weights.shape[-1] // (inputs + 2)
    first, *rest = np.split(weights, np.cumsum([hidden * inputs, hidden, hidden]), axis=-1)
    return [first.reshape(*weights.shape[:-1], hidden, inputs), *rest]


def outputs(weights: Any, rows: Any) -> Any:
    first, first_bias, second, second_bias = unpack(weights, rows.shape[1])
    # The sigmoid as (1 + tanh(x / 2)) / 2, which NumPy vectorises: a population's pass is several times quicker.
    halves = (first / 2) @ rows.T
    halves += first_bias[..., None] / 2
    swings = (second[..., None, :] @ np.tanh(halves, out=halves))[..., 0, :]
    return (swings + second.sum(axis=-1, keepdims=True)) / 2 + second_bias


def mean_squared_errors(weights: Any, sample: Sample) -> Any:
    return (outputs(weights, sample.rows) - sample.labels) ** 2 @ sample.balanced_weights() / len(sample)


def jacobian(weights: Floats, rows: Any) -> Floats:
    """Each row's output, differentiated by each weight."""
    first, first_bias, second, _ = unpack(weights, rows.shape[1])
    hidden = expit(rows @ first.T + first_bias)
    slopes = hidden * (1 - hidden) * second
    by_first = (slopes[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
    return np.column_stack([by_first, slopes, hidden, np.ones(len(rows))])
