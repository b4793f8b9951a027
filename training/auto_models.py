"""The models that `auto` assembles, each of which knows what it costs to score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from churnwatch.training.auto_features import Chosen, Ratios, ValueRates
from churnwatch.training.export import Scorer
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats


class Model(Scorer, Protocol):
    @property
    def cost_us(self) -> float:
        """Microseconds a row in onnxruntime. It is worked out from the model's size, so that choices repeat."""


@dataclass(frozen=True)
class Prepared:
    features: Chosen | Ratios | ValueRates
    model: Model

    def decision_function(self, X: Any) -> Floats:
        return self.model.decision_function(self.features(X))

    def write_graph(self, graph: Graph, rows: str) -> str:
        return self.model.write_graph(graph, self.features.write_graph(graph, rows))

    @property
    def cost_us(self) -> float:
        return self.features.cost_us + self.model.cost_us


@dataclass(frozen=True)
class Blend:
    """A weighted sum of log-odds."""

    models: Sequence[Model]
    weights: Floats

    def decision_function(self, X: Any) -> Floats:
        return np.column_stack([model.decision_function(X) for model in self.models]) @ self.weights

    def write_graph(self, graph: Graph, rows: str) -> str:
        return graph.weighted_sum([model.write_graph(graph, rows) for model in self.models], self.weights)

    @property
    def cost_us(self) -> float:
        return sum(model.cost_us for model in self.models)
