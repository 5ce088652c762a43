"""Deadpan's rewrites of Optimum's fused graph.

Both results read the weights file in its checkpoint layout. The transposes and casts that this
takes are constant, so ONNX Runtime folds them away when it loads the graph. It folds with CPU
kernels only, so constant arithmetic is done in fp32 even for the fp16 graph.
"""

from functools import cache

import numpy as np
import onnx
from onnx import TensorProto, helper

from deadpan.encoder import PAD
from deadpan_export.graph import CONTRIB, Graph
from deadpan_export.weights import SCALE, SMOOTHING, WORD_TABLE

_DEEPEST_GELU = 0.17  # no output lies further below zero, so its size needs no Abs
_WIDEST_FOR_ONE_ROW = 384  # in a wider model, quantising is a small part of the time
_QKV = ("query", "key", "value")
_LINEARS = ("attention.output.dense", "intermediate.dense", "output.dense")
_POSITIONS = "roberta.embeddings.position_embeddings.weight"
_SEGMENTS = "roberta.embeddings.token_type_embeddings.weight"


def int8_graph(fused: onnx.ModelProto, stored: dict[str, TensorProto]) -> onnx.ModelProto:
    """The CPU graph. It takes no mask: the rows of a batch have one length, without padding."""
    graph = Graph(fused, stored)
    _name_matrices(graph)
    _simplify_embeddings(graph, TensorProto.FLOAT)
    _split_attention(graph, every_layer=True, masked=False)
    _keep_first_row_in_last_layer(graph)
    one_row = stored[WORD_TABLE].dims[1] <= _WIDEST_FOR_ONE_ROW
    _quantise(graph, one_row=one_row)
    _unfuse_layer_norms(graph)
    for node in graph.nodes("BiasGelu"):
        node.op_type = "FastGelu"  # the tanh form: a third faster, and far finer than int8
    _cast_weights(graph, TensorProto.FLOAT)
    model = graph.finish()
    if one_row:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    return model


def fp16_graph(fused: onnx.ModelProto, stored: dict[str, TensorProto]) -> onnx.ModelProto:
    """The GPU graph. Rows may be padded on the right."""
    graph = Graph(fused, stored)
    _name_matrices(graph)
    _simplify_embeddings(graph, TensorProto.FLOAT16)
    _split_attention(graph, every_layer=False, masked=True)
    _keep_first_row_in_last_layer(graph)
    _dequantise_matrices(graph)
    _cast_weights(graph, TensorProto.FLOAT16)
    head = graph.nodes("Gemm")[-1]
    logits, head.output[0] = head.output[0], "half_logits"
    graph.add("Cast", head.output[0], out=logits, to=TensorProto.FLOAT)
    return graph.finish()


def _name_matrices(graph: Graph) -> None:
    """Give back the checkpoint names that export and fusion took from the matrices."""
    for index, node in enumerate(graph.nodes("MatMul")):
        layer, linear = divmod(index, len(_LINEARS))
        node.input[1] = f"roberta.encoder.layer.{layer}.{_LINEARS[linear]}.weight"
    for layer, node in enumerate(graph.nodes("Attention")):
        node.name = f"roberta.encoder.layer.{layer}.attention.self"


def _simplify_embeddings(graph: Graph, to: int) -> None:
    """Look words up in the int8 table, and take positions as one slice."""
    for node in graph.rewrite():
        if node.op_type == "LayerNormalization":
            table = graph.add("Cast", graph.add("Gather", WORD_TABLE, "input_ids"), to=to)
            scales = graph.add("Unsqueeze", WORD_TABLE + SCALE, graph.constant([1]))
            scales = graph.add("Gather", graph.add("Cast", scales, to=to), "input_ids")
            words = graph.add("Mul", table, scales)

            segment = graph.add("Gather", _SEGMENTS, graph.constant(0))
            positions = graph.add("Cast", graph.add("Add", _POSITIONS, segment), to=to)
            first, axis = graph.constant([PAD + 1]), graph.constant([0])  # RoBERTa's offset
            last = graph.add("Add", graph.add("Shape", "input_ids", start=1), first)
            positions = graph.add("Slice", positions, first, last, axis)
            node.input[0] = graph.add("Add", words, positions)
        graph.keep(node)


def _split_attention(graph: Graph, *, every_layer: bool, masked: bool) -> None:
    """Take the projections out of Attention, so that later passes can reach them."""
    last = graph.nodes("Attention")[-1]
    for node in graph.rewrite():
        if node.op_type != "Attention":
            graph.keep(node)
            continue
        bias = graph.add("Concat", *(f"{node.name}.{part}.bias" for part in _QKV), axis=0)
        if every_layer or node is last:
            projected = [
                graph.add("MatMul", node.input[0], f"{node.name}.{part}.weight") for part in _QKV
            ]
            graph.add(
                "MultiHeadAttention",
                *projected,
                bias,
                *(node.input[3:4] if masked else []),
                out=node.output[0],
                domain=CONTRIB,
                num_heads=helper.get_node_attr_value(node, "num_heads"),
            )
        else:
            node.input[2] = bias
            # The exported value, float32's lowest, is minus infinity in fp16.
            node.attribute.remove(next(a for a in node.attribute if a.name == "mask_filter_value"))
            graph.keep(node)


