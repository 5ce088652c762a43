"""Optimum's fused export, as FOLDER/served.onnx: to_onnx.py CHECKPOINT FOLDER int8|fp32"""

import sys
from pathlib import Path

from onnx import TensorProto
from onnxruntime.quantization import quantize_dynamic
from optimum.exporters.onnx import main_export

checkpoint, folder, precision = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
main_export(checkpoint, folder, "text-classification", optimize="O2", do_validation=False)
if precision == "int8":
    options = {"DefaultTensorType": TensorProto.FLOAT}  # fused nodes have no shape inference
    quantize_dynamic(folder / "model.onnx", folder / "served.onnx", extra_options=options)
else:
    (folder / "model.onnx").rename(folder / "served.onnx")
