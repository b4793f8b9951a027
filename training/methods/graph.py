"""Builds one ONNX graph from the pieces that models write into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

INPUT = "features"


class Graph:
    """A value is its name. Any other argument of an operator becomes a constant."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def double(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.DOUBLE)

    def single(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT)

    def columns(self, rows: str, indices: Any) -> str:
        indices = np.asarray(indices, np.int64)
        if rows == INPUT and np.array_equal(indices, np.arange(self._width)):
            return rows
        return self.op("Gather", rows, indices, axis=1)

    def affine(self, rows: str, weights: Any, bias: Any) -> str:
        return self.op("Add", self.op("MatMul", rows, weights), bias)

    def weighted_sum(self, columns: Sequence[str], weights: Any) -> str:
        return self.op("MatMul", self.op("Concat", *columns, axis=1), np.asarray(weights, np.float64).reshape(-1, 1))

    def finish(self, probability: str) -> bytes:
        """The serialised model whose output is this column."""
        flat = self.op("Reshape", self.single(probability), np.array([-1]))
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [flat], ["probability"])],
            "churn",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", self._width])],
            [helper.make_tensor_value_info("probability", TensorProto.FLOAT, ["rows"])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
