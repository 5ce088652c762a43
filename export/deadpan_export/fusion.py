"""Export a PyTorch model to a fused fp32 ONNX graph, with Optimum."""

import tempfile
import warnings
from collections import Counter
from pathlib import Path

import onnx
from optimum.exporters.onnx import onnx_export_from_model
from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer
from transformers import PreTrainedModel

from deadpan.errors import SetupError


def fused_graph(model: PreTrainedModel) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's remarks; the result is checked instead
        onnx_export_from_model(model, scratch, task="text-classification", do_validation=False)
        optimizer = ORTOptimizer.from_pretrained(scratch, file_names=["model.onnx"])
        optimizer.optimize(AutoOptimizationConfig.O2(), scratch, file_suffix="fused")
        graph = onnx.load(Path(scratch) / "model_fused.onnx")
    _check_fused(graph, model.config.num_hidden_layers)
    return graph


def _check_fused(graph: onnx.ModelProto, layers: int) -> None:
    # Fusion fails silently, and the passes that follow depend on these nodes.
    found = Counter(node.op_type for node in graph.graph.node)
    for op, per_layer in {"Attention": 1, "SkipLayerNormalization": 2, "BiasGelu": 1}.items():
        if found[op] != per_layer * layers:
            raise SetupError(
                f"Fusion made {found[op]} {op} nodes where {per_layer * layers} were expected: "
                "the model must be a standard RoBERTa with GELU"
            )
