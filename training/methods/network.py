"""A small ReLU network for `auto`. It is trained here because it must learn soft labels, and torch is optional."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, logit

from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Rows
from churnwatch.training.methods.scaling import LogScaling

BATCH = 256


@dataclass(frozen=True)
class Network:
    scaling: LogScaling
    layers: Sequence[tuple[Rows, Rows]]  # weights and biases

    def decision_function(self, X: Any) -> Floats:
        return self.from_scaled(self.scaling(X))

    def from_scaled(self, scaled: Rows) -> Floats:
        return _activations(self.layers, scaled)[-1][:, 0].astype(np.float64)

    def write_graph(self, graph: Graph, rows: str) -> str:
        values = self.scaling.write_graph(graph, rows)
        for weights, bias in self.layers[:-1]:
            values = graph.op("Relu", graph.affine(values, weights, bias))
        return graph.double(graph.affine(values, *self.layers[-1]))

    @property
    def cost_us(self) -> float:
        return network_cost_us([len(weights) for weights, _ in self.layers])


def network_cost_us(sizes: Sequence[int]) -> float:
    """Microseconds a row, from the numbers of inputs and of units in each hidden layer."""
    return 0.012 * sizes[0] + 0.001 * sum(sizes) + 3e-5 * sum(inputs * outputs for inputs, outputs in pairwise(sizes))


def train_network(
    scaling: LogScaling,
    rows: Rows,
    targets: Any,
    weights: Floats,
    *,
    hidden: Sequence[int],
    steps_a_stage: int,
    rate: float,
    sparsity: float,
    seed: int,
) -> Iterator[Network]:
    """Adam on cross-entropy, without end. Each stage yields a running average of the weights, which is steadier.

    `sparsity` is an L1 penalty, which silences the many inputs that say nothing about churn.
    """
    random = np.random.default_rng(seed)
    scaled, targets = scaling(rows), np.asarray(targets, np.float32)
    churn_rate = np.average(targets, weights=weights)
    # Batches favour likely churners, and the loss undoes the favour: rare churn is learnt in fewer steps.
    favour = np.sqrt(targets / churn_rate + (1 - targets) / (1 - churn_rate))
    chances = np.cumsum(weights * favour)
    corrections = (chances[-1] / weights.sum() / favour / BATCH).astype(np.float32)

    sizes = [scaled.shape[1], *hidden, 1]
    count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    parameters, gradient, momentum, variance, penalty = np.zeros((5, count), np.float32)
    layers, layer_gradients = _layers(parameters, sizes), _layers(gradient, sizes)
    for (matrix, _), (penalised, _) in zip(layers, _layers(penalty, sizes), strict=True):
        matrix[:] = random.normal(0, 0.5 / np.sqrt(len(matrix)), matrix.shape)
        penalised[:] = sparsity
    layers[-1][1][:] = logit(churn_rate)
    average, step = parameters.copy(), 0
    while True:
        for batch in np.searchsorted(chances, random.random((steps_a_stage, BATCH)) * chances[-1]):
            *inputs, output = _activations(layers, scaled[batch])
            errors = ((expit(output[:, 0]) - targets[batch]) * corrections[batch])[:, None]
            for depth in reversed(range(len(layers))):
                np.matmul(inputs[depth].T, errors, out=layer_gradients[depth][0])
                errors.sum(axis=0, out=layer_gradients[depth][1])
                if depth:
                    errors = (errors @ layers[depth][0].T) * (inputs[depth] > 0)
            step += 1
            # The small constant keeps dead units' moments from becoming subnormal, which is very slow.
            gradient += penalty * np.sign(parameters) + 1e-12
            momentum += 0.1 * (gradient - momentum)
            variance += max(0.01, 1 / step) * (gradient * gradient - variance)
            parameters -= rate * momentum / (np.sqrt(variance) + 1e-7)
            average += min(1, 4 / step) * (parameters - average)
        yield Network(scaling, _layers(average.copy(), sizes))


def _layers(flat: Rows, sizes: Sequence[int]) -> list[tuple[Rows, Rows]]:
    """Each layer's weights and biases, as views of one vector."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        layers.append((block[:-1], block[-1]))
        start += block.size
    return layers


def _activations(layers: Sequence[tuple[Rows, Rows]], scaled: Rows) -> list[Rows]:
    values = [scaled]
    for weights, bias in layers[:-1]:
        values.append(np.maximum(values[-1] @ weights + bias, 0))
    return [*values, values[-1] @ layers[-1][0] + layers[-1][1]]
