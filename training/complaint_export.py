"""Writes a fitted complaint model as a bundle, and refuses one that answers differently from the model."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from onnx import TensorProto, helper

from churnwatch.features.bundle import MODEL, Bundle
from churnwatch.features.complaint_graph import VOCABULARY, ComplaintGraph, ComplaintInputs, ComplaintServing
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import MAX_TEXT_LENGTH, TICKET_FLAGS
from churnwatch.features.text import Vocabulary
from churnwatch.training.complaint_calibration import Blend, Flags, Floats
from churnwatch.training.export import TOLERANCE
from churnwatch.training.methods.graph import Graph

AWKWARD_TEXTS = (
    "",
    " \t\r\n",
    "?!…",
    "\x00\ufeff\u200b",
    "Ｎｏ ｓｉｇｎａｌ，５Ｇ没有信号！😡",
    "Straße İstanbul café cafe\u0301 связь ไม่มีสัญญาณ",
    "a" * MAX_TEXT_LENGTH,
    "\ufdfa" * MAX_TEXT_LENGTH,
)


class TicketGraph(Graph):
    def __init__(self) -> None:
        super().__init__(width=0)
        self._inputs = [
            helper.make_tensor_value_info("terms", TensorProto.INT32, ["rows", "length"]),
            helper.make_tensor_value_info("weights", TensorProto.FLOAT, ["rows", "length"]),
            helper.make_tensor_value_info("flags", TensorProto.FLOAT, ["rows", len(TICKET_FLAGS)]),
        ]

    def embedding(self, width: int) -> str:
        self._inputs.append(helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["rows", width]))
        return self.double("embedding")

    def sum_of_terms(self, table: Floats) -> str:
        """The sparse rows times `table`, which has a row for each term of the vocabulary."""
        gathered = self.op("Gather", np.asarray(table, np.float64), "terms")
        weights = self.op("Unsqueeze", self.double("weights"), np.array([1]))
        return self.op("Squeeze", self.op("MatMul", weights, gathered), np.array([1]))

    def calibrated(self, weighted_scores: str, blend: Blend) -> str:
        states = [self.double(self.op("Equal", "flags", np.float32(state))) for state in (1, 0)]
        evidence = self.affine(self.op("Concat", *states, axis=1), blend.flag_weights, blend.bias)
        return self.op("Softmax", self.op("Add", weighted_scores, evidence), axis=1)

    def finish(self, probability: str) -> bytes:
        output = helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, ["rows", "causes"])
        nodes = [*self._nodes, helper.make_node("Identity", [probability], [output.name])]
        graph = helper.make_graph(nodes, "complaint", self._inputs, [output], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


class FittedComplaints(Protocol):
    vocabulary: Vocabulary
    files: dict[str, bytes]  # what it needs beside the graph and the vocabulary

    def predict_proba(self, texts: Sequence[str], flags: Flags) -> Floats: ...

    def write_graph(self, graph: TicketGraph) -> str: ...


def checked_bundle(
    model: FittedComplaints,
    method: str,
    texts: Sequence[str],
    *,
    inputs: ComplaintInputs,
    serving: ComplaintServing,
    training: Any,
) -> Bundle:
    graph = TicketGraph()
    files = {MODEL: graph.finish(model.write_graph(graph)), VOCABULARY: model.vocabulary.to_bytes(), **model.files}
    bundle = Bundle.create("complaint", method, files, inputs=inputs, serving=serving, training=training)
    trial = awkward_tickets(texts, 40 if inputs.embeddings else 300)
    gap = np.abs(ComplaintGraph(bundle).probabilities(*trial) - model.predict_proba(*trial)).max()
    if not gap <= TOLERANCE:
        raise ChurnwatchError(
            f"The complaint model's ONNX graph is {gap:.2g} away from the fitted model, and {TOLERANCE:g} is allowed. "
            "No bundle was written. Try another --method."
        )
    return bundle


def awkward_tickets(texts: Sequence[str], count: int) -> tuple[list[str], Flags]:
    """Real, cut, run-together and odd texts, each with no flags and with a random mix of them."""
    random = np.random.default_rng(0)
    real = [texts[row] for row in random.integers(len(texts), size=count)]
    changed = [text[len(text) // 2 :].upper() for text in real[: count // 4]]
    trial = [*real, *changed, " ".join(real) * 3, *AWKWARD_TEXTS]
    mixed = random.choice([0, 1, np.nan], (len(trial), len(TICKET_FLAGS)))
    return trial * 2, np.vstack([mixed, np.full_like(mixed, np.nan)], dtype=np.float32)
