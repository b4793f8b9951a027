"""What every churn method is: a scikit-learn classifier that can write itself into an ONNX graph."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Rows, Sample

# Averaged probabilities are kept this far from 0 and 1, so that their log-odds are finite.
EDGE = 1e-4


class ChurnClassifier(ClassifierMixin, BaseEstimator):
    """Takes NaN for missing values. Rows that share a group are never split between fitting and validating."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        rows, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")
        if (kind := type_of_target(y, raise_unknown=True)) != "binary":
            raise ValueError(f"Only binary classification is supported. The type of the target is {kind}.")
        check_consistent_length(rows, sample_weight, groups)
        self.classes_, labels = np.unique(y, return_inverse=True)
        sample = Sample.of(rows, labels, sample_weight, groups)
        if sample.weights.shape != y.shape or not sample.weights.any():
            raise ValueError("`sample_weight` must hold one weight a row, and not all of them zero.")
        sample = sample if sample.weights.all() else sample[sample.weights > 0]
        if not 0 < sample.labels.sum() < len(sample):
            raise ValueError("The labels hold only one class.")
        self._fit(sample)
        return self

    def learn(self, sample: Sample) -> Self:
        return self.fit(sample.rows, sample.labels, sample.weights, sample.groups)

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second class, before calibration."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False)
        return self._log_odds(rows).astype(np.float64)

    def predict_proba(self, X: Any) -> Floats:
        churn = expit(self.decision_function(X))
        return np.column_stack([1 - churn, churn])

    def predict(self, X: Any) -> NDArray[Any]:
        churns = self.decision_function(X) > 0
        return self.classes_[churns.astype(int)]

    def write_graph(self, graph: Graph, rows: str) -> str:
        """Add `decision_function` to the graph, as a column of doubles."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError

    def _log_odds(self, rows: Rows) -> NDArray[Any]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags


def log_odds_of(probability: Floats) -> Floats:
    return logit(np.clip(probability, EDGE, 1 - EDGE))


def write_log_odds_of(graph: Graph, probability: str) -> str:
    clipped = graph.op("Clip", probability, EDGE, 1 - EDGE)
    return graph.op("Log", graph.op("Div", clipped, graph.op("Sub", 1.0, clipped)))


def check_choice(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(str, choices))}, not {value!r}.")
