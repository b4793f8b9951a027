"""Labelled, weighted rows, and the ways to cut them without splitting a subscriber."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from churnwatch.training import metrics

Rows = NDArray[np.float32]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# A churner's many rows show different moments, so they are worth more than one row, but far less than their number.
ROWS_WORTH_OF_A_CHURNER = 3


@dataclass(frozen=True)
class Sample:
    rows: Rows
    labels: NDArray[Any]  # 1 for churn; a probability when one model teaches another
    weights: Floats
    groups: Indices
    times: Floats

    @classmethod
    def of(cls, rows: Any, labels: Any, weights: Any = None, groups: Any = None, times: Any = None) -> Self:
        count = len(rows)
        return cls(
            np.ascontiguousarray(rows, np.float32),
            np.asarray(labels, np.intp),
            np.ones(count) if weights is None else np.asarray(weights, np.float64),
            np.arange(count) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1],
            np.zeros(count) if times is None else np.asarray(times).astype(np.float64),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(part[index] for part in (self.rows, self.labels, self.weights, self.groups, self.times)))

    def with_rows(self, rows: Any) -> Self:
        return replace(self, rows=rows)

    def distinct(self, label: int) -> int:
        """How many subscribers have a row with this label."""
        return len(np.unique(self.groups[self.labels == label]))

    @property
    def churn_rate(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    @property
    def evidence(self) -> float:
        """About the number of cases in the rarer class."""
        return float(self.weights.sum() * self.churn_rate * (1 - self.churn_rate))

    def weighted_by_evidence(self) -> Self:
        """Rescale the weights to count independent cases, so that penalties hold against near-copies."""
        cases = min(self.labels.sum(), ROWS_WORTH_OF_A_CHURNER * self.distinct(1))
        return replace(self, weights=self.weights * cases / (self.weights @ self.labels))

    def balanced_weights(self) -> Floats:
        """Weights of mean 1 under which both classes weigh the same."""
        return self.weights / np.bincount(self.labels, self.weights)[self.labels] * len(self) / 2

    def thinned(self, limit: int, seed: int | None) -> Self:
        """About `limit` rows, light rows and the larger class going first, reweighted to stand for the rest."""
        if len(self) <= limit:
            return self
        totals = np.bincount(self.labels, self.weights)
        priority = self.weights / np.sqrt(totals)[self.labels]
        chance = np.zeros(len(self))
        for _ in range(5):  # rows that are certain to stay free some of the allowance for the others
            unsure = chance < 1
            chance[unsure] = np.minimum(1, priority[unsure] * (limit - (~unsure).sum()) / priority[unsure].sum())
        kept = np.random.default_rng([seed or 0, len(self)]).random(len(self)) < chance
        return replace(self[kept], weights=self.weights[kept] / chance[kept])

    def folds(self, count: int, seed: int | None) -> list[NDArray[np.bool_]]:
        """The rows that each fold holds out: whole subscribers, with like shares of churners and of each period."""
        _, first, groups = np.unique(self.groups, return_index=True, return_inverse=True)
        churned = np.bincount(groups, self.labels) > 0
        last_seen = self.times[first]
        np.maximum.at(last_seen, groups, self.times)
        order = np.lexsort((np.random.default_rng(seed).random(len(first)), last_seen, churned))
        fold_of_group = np.argsort(order) % count
        return [fold_of_group[groups] == fold for fold in range(count)]

    def split(self, seed: int | None) -> tuple[Self, Self]:
        """Three quarters to train on and one to validate on; or all for both, if a class is too small to share."""
        held_out = self.folds(4, seed)[0]
        parts = self[~held_out], self[held_out]
        return parts if all(0 < part.labels.sum() < len(part) for part in parts) else (self, self)

    def favouring_recent(self) -> Self:
        """The newest rows weigh three times the oldest, because the model will be used on later time still."""
        span = np.ptp(self.times)
        return replace(self, weights=self.weights * (0.5 + (self.times - self.times.min()) / span)) if span else self

    def auc(self, scores: Any) -> float:
        return metrics.auc(self.labels, scores, self.weights)

    def log_loss(self, probabilities: Any) -> float:
        return self.loss_and_errors(logit(np.clip(probabilities, 1e-12, 1 - 1e-12)))[0] / float(self.weights.sum())

    def loss_and_errors(self, log_odds: Floats) -> tuple[float, Floats]:
        """The total cross-entropy, and its derivative by each row's log-odds."""
        loss = self.weights @ (np.logaddexp(0, log_odds) - self.labels * log_odds)
        return float(loss), self.weights * (expit(log_odds) - self.labels)
