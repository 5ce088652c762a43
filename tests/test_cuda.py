"""The GPU's graph and batching policy, run on the CPU. `make gpu-check` runs them on a card."""

import numpy as np
import onnx
import onnxruntime
import pytest

from deadpan import Classifier, DeadpanError, cuda
from deadpan.bundle import FP16_GRAPH, SHIPPED
from tests.support import conversations

no_gpu = pytest.mark.skipif(onnxruntime.get_device() == "GPU", reason="the GPU build is installed")


@pytest.fixture
def shapes(monkeypatch):
    """Puts `device="cuda"` on the CPU provider, and lists the shapes that it is fed."""
    seen, run = [], cuda.Fp16Runtime._run
    monkeypatch.setattr(
        cuda, "open_session", lambda path: onnxruntime.InferenceSession(path / FP16_GRAPH)
    )
    monkeypatch.setattr(
        cuda.Fp16Runtime,
        "_run",
        lambda self, feed: seen.append(feed["input_ids"].shape) or run(self, feed),
    )
    return seen


def test_fp16_batches_score_like_int8(classifier, shapes):
    half, items = Classifier(device="cuda", batch_tokens=1024), conversations(120)
    batched = np.array([result.probability for result in half.classify_many(items)])
    alone = np.array([half.classify(**item).probability for item in items[:20]])
    int8 = np.array([result.probability for result in classifier.classify_many(items)])
    assert np.abs(batched - int8).mean() < 0.01
    assert batched[:20] == pytest.approx(alone, abs=0.005)
    assert all(width % 32 == 0 for _, width in shapes)
    assert all(height * width <= 1024 for height, width in shapes)
    assert {1, 32} <= {height for height, _ in shapes}  # a replayed shape and an ordinary one


def test_the_weights_fold_into_fp16_constants(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(SHIPPED / FP16_GRAPH, options, providers=["CPUExecutionProvider"])
    nodes = [
        n.op_type for n in onnx.load(tmp_path / "folded.onnx", load_external_data=False).graph.node
    ]
    assert [nodes.count(op) for op in ("Attention", "Transpose", "Concat", "Mul")] == [5, 0, 0, 1]


@no_gpu
def test_cuda_without_its_runtime_says_what_to_install():
    with pytest.raises(DeadpanError, match=r"needs the GPU build.*onnxruntime-gpu"):
        Classifier(device="cuda")


def test_two_runtimes_in_one_environment_are_refused(tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        record = tmp_path / f"{name}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (record / "top_level.txt").write_text("onnxruntime\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeadpanError, match="overwrite each other"):
        Classifier(device="cuda")
