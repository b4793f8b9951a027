"""The five classifiers of `fisher-risk`, each with the preparation that suits it."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Indices, Rows, Sample
from churnwatch.training.methods.scaling import Scaling
from churnwatch.training.methods.trees import probability_trees, write_trees

BINS = 10


class Member:
    """A fitted classifier. It learns from standardised columns with the mean in their gaps, so the mean is zero."""

    def __init__(self, sample: Sample, columns: Indices, seed: int | None) -> None:
        self.columns = columns
        self.scaling = Scaling.standard(sample.rows, columns)
        self._fit(self.scaling(sample.rows), sample, seed)

    def probability(self, rows: Rows) -> Floats:
        return self.from_scaled(self.scaling(rows))

    def write_graph(self, graph: Graph, rows: str) -> str:
        return self._write(graph, self.scaling.write_graph(graph, rows))

    def from_scaled(self, scaled: Floats) -> Floats:
        raise NotImplementedError

    def _fit(self, scaled: Floats, sample: Sample, seed: int | None) -> None:
        raise NotImplementedError

    def _write(self, graph: Graph, scaled: str) -> str:
        raise NotImplementedError


class Bins:
    """Equal-frequency bins. A value's steps say which edges it is above, and their count is its bin."""

    def __init__(self, scaled: Floats) -> None:
        self.edges = np.full((scaled.shape[1], BINS - 1), np.inf)
        for edges, column in zip(self.edges, scaled.T, strict=True):
            distinct = np.unique(np.quantile(column, np.arange(1, BINS) / BINS, method="lower"))
            edges[: len(distinct)] = distinct

    def codes(self, scaled: Floats) -> Indices:
        return (scaled[:, :, None] > self.edges).sum(axis=2)

    def steps(self, scaled: Floats) -> Any:
        return (scaled[:, :, None] > self.edges).reshape(len(scaled), -1)[:, np.isfinite(self.edges).ravel()]

    def write_codes(self, graph: Graph, scaled: str) -> str:
        above = graph.op("Greater", graph.op("Unsqueeze", scaled, np.array([2])), self.edges)
        return graph.op("ReduceSum", graph.single(above), np.array([2]), keepdims=0)

    def write_steps(self, graph: Graph, scaled: str) -> str:
        used = np.isfinite(self.edges)
        return graph.double(graph.op("Greater", graph.columns(scaled, np.nonzero(used)[0]), self.edges[used]))


class NaiveBayes(Member):
    def _fit(self, scaled: Floats, sample: Sample, seed: int | None) -> None:
        self.bins = Bins(scaled)
        self.model = CategoricalNB(min_categories=BINS).fit(self.bins.codes(scaled), sample.labels, sample.weights)

    def from_scaled(self, scaled: Floats) -> Floats:
        return self.model.predict_proba(self.bins.codes(scaled))[:, 1]

    def _write(self, graph: Graph, scaled: str) -> str:
        evidence = np.array([churn - stay for stay, churn in self.model.feature_log_prob_])
        rises = np.diff(evidence)[np.isfinite(self.bins.edges)]
        lowest = evidence[:, 0].sum() + np.diff(self.model.class_log_prior_)
        return graph.op("Sigmoid", graph.affine(self.bins.write_steps(graph, scaled), rises[:, None], lowest))


class LinearSVM(Member):
    def _fit(self, scaled: Floats, sample: Sample, seed: int | None) -> None:
        self.bins = Bins(scaled)
        steps = self.bins.steps(scaled)
        self.model = LinearSVC(C=0.01, tol=1e-2, dual=False).fit(steps, sample.labels, sample.weights)
        margins = self.model.decision_function(steps)[:, None]
        self.platt = LogisticRegression().fit(margins, sample.labels, sample.weights)

    def from_scaled(self, scaled: Floats) -> Floats:
        return self.platt.predict_proba(self.model.decision_function(self.bins.steps(scaled))[:, None])[:, 1]

    def _write(self, graph: Graph, scaled: str) -> str:
        margins = graph.affine(self.bins.write_steps(graph, scaled), self.model.coef_.T, self.model.intercept_)
        return graph.op("Sigmoid", graph.affine(margins, self.platt.coef_, self.platt.intercept_))


class Logistic(Member):
    def _fit(self, scaled: Floats, sample: Sample, seed: int | None) -> None:
        self.model = LogisticRegression(C=0.1, solver="newton-cholesky").fit(scaled, sample.labels, sample.weights)

    def from_scaled(self, scaled: Floats) -> Floats:
        return expit(self.model.decision_function(scaled))

    def _write(self, graph: Graph, scaled: str) -> str:
        return graph.op("Sigmoid", graph.affine(scaled, self.model.coef_.T, self.model.intercept_))


class Tree(Member):
    def _fit(self, scaled: Floats, sample: Sample, seed: int | None) -> None:
        self.bins = Bins(scaled)
        self.model = DecisionTreeClassifier(min_weight_fraction_leaf=0.02, random_state=seed)
        self.model.fit(self.bins.codes(scaled), sample.labels, sample.weights)

    def from_scaled(self, scaled: Floats) -> Floats:
        return self.model.predict_proba(self.bins.codes(scaled))[:, 1]

    def _write(self, graph: Graph, scaled: str) -> str:
        return write_trees(graph, self.bins.write_codes(graph, scaled), probability_trees([self.model]))


class Forest(Member):
    def _fit(self, scaled: Floats, sample: Sample, seed: int | None) -> None:
        self.model = RandomForestClassifier(
            min_weight_fraction_leaf=0.004, max_samples=min(len(sample), 15_000), random_state=seed
        ).fit(scaled, sample.labels, sample.weights)

    def from_scaled(self, scaled: Floats) -> Floats:
        return self.model.predict_proba(scaled)[:, 1]

    def _write(self, graph: Graph, scaled: str) -> str:
        return write_trees(graph, graph.single(scaled), probability_trees(self.model.estimators_))


MEMBERS: dict[str, type[Member]] = {
    "naive-bayes": NaiveBayes,
    "svm": LinearSVM,
    "logistic": Logistic,
    "tree": Tree,
    "forest": Forest,
}
