"""Writes a calibrated model as ONNX, and refuses a graph that answers differently from the model."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx

from churnwatch.features.bundle import ChurnGraph
from churnwatch.features.errors import ChurnwatchError
from churnwatch.training.calibration import Calibration
from churnwatch.training.leaderboard import Entry
from churnwatch.training.methods.graph import INPUT, Graph
from churnwatch.training.methods.sample import Floats, Rows, Sample

TOLERANCE = 1e-5
CHECKED_ROWS = 500


class Scorer(Protocol):
    def decision_function(self, X: Any) -> Floats: ...

    def write_graph(self, graph: Graph, rows: str) -> str: ...


@dataclass(frozen=True)
class CalibratedModel:
    scorer: Scorer
    calibration: Calibration
    leaderboard: list[Entry]
    validation: tuple[Sample, Floats]  # rows, and their probabilities from models that had not seen them

    def predict(self, rows: Rows) -> Floats:
        return self.calibration(self.scorer.decision_function(rows))


def export_checked(model: CalibratedModel, rows: Rows) -> bytes:
    graph = Graph(rows.shape[1])
    exported = graph.finish(model.calibration.write_graph(graph, model.scorer.write_graph(graph, INPUT)))
    trial = awkward_rows(rows, exported)
    gap = np.abs(ChurnGraph(exported)(trial) - model.predict(trial)).max()
    if not gap <= TOLERANCE:
        raise ChurnwatchError(
            f"The ONNX graph differs from the fitted model by {gap:.2g}, over the limit of {TOLERANCE:g}, so no "
            "bundle was written. Try another --method, and report this with your version of onnxruntime."
        )
    return exported


def awkward_rows(rows: Rows, exported: bytes) -> Rows:
    """Real rows, then the same with gaps, zeros, extremes, others' values, and values at and beside thresholds."""
    random = np.random.default_rng(0)
    real = rows[random.integers(len(rows), size=CHECKED_ROWS)]
    fillers = [np.nan, 0, -1, 1e30, -1e30]
    trials = [real, np.repeat(np.array(fillers)[:, None], rows.shape[1], axis=1)]
    for replacement in (np.nan, random.choice(fillers, real.shape), random.permuted(real, axis=0)):
        trials.append(np.where(random.random(real.shape) < 0.2, replacement, real))
    at_threshold = real.copy()
    for feature, thresholds in _thresholds(exported).items():
        if feature < rows.shape[1]:
            at_threshold[:, feature] = random.choice(thresholds, CHECKED_ROWS)
    trials += [at_threshold, np.nextafter(at_threshold, np.float32(3e38))]
    return np.concatenate(trials, dtype=np.float32)


def _thresholds(exported: bytes) -> dict[int, Floats]:
    """The values at which trees split each input."""
    features: list[int] = []
    values: list[float] = []
    inputs = {INPUT}
    for node in onnx.load_from_string(exported).graph.node:
        if node.op_type == "Concat" and node.input[0] == INPUT:  # derived columns follow the inputs
            inputs.add(node.output[0])
        if node.op_type == "TreeEnsembleRegressor" and node.input[0] in inputs:
            attributes = {attribute.name: attribute for attribute in node.attribute}
            features += attributes["nodes_featureids"].ints
            values += attributes["nodes_values"].floats
    split_on, split_at = np.array(features), np.array(values)
    return {int(feature): split_at[split_on == feature] for feature in np.unique(split_on)}
