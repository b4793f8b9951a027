"""How good churn probabilities are, on weighted rows, with intervals that resample whole subscribers."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RESAMPLES = 200


class Estimate(msgspec.Struct, frozen=True):
    """A figure and its 95% interval. NaN where it is undefined, as AUC is without churners."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return "n/a" if np.isnan(self.value) else f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    def __str__(self) -> str:
        return format(self)


class Quality(msgspec.Struct, frozen=True):
    """The last four figures describe the riskiest `top_share` of the weight."""

    rows: int
    churners: int
    churn_rate: float
    top_share: float
    auc: Estimate
    average_precision: Estimate
    brier: Estimate
    observed_over_predicted: Estimate
    top_precision: Estimate
    top_recall: Estimate
    top_lift: Estimate
    top_observed_over_predicted: Estimate


class Ranking:
    """Rows from the highest score down, with ties as one step, so that reweighting needs no new sort."""

    def __init__(self, labels: Any, scores: Any) -> None:
        self._labels = np.asarray(labels, np.float64)
        negated, self._steps = np.unique(-np.asarray(scores, np.float64), return_inverse=True)
        self.scores = -negated

    def totals(self, weights: Any = None) -> tuple[Floats, Floats, Floats]:
        """Running totals from zero: weight, churned weight and predicted churn."""
        weights = np.ones(len(self._labels)) if weights is None else weights
        everyone = np.bincount(self._steps, weights)
        churned = np.bincount(self._steps, weights * self._labels)
        return _running(everyone), _running(churned), _running(everyone * self.scores)


def evaluate(
    labels: Any, probabilities: Any, weights: Any = None, groups: Any = None, *, top_share: float = 0.1
) -> Quality:
    """AUC, average precision and the top share's precision, recall and lift hold for any score that ranks."""
    labels, probabilities = np.asarray(labels, np.float64), np.asarray(probabilities, np.float64)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, np.float64)
    ranking = Ranking(labels, probabilities)
    squared_errors = (probabilities - labels) ** 2

    def figures(weights: Floats) -> list[float]:
        everyone, churned, predicted = totals = ranking.totals(weights)
        top, top_churned, top_predicted = (np.interp(top_share * everyone[-1], everyone, total) for total in totals)
        return [
            _auc(totals),
            np.nansum(np.diff(churned) * churned[1:] / everyone[1:]) / churned[-1],
            weights @ squared_errors / everyone[-1],
            churned[-1] / predicted[-1],
            top_churned / top,
            top_churned / churned[-1],
            top_churned / churned[-1] / top_share,
            top_churned / top_predicted,
        ]

    churners = labels.sum() if groups is None else len(np.unique(np.asarray(groups)[labels == 1]))
    rate = float(weights @ labels / (weights.sum() or 1))
    return Quality(len(labels), int(churners), rate, top_share, *bootstrap(figures, weights, groups))


def auc(labels: Any, scores: Any, weights: Any = None) -> float:
    return float(_auc(Ranking(labels, scores).totals(weights)))


def auc_difference(labels: Any, first: Any, second: Any, weights: Any, groups: Any = None) -> Estimate:
    """The AUC of the first scores less that of the second, on the same rows."""
    one, other = Ranking(labels, first), Ranking(labels, second)
    return bootstrap(lambda weights: [_auc(one.totals(weights)) - _auc(other.totals(weights))], weights, groups)[0]


def bootstrap(figures: Callable[[Floats], Any], weights: Any, groups: Any = None) -> list[Estimate]:
    """An estimate for each number in `figures(weights)`, which is called again with each resample's weights.

    >>> [mean] = bootstrap(lambda weights: [np.average([0, 1, 1, 1], weights=weights)], np.ones(4))
    >>> mean.value
    0.75
    """
    weights = np.asarray(weights, np.float64)
    members = np.arange(len(weights)) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    count = members.max(initial=-1) + 1
    random = np.random.default_rng(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        values = figures(weights)
        draws = (np.bincount(random.integers(count or 1, size=count), minlength=count) for _ in range(RESAMPLES))
        resampled = np.array([figures(weights * times_drawn[members]) for times_drawn in draws], np.float64)
    return [_estimate(value, column[np.isfinite(column)]) for value, column in zip(values, resampled.T, strict=True)]


def _auc(totals: tuple[Floats, Floats, Floats]) -> float:
    everyone, churned, _ = totals
    return np.trapezoid(churned, everyone - churned) / (churned[-1] * (everyone - churned)[-1])


def _estimate(value: float, resampled: Floats) -> Estimate:
    if not np.isfinite(value) or not len(resampled):
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(float(value), *np.quantile(resampled, [0.025, 0.975]).tolist())


def _running(values: Any) -> Floats:
    return np.concatenate([[0], np.cumsum(values)])
