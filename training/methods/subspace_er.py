"""Random subspaces fused by evidential reasoning, after Yang, Wang and Wang."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from churnwatch.training.complaint_folds import grouped_folds
from churnwatch.training.methods.base import EDGE, ChurnClassifier, check_choice, log_odds_of, write_log_odds_of
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.subspace_er_fusion import Floats, evidence_strength, fit_weights, fuse, write_fuse
from churnwatch.training.methods.subspace_er_members import MEMBERS, Labels

FUSIONS = ("er", "weighted", "majority")
_REACH = 10.0  # inputs further outside the training range than this many widths count as this far


class SubspaceER(ChurnClassifier):
    """`n_members` classifiers, each on a random `share` of the features, for any number of classes.

    `member` is svm, tree or neighbours. `fusion` is er (the evidential reasoning rule), weighted (a vote weighted by
    accuracy) or majority. Reliabilities, weights and the SVMs' probabilities are fitted on `cv` folds' held-out
    outputs. Features are scaled to [0, 1], and missing ones take the mean.
    """

    def __init__(
        self,
        n_members: int = 15,
        share: float = 0.8,
        member: str = "svm",
        fusion: str = "er",
        cv: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.n_members = n_members
        self.share = share
        self.member = member
        self.fusion = fusion
        self.cv = cv
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_choice("member", self.member, tuple(MEMBERS))
        check_choice("fusion", self.fusion, FUSIONS)
        if not (isinstance(self.share, Real) and 0 < float(self.share) <= 1):
            raise ValueError(f"`share` must be above 0 and at most 1, not {self.share!r}.")
        for name, value, least in (("n_members", self.n_members, 1), ("cv", self.cv, 2)):
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"`{name}` must be a whole number from {least}, not {value!r}.")
        check_random_state(self.random_state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        self.check_parameters()
        rows, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        check_consistent_length(rows, sample_weight, groups)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        if weights.shape != y.shape or not weights.any():
            raise ValueError("`sample_weight` must hold one weight a row, and not all of them zero.")
        kept = weights > 0
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        self.classes_, labels = np.unique(y[kept], return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The labels hold only one class.")
        known = np.ma.masked_invalid(rows[kept].astype(np.float64))
        self.mean_, self.low_ = known.mean(axis=0).filled(0), known.min(axis=0).filled(0)
        self.width_ = known.max(axis=0).filled(0) - self.low_
        self.width_[self.width_ == 0] = 1
        self._fit_members(self._scaled(rows[kept]), labels, weights[kept] / weights[kept].mean(), groups[kept])
        return self

    def _fit_members(self, rows: Floats, labels: Labels, weights: Floats, groups: NDArray[Any]) -> None:
        random = check_random_state(self.random_state)
        seed = random.randint(2**31 - 1)
        size = max(1, round(self.share * rows.shape[1]))
        self.subspaces_ = np.sort([random.permutation(rows.shape[1])[:size] for _ in range(self.n_members)])
        everything = np.arange(len(labels))
        # A class of one row can't be held out.
        folds = grouped_folds(labels, groups, self.cv, seed) if np.bincount(labels).min() > 1 else [(everything,) * 2]
        order = np.argsort(np.concatenate([test for _, test in folds]))
        make = MEMBERS[self.member]
        self.members_, self.links_, beliefs = [], [], []
        for number, columns in enumerate(self.subspaces_):
            part = rows[:, columns]
            held_out = np.concatenate(
                [make(part[fit], labels[fit], weights[fit], seed + number).outputs(part[test]) for fit, test in folds]
            )[order]
            self.members_.append(make(part, labels, weights, seed + number))
            self.links_.append(_fit_link(held_out, labels, weights) if self.member == "svm" else None)
            beliefs.append(_belief(held_out, self.links_[-1]))
        stacked = np.stack(beliefs, axis=1)
        accuracy = np.average(stacked.argmax(axis=2) == labels[:, None], axis=0, weights=weights)
        self.reliability_ = accuracy.clip(1e-3, 1 - 1e-3)
        self.weights_ = fit_weights(stacked, labels, self.reliability_)

    def _scaled(self, rows: NDArray[np.float32]) -> Floats:
        return ((np.where(np.isnan(rows), self.mean_, rows) - self.low_) / self.width_).clip(-_REACH, _REACH)

    def beliefs(self, X: Any) -> Floats:
        """Each member's probabilities, as (rows, members, classes)."""
        check_is_fitted(self)
        rows = self._scaled(validate_data(self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False))
        parts = zip(self.members_, self.subspaces_, self.links_, strict=True)
        return np.stack([_belief(member.outputs(rows[:, columns]), link) for member, columns, link in parts], axis=1)

    def combine(self, beliefs: Floats, fusion: str) -> Floats:
        """A vote gives each class its share of the votes."""
        if fusion == "er":
            return fuse(beliefs, evidence_strength(self.weights_, self.reliability_))
        return self._vote_shares(fusion) @ np.eye(beliefs.shape[2])[beliefs.argmax(axis=2)]

    def _vote_shares(self, fusion: str) -> Floats:
        votes = self.reliability_ if fusion == "weighted" else np.ones(len(self.members_))
        return votes / votes.sum()

    def predict_proba(self, X: Any) -> Floats:
        return self.combine(self.beliefs(X), self.fusion)

    def predict(self, X: Any) -> NDArray[Any]:
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second of two classes, or else the log of each class's probability."""
        probabilities = self.predict_proba(X)
        return log_odds_of(probabilities[:, 1]) if len(self.classes_) == 2 else np.log(probabilities + EDGE)

    def write_probabilities(self, graph: Graph, rows: str) -> str:
        """Add `predict_proba` to the graph, in doubles."""
        filled = graph.op("Where", graph.op("IsNaN", rows), self.mean_, graph.double(rows))
        scaled = graph.op("Clip", graph.op("Div", graph.op("Sub", filled, self.low_), self.width_), -_REACH, _REACH)
        beliefs = []
        for member, columns, link in zip(self.members_, self.subspaces_, self.links_, strict=True):
            outputs = member.write_outputs(graph, graph.columns(scaled, columns))
            beliefs.append(graph.op("Softmax", graph.affine(outputs, *link), axis=1) if link else outputs)
        if self.fusion == "er":
            return write_fuse(graph, beliefs, evidence_strength(self.weights_, self.reliability_))
        votes = [
            graph.op("Gather", share * np.eye(len(self.classes_)), graph.op("ArgMax", belief, axis=1, keepdims=0))
            for belief, share in zip(beliefs, self._vote_shares(self.fusion), strict=True)
        ]
        return graph.op("Sum", *votes)

    def write_graph(self, graph: Graph, rows: str) -> str:
        probabilities = self.write_probabilities(graph, rows)
        if len(self.classes_) == 2:
            return write_log_odds_of(graph, graph.columns(probabilities, [1]))
        return graph.op("Log", graph.op("Add", probabilities, EDGE))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = True
        return tags


def _fit_link(margins: Floats, labels: Labels, weights: Floats) -> tuple[Floats, Floats]:
    """Platt scaling, for any number of classes: logistic regression on the margins."""
    return scores_per_class(LogisticRegression(tol=1e-3, max_iter=500).fit(margins, labels, weights))


def _belief(outputs: Floats, link: tuple[Floats, Floats] | None) -> Floats:
    return softmax(outputs @ link[0] + link[1], axis=1) if link else outputs


def scores_per_class(model: Any) -> tuple[Floats, Floats]:
    """A linear model's weights and bias with a column for each class; scikit-learn keeps one for two classes."""
    spread = np.array([[-0.5, 0.5]]) if len(model.coef_) == 1 else np.eye(len(model.coef_))
    return model.coef_.T @ spread, model.intercept_ @ spread
