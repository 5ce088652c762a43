"""Write a linear model as an ONNX graph in a bundle."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, parser

from deadpan.bundle import LINEAR_GRAPH, Manifest, Reference, checksum
from deadpan_export.folders import write_manifest

_HEADER = '<ir_version: 8, opset_import: ["" : 18]>'


def write_graph(folder: Path, source: str, **weights: NDArray[Any]) -> None:
    """`source` is in ONNX's text syntax, and names the weights."""
    model = parser.parse_model(_HEADER + source)
    model.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in weights.items())
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, folder / LINEAR_GRAPH)


def finish_bundle(
    folder: Path, name: str | None, references: list[Reference], **fields: Any
) -> Manifest:
    digest = checksum(folder / LINEAR_GRAPH)
    manifest = Manifest(
        model=name or f"custom-{digest[:8]}",
        references=references,
        checksums={LINEAR_GRAPH: digest},
        **fields,
    )
    write_manifest(folder, manifest)
    return manifest


def floats(values: Any) -> NDArray[np.float32]:
    return np.asarray(values, np.float32)
