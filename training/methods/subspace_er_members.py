"""The members of a random-subspace ensemble. Each gives raw outputs, and can write them into an ONNX graph."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn import config_context
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.trees import probability_trees, write_trees

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]
_MAX_KERNEL_ROWS = 6_000  # up to here the whole kernel matrix is held, which is several times faster


class SvmMember:
    """An RBF SVM. Its outputs are the margins between each pair of classes."""

    def __init__(self, rows: Floats, labels: Labels, weights: Floats, seed: int) -> None:
        gamma = 1 / (rows.shape[1] * rows.var()) if rows.var() else 1.0
        # Equal rows of one class become one heavier row: the same SVM, with fewer vectors to score against.
        merged, inverse = np.unique(np.column_stack([rows, labels]), axis=0, return_inverse=True)
        rows, labels = merged[:, :-1], merged[:, -1]
        weights = np.bincount(inverse.ravel(), weights).astype(np.float64)
        if len(rows) <= _MAX_KERNEL_ROWS:
            # Single precision is all that libsvm keeps of a kernel while it fits.
            exponents = _extended(rows).astype(np.float32) @ _against(rows, gamma).astype(np.float32)
            with config_context(assume_finite=True):
                svm = SVC(kernel="precomputed").fit(np.exp(exponents, out=exponents), labels, weights)
        else:
            svm = SVC(gamma=gamma).fit(rows, labels, weights)
        self._against, self._intercepts = _against(rows[svm.support_], gamma), svm.intercept_
        classes = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)
        self._coefficients = np.zeros((len(classes), len(svm.intercept_)))
        for pair, (first, second) in enumerate(combinations(range(len(svm.classes_)), 2)):
            self._coefficients[classes == first, pair] = svm.dual_coef_[second - 1, classes == first]
            self._coefficients[classes == second, pair] = svm.dual_coef_[first, classes == second]

    def outputs(self, rows: Floats) -> Floats:
        """SVC's one-against-one `decision_function`, by matrix products, which are much faster than libsvm's loop."""
        return _in_parts(
            lambda part: np.exp(_extended(part) @ self._against) @ self._coefficients + self._intercepts, rows
        )

    def write_outputs(self, graph: Graph, rows: str) -> str:
        length = graph.op("ReduceSumSquare", rows, axes=[1])
        extended = graph.op("Pad", graph.op("Concat", rows, length, axis=1), np.array([0, 0, 0, 1]), 1.0)
        kernel = graph.op("Exp", graph.op("MatMul", extended, self._against))
        return graph.affine(kernel, self._coefficients, self._intercepts)


class TreeMember:
    """A decision tree. Its outputs are the shares of the classes in the row's leaf."""

    def __init__(self, rows: Floats, labels: Labels, weights: Floats, seed: int) -> None:
        self._tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=seed)
        self._tree.fit(rows, labels, weights)

    def outputs(self, rows: Floats) -> Floats:
        return self._tree.predict_proba(rows)

    def write_outputs(self, graph: Graph, rows: str) -> str:
        tree = self._tree.tree_
        # The tree operator gives the leaf's number, which a float holds exactly, so the shares stay doubles.
        numbered = probability_trees([self._tree])[0]._replace(value=np.arange(tree.node_count, dtype=float))
        reached = graph.op("Cast", write_trees(graph, graph.single(rows), [numbered]), to=TensorProto.INT64)
        return graph.op("Gather", tree.value[:, 0], graph.op("Reshape", reached, np.array([-1])))


class NeighboursMember:
    """Five nearest neighbours, unweighted. Its outputs are the shares of the classes among them."""

    def __init__(self, rows: Floats, labels: Labels, weights: Floats, seed: int) -> None:
        self._rows, self._labels = rows, labels
        # Tickets often tie, and scikit-learn's search breaks ties in a way that no graph can follow.
        self._handicap = np.random.default_rng(seed).permutation(len(rows)) * 1e-10
        self._count = min(5, len(rows))

    def outputs(self, rows: Floats) -> Floats:
        def shares(part: Floats) -> Floats:
            nearest = np.argpartition(part @ (-2 * self._rows.T) + self._offsets(), self._count - 1)[:, : self._count]
            return self._one_hot()[nearest].mean(axis=1)

        return _in_parts(shares, rows)

    def write_outputs(self, graph: Graph, rows: str) -> str:
        distances = graph.affine(rows, -2 * self._rows.T, self._offsets())
        votes = []
        for _ in range(self._count):
            nearest = graph.op("ArgMin", distances, axis=1)
            votes.append(graph.op("Gather", self._one_hot(), nearest))
            taken = graph.op("Equal", nearest, np.arange(len(self._rows)))
            distances = graph.op("Where", taken, np.inf, distances)
        return graph.op("ReduceMean", graph.op("Concat", *votes, axis=1), axes=[1], keepdims=0)

    def _offsets(self) -> Floats:
        """The squared distance is these, less twice the dot product, plus what is the same for every neighbour."""
        return (self._rows**2).sum(axis=1) + self._handicap

    def _one_hot(self) -> Floats:
        return np.eye(self._labels.max() + 1)[self._labels]


MEMBERS: dict[str, Any] = {"svm": SvmMember, "tree": TreeMember, "neighbours": NeighboursMember}


def _extended(rows: Floats) -> Floats:
    return np.column_stack([rows, (rows**2).sum(axis=1), np.ones(len(rows))])


def _against(vectors: Floats, gamma: float) -> Floats:
    """`_extended(x) @ _against(v, gamma)` is -gamma |x - v|^2."""
    return gamma * np.vstack([2 * vectors.T, -np.ones(len(vectors)), -(vectors**2).sum(axis=1)])


def _in_parts(function: Any, rows: Floats) -> Floats:
    return np.concatenate([function(rows[first : first + 128]) for first in range(0, len(rows), 128)])