def _keep_first_row_in_last_layer(graph: Graph) -> None:
    """The head reads only `<s>`, so the last layer needs other rows just for keys and values."""
    query = graph.nodes("MultiHeadAttention")[-1].input[0]
    residual = graph.nodes("SkipLayerNormalization")[-2]
    for node in graph.rewrite():
        if node.output[0] == query:
            hidden = node.input[0]
            node.input[0] = first_row = graph.add("Gather", hidden, graph.constant([0]), axis=1)
        elif node is residual:
            node.input[list(node.input).index(hidden)] = first_row
        graph.keep(node)


def _quantise(graph: Graph, *, one_row: bool) -> None:
    """Multiply in int8, with scales that no other conversation shares.

    One scale for a whole conversation is a single quick step, but needs a run for each row. It is
    too coarse for GELU's outputs, and for a wide model's outliers: those get one for each token.
    """
    step, zero = graph.constant(1 / 127, np.float32), graph.constant(128, np.uint8)
    after_gelu = {node.output[0] for node in graph.nodes("BiasGelu")}

    def quantise(x: str, weight: str) -> tuple[list[str], str | None]:
        """The integers, their scale and zero; and each token's own factor, if there is one."""
        if weight + SMOOTHING in graph.stored:
            x = graph.add("Mul", x, weight + SMOOTHING)
        if one_row and x not in after_gelu:
            parts = [f"{weight}/{part}" for part in ("input", "scale", "zero")]
            graph.keep(helper.make_node("DynamicQuantizeLinear", [x], parts))
            return parts, None
        sizes, floor = (x, _DEEPEST_GELU) if x in after_gelu else (graph.add("Abs", x), 1e-12)
        peak = graph.add("ReduceMax", sizes, graph.constant([-1]))
        peak = graph.add("Clip", peak, graph.constant(floor, np.float32))
        scaled = graph.add("Mul", x, graph.add("Reciprocal", peak))
        return [graph.add("QuantizeLinear", scaled, step, zero), step, zero], peak

    quantised: dict[str, tuple[list[str], str | None]] = {}  # query, key and value share theirs
    for node in graph.rewrite():
        if node.op_type != "MatMul":
            graph.keep(node)
            continue
        source, weight = node.input
        if source not in quantised:
            quantised[source] = quantise(source, weight)
        (x, scale, middle), peak = quantised[source]
        inputs = x, graph.add("Transpose", weight), scale, weight + SCALE, middle
        out = None if peak else node.output[0]
        product = graph.add("MatMulIntegerToFloat", *inputs, out=out, domain=CONTRIB)
        if peak:
            graph.add("Mul", product, peak, out=node.output[0])


def _unfuse_layer_norms(graph: Graph) -> None:
    """On CPU, SkipLayerNormalization takes several times as long as its parts."""
    for node in graph.rewrite():
        if node.op_type != "SkipLayerNormalization":
            graph.keep(node)
            continue
        x, skip, gain, shift, bias = node.input
        total = graph.add("Add", graph.add("Add", x, bias), skip)
        epsilon = helper.get_node_attr_value(node, "epsilon")
        graph.add("LayerNormalization", total, gain, shift, out=node.output[0], epsilon=epsilon)


def _dequantise_matrices(graph: Graph) -> None:
    def matrix(name: str) -> str:
        values = graph.add("Cast", name, to=TensorProto.FLOAT)
        if name + SMOOTHING in graph.stored:
            values = graph.add("Mul", values, name + SMOOTHING)
        values = graph.add("Transpose", values)
        return graph.add("Cast", graph.add("Mul", values, name + SCALE), to=TensorProto.FLOAT16)

    for node in graph.rewrite():
        if node.op_type == "MatMul":
            node.input[1] = matrix(node.input[1])
        elif node.op_type == "Attention":
            parts = [matrix(f"{node.name}.{part}.weight") for part in _QKV]
            node.input[1] = graph.add("Concat", *parts, axis=1)
        graph.keep(node)


def _cast_weights(graph: Graph, to: int) -> None:
    """Bring the stored floats to the graph's precision, or to fp32 for constant arithmetic."""

    @cache
    def cast(name: str) -> str:
        tensor = graph.stored.get(name)
        is_folded = name.endswith((SCALE, SMOOTHING, _POSITIONS, _SEGMENTS))
        wanted = TensorProto.FLOAT if is_folded else to
        if tensor is None or tensor.data_type in (wanted, TensorProto.INT8):
            return name
        return graph.add("Cast", name, to=wanted)

    for node in graph.rewrite():
        node.input[:] = [cast(name) for name in node.input]
        graph.keep(node)
