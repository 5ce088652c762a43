"""A small builder for rewriting an ONNX graph node by node."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

CONTRIB = "com.microsoft"
_OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB, 1)]


class Graph:
    """Nodes in running order, over initializers that may point into the weights file."""

    def __init__(self, fused: onnx.ModelProto, stored: dict[str, onnx.TensorProto]) -> None:
        self.stored = stored
        self._nodes = [onnx.NodeProto.FromString(n.SerializeToString()) for n in fused.graph.node]
        self._initializers = {tensor.name: tensor for tensor in fused.graph.initializer} | stored
        self._fused = fused
        self._serial = count()

    def rewrite(self) -> Iterator[onnx.NodeProto]:
        """Visit each node. The visitor calls `keep`, or `add` to build a replacement."""
        nodes, self._nodes = self._nodes, []
        yield from nodes

    def keep(self, node: onnx.NodeProto) -> None:
        self._nodes.append(node)

    def add(self, op: str, *inputs: str, out: str | None = None, **attributes: Any) -> str:
        """Append a node and return the name of its output."""
        name = f"{op}_{next(self._serial)}_"
        self._nodes.append(helper.make_node(op, inputs, [out or name], name, **attributes))
        return out or name

    def constant(self, value: Any, dtype: type[np.generic] = np.int64) -> str:
        name = f"{dtype.__name__}:{value}"
        self._initializers[name] = numpy_helper.from_array(np.array(value, dtype), name)
        return name

    def nodes(self, op: str) -> list[onnx.NodeProto]:
        return [node for node in self._nodes if node.op_type == op]

    def finish(self) -> onnx.ModelProto:
        """The model, without the nodes, inputs and initializers that no output needs."""
        source = self._fused.graph
        needed, nodes = {output.name for output in source.output}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(name for name in node.input if name)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "deadpan",
            [value for value in source.input if value.name in needed],
            source.output,
            [tensor for name, tensor in self._initializers.items() if name in needed],
        )
        return helper.make_model(graph, opset_imports=_OPSETS, ir_version=self._fused.ir_version)
