"""A bundle's one copy of the weights: a safetensors file under the checkpoint's own names.

The word table and the encoder's matrices are int8, with a factor for each row in `NAME_scale`
and, for some, a factor for each column in `NAME_smoothing`. Both graphs point into this file, and
PyTorch can be loaded from it.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

WORD_TABLE = "roberta.embeddings.word_embeddings.weight"
SCALE = "_scale"
SMOOTHING = "_smoothing"

# Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits. Within 63 they cannot saturate.
MATRIX_LIMIT = 63
_TABLE_LIMIT = 127

_ONNX_TYPES = {
    "I8": onnx.TensorProto.INT8,
    "F16": onnx.TensorProto.FLOAT16,
    "F32": onnx.TensorProto.FLOAT,
}

Tensors = dict[str, NDArray[Any]]


def write(tensors: Tensors, smoothing: Tensors, path: Path) -> None:
    stored: Tensors = {name + SMOOTHING: value for name, value in smoothing.items()}
    for name, value in tensors.items():
        if value.ndim == 1:
            stored[name] = value.astype(np.float32)
        elif name == WORD_TABLE or name.startswith("roberta.encoder."):
            smoothed = value / smoothing.get(name, 1)
            limit = _TABLE_LIMIT if name == WORD_TABLE else MATRIX_LIMIT
            scale = np.maximum(np.abs(smoothed).max(axis=1), 1e-12) / limit
            stored[name] = np.rint(smoothed / scale[:, None]).astype(np.int8)
            stored[name + SCALE] = scale.astype(np.float32)
        else:
            stored[name] = value.astype(np.float16)
    path.write_bytes(save(stored))  # save_file would make it unreadable to other users


def read(path: Path, *, dither: bool = False) -> Tensors:
    """The weights as float32, ready for `load_state_dict`.

    Training needs `dither`, which spreads each matrix weight over the interval that it was rounded
    from. Weights that start exactly on the int8 grid would be rounded back to it at export, and
    every update under half a step would be lost.
    """
    stored, rng = load_file(path), np.random.default_rng(0)
    tensors = {}
    for name, value in sorted(stored.items()):
        if value.dtype == np.int8:
            steps = value.astype(np.float32)
            if dither and name != WORD_TABLE:
                steps += rng.random(value.shape, np.float32) - 0.5
            tensors[name] = steps * stored[name + SCALE][:, None] * stored.get(name + SMOOTHING, 1)
        elif not name.endswith((SCALE, SMOOTHING)):
            tensors[name] = value.astype(np.float32)
    return tensors


def pointers(path: Path) -> dict[str, onnx.TensorProto]:
    """For each stored tensor, an ONNX initializer that points at its bytes."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
    tensors = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        tensor = onnx.TensorProto(
            name=name,
            data_type=_ONNX_TYPES[entry["dtype"]],
            dims=entry["shape"],
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": path.name, "offset": 8 + header_size + start, "length": end - start}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        tensors[name] = tensor
    return tensors
