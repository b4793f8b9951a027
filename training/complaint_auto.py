"""The default for complaints: linear models of word and character n-grams, blended on out-of-fold scores.

Every member is linear, so the whole blend is one row of weights a term and costs what a single member does.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB
from sklearn.svm import LinearSVC

from churnwatch.features.text import PIECE, Vocabulary
from churnwatch.training.complaint_calibration import Blend, Flags, Floats, Labels, blend_out_of_fold
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.complaint_embeddings import EmbeddingModel
from churnwatch.training.complaint_export import TicketGraph
from churnwatch.training.complaint_folds import grouped_folds
from churnwatch.training.leaderboard import Progress
from churnwatch.training.methods.subspace_er import scores_per_class

FOLDS = 5


class Linear(NamedTuple):
    weights: Floats  # (inputs, causes)
    bias: Floats

    def scores(self, rows: Any) -> Floats:
        return rows @ self.weights + self.bias


class Member(NamedTuple):
    name: str
    reads: str  # "terms" or "embedding"
    fit: Callable[[Any, Labels], Linear]


class NgramBlend:
    method = "auto"
    max_tickets = 50_000

    def __init__(self, embeddings: EmbeddingModel | None = None) -> None:
        self._embeddings = embeddings
        self.files = embeddings.files if embeddings else {}

    def fit(self, tickets: LabelledTickets, progress: Progress) -> Self:
        self.vocabulary = Vocabulary.fit(tickets.texts)
        self._members = _members(self.vocabulary, self._embeddings is not None)
        rows, labels = self._rows(tickets.texts), tickets.labels
        folds = grouped_folds(labels, tickets.groups, FOLDS)
        scores = np.empty((len(tickets), len(self._members), len(tickets.causes)))
        self._fitted = []
        for number, (name, reads, fit) in enumerate(self._members):
            progress(f"Fitting {number + 1} of {len(self._members)}: {name}")
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                for train, test in folds:
                    scores[test, number] = fit(rows[reads][train], labels[train]).scores(rows[reads][test])
                self._fitted.append(fit(rows[reads], labels))
        self._blend = Blend().fit(scores, tickets.flags, labels)

        # The members are shown on text alone, so that the table says what the flags add.
        no_flags = np.full_like(tickets.flags, np.nan)
        self.candidates = {
            member.name: blend_out_of_fold(scores[:, [number]], no_flags, labels, folds)
            for number, member in enumerate(self._members)
        }
        self.out_of_fold = self.candidates["blend"] = blend_out_of_fold(scores, no_flags, labels, folds)
        if not np.isnan(tickets.flags).all():
            self.out_of_fold = blend_out_of_fold(scores, tickets.flags, labels, folds)
            self.candidates["blend with flags"] = self.out_of_fold
        return self

    def predict_proba(self, texts: Sequence[str], flags: Flags) -> Floats:
        rows = self._rows(texts)
        scores = [model.scores(rows[member.reads]) for member, model in zip(self._members, self._fitted, strict=True)]
        return self._blend.predict_proba(np.stack(scores, axis=1), flags)

    def write_graph(self, graph: TicketGraph) -> str:
        bias = self._blend.weights @ np.stack([model.bias for model in self._fitted])
        scores = graph.op("Add", graph.sum_of_terms(self.weights_of("terms")), bias)
        if self._embeddings:
            weights = self.weights_of("embedding")
            scores = graph.affine(graph.embedding(len(weights)), weights, scores)
        return graph.calibrated(scores, self._blend)

    def weights_of(self, reads: str) -> Floats:
        parts = zip(self._blend.weights, self._members, self._fitted, strict=True)
        return np.sum([share * model.weights for share, member, model in parts if member.reads == reads], axis=0)

    def _rows(self, texts: Sequence[str]) -> dict[str, Any]:
        rows = {"terms": term_matrix(self.vocabulary, texts)}
        return rows | {"embedding": self._embeddings(texts)} if self._embeddings else rows


def term_matrix(vocabulary: Vocabulary, texts: Sequence[str]) -> Any:
    return csr_matrix(tuple(vocabulary.encode(texts)), (len(texts), len(vocabulary)), dtype=np.float64)


def _members(vocabulary: Vocabulary, embeddings: bool) -> list[Member]:
    words = (vocabulary.hashes & np.uint64(3)) != PIECE
    words[0] = True
    members = [
        Member("SVM, words", "terms", partial(_on_columns, _svm, words)),
        Member("SVM, words and characters", "terms", _svm),
        Member("SVM on Bayes ratios", "terms", _svm_on_bayes_ratios),
        Member("complement naive Bayes", "terms", _complement_bayes),
    ]
    return [*members, Member("logistic, embeddings", "embedding", _logistic)] if embeddings else members


def _linear_svm(**parameters: Any) -> LinearSVC:
    return LinearSVC(dual=True, tol=0.05, max_iter=100, random_state=0, **parameters)


def _svm(rows: Any, labels: Labels) -> Linear:
    return Linear(*scores_per_class(_linear_svm(C=0.3, class_weight="balanced").fit(rows, labels)))


def _logistic(rows: Floats, labels: Labels) -> Linear:
    return Linear(*scores_per_class(LogisticRegression(C=4, class_weight="balanced", tol=1e-3).fit(rows, labels)))


def _complement_bayes(rows: Any, labels: Labels) -> Linear:
    weights = ComplementNB(alpha=0.3).fit(rows, labels).feature_log_prob_.T
    return Linear(weights - weights.mean(axis=1, keepdims=True), np.zeros(weights.shape[1]))


def _svm_on_bayes_ratios(rows: Any, labels: Labels) -> Linear:
    """Wang and Manning (2012): for each cause, scale a term by how much likelier it is there than elsewhere."""
    causes = labels.max() + 1
    counts = (rows != 0).T @ np.eye(causes)[labels]
    inside, outside = counts + 1, counts.sum(axis=1, keepdims=True) - counts + 1
    ratios = np.log(inside / inside.sum(axis=0)) - np.log(outside / outside.sum(axis=0))
    weights, bias = np.empty_like(ratios), np.empty(causes)
    scaled = rows.copy()
    for cause in range(causes):
        scaled.data = rows.data * ratios[rows.indices, cause]
        model = _linear_svm(C=0.3).fit(scaled, labels == cause)
        weights[:, cause], bias[cause] = model.coef_[0] * ratios[:, cause], model.intercept_[0]
    return Linear(weights, bias)


def _on_columns(fit: Callable[[Any, Labels], Linear], columns: Any, rows: Any, labels: Labels) -> Linear:
    narrow = fit(rows[:, columns], labels)
    weights = np.zeros((len(columns), len(narrow.bias)))
    weights[columns] = narrow.weights
    return Linear(weights, narrow.bias)
