"""The evidential reasoning rule of Yang and Xu (2013), for members that each give a probability to every class."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from churnwatch.training.methods.graph import Graph

Floats = NDArray[np.float64]


def evidence_strength(weights: Floats, reliability: Floats) -> Floats:
    """v / (1 - v), where v = w / (1 + w - r) is the share of a member's belief that counts."""
    return weights / (1 - reliability)


def fuse(beliefs: Floats, strength: Floats) -> Floats:
    """Combine (rows, members, classes) into (rows, classes).

    The rule is prod(1 - v + v p) - prod(1 - v), normalised. Dividing by prod(1 - v) gives prod(1 + strength p) - 1.

    >>> fuse(np.array([[[1.0, 0.0], [0.5, 0.5]]]), np.array([1.0, 2.0]))  # 2 x 2 - 1 against 1 x 2 - 1
    array([[0.75, 0.25]])
    """
    products, one = _scaled_products(beliefs, strength)
    return (products - one) / (products - one).sum(axis=1, keepdims=True)


def write_fuse(graph: Graph, beliefs: list[str], strength: Floats) -> str:
    factors = (graph.op("Add", graph.op("Mul", *pair), 1.0) for pair in zip(beliefs, strength, strict=True))
    logs = graph.op("Sum", *(graph.op("Log", factor) for factor in factors))
    largest = graph.op("ReduceMax", logs, axes=[1])
    support = graph.op(
        "Sub", graph.op("Exp", graph.op("Sub", logs, largest)), graph.op("Exp", graph.op("Neg", largest))
    )
    return graph.op("Div", support, graph.op("ReduceSum", support, np.array([1])))


def fit_weights(beliefs: Floats, labels: NDArray[np.intp], reliability: Floats) -> Floats:
    """Starting from the reliabilities, minimise the mean Euclidean distance to the one-hot label."""
    targets = np.eye(beliefs.shape[2])[labels]

    def distance(weights: Floats) -> tuple[float, Floats]:
        strength = evidence_strength(weights, reliability)
        products, one = _scaled_products(beliefs, strength)
        total = (products - one).sum(axis=1, keepdims=True)
        fused = (products - one) / total
        distances = np.maximum(np.linalg.norm(fused - targets, axis=1, keepdims=True), 1e-12)
        by_fused = (fused - targets) / distances
        by_log_product = (by_fused - (by_fused * fused).sum(axis=1, keepdims=True)) / total * products
        by_strength = np.einsum("nc,nmc->m", by_log_product, beliefs / (1 + strength[:, None] * beliefs))
        return float(distances.mean()), by_strength / (1 - reliability) / len(labels)

    return minimize(distance, reliability, jac=True, method="L-BFGS-B", bounds=[(1e-3, 1)] * len(reliability)).x


def _scaled_products(beliefs: Floats, strength: Floats) -> tuple[Floats, Floats]:
    """The products and the number one, both divided by the row's largest product so that neither overflows."""
    logs = np.log1p(strength[:, None] * beliefs).sum(axis=1)
    largest = logs.max(axis=1, keepdims=True)
    return np.exp(logs - largest), np.exp(-largest)
