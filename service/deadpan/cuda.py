"""Run a bundle's fp16 graph on ONNX Runtime's CUDA provider."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from deadpan.batching import round_up
from deadpan.bundle import FP16_GRAPH
from deadpan.encoder import BOS, PAD
from deadpan.errors import SetupError, first_line
from deadpan.runtime import Logits

_PROVIDER = "CUDAExecutionProvider"
_INSTALL = (
    "run `pip uninstall -y onnxruntime onnxruntime-gpu`, "
    "then `pip install 'onnxruntime-gpu[cuda,cudnn]'`"
)
# Launching kernels is most of a small batch's time, and replaying a CUDA graph removes it.
_REPLAYED_ROWS = (1, 4, 16)
_NOT_REPLAYED = -1  # ONNX Runtime's graph id for an ordinary run


def open_session(bundle: Path) -> onnxruntime.InferenceSession:
    """A session that really is on the GPU. ONNX Runtime alone would fall back to the CPU."""
    if {"onnxruntime", "onnxruntime-gpu"} <= _installed_builds():
        raise SetupError(f"onnxruntime and onnxruntime-gpu overwrite each other: {_INSTALL}")
    if _PROVIDER not in onnxruntime.get_available_providers():
        raise SetupError(f"--device cuda needs the GPU build of ONNX Runtime: {_INSTALL}")
    with redirect_stdout(sys.stderr):  # it prints, and standard output is for results
        onnxruntime.preload_dlls()
    try:
        session = onnxruntime.InferenceSession(
            bundle / FP16_GRAPH,
            providers=[(_PROVIDER, {"enable_cuda_graph": "1"})],
            enable_fallback=False,
        )
    except Exception as error:  # its errors have no base class
        raise SetupError(
            f"CUDA did not start; it needs an NVIDIA GPU and driver: {first_line(error)}"
        ) from error
    if _PROVIDER not in session.get_providers():
        raise SetupError(
            f"CUDA's libraries did not load: install the NVIDIA driver, and {_INSTALL}"
        )
    return session


def _installed_builds() -> set[str]:
    return {name.replace("_", "-") for name in packages_distributions().get("onnxruntime", [])}


class Fp16Runtime:
    """Large padded batches, one at a time, while the other threads tokenise the next."""

    threads = 3
    batch_tokens = 16_384
    length_step = 32
    slice_rows = 256

    def __init__(self, session: onnxruntime.InferenceSession, longest: int) -> None:
        self._session = session
        self._device = "cuda" if _PROVIDER in session.get_providers() else "cpu"
        # A CUDA graph belongs to the thread that captured it, so one thread makes every call.
        self._thread = ThreadPoolExecutor(1)
        self._replays: dict[tuple[int, int], _Replay] = {}
        self._ordinary = _run_options(_NOT_REPLAYED)
        self._thread.submit(self._capture, longest).result()

    def run(self, rows: list[list[int]]) -> Logits:
        height = next((size for size in _REPLAYED_ROWS if size >= len(rows)), len(rows))
        feed = _feed(rows, height, round_up(max(map(len, rows)), self.length_step))
        return self._thread.submit(self._run, feed).result()[: len(rows)]

    def _run(self, feed: dict[str, NDArray[np.int64]]) -> Logits:
        height, width = feed["input_ids"].shape
        if replay := self._replays.get((height, width)):
            return replay.run(feed)
        logits: Logits = self._session.run(None, feed, self._ordinary)[0]
        return logits

    def _capture(self, longest: int) -> None:
        for width in range(self.length_step, longest + self.length_step, self.length_step):
            for height in _REPLAYED_ROWS:
                feed, graph_id = _feed([], height, width), len(self._replays) + 1
                self._replays[height, width] = _Replay(self._session, self._device, feed, graph_id)


class _Replay:
    """One shape's CUDA graph, and the fixed buffers that it was captured with."""

    def __init__(
        self,
        session: onnxruntime.InferenceSession,
        device: str,
        feed: dict[str, NDArray[np.int64]],
        graph_id: int,
    ) -> None:
        self._session, self._options = session, _run_options(graph_id)
        on_device = onnxruntime.OrtValue.ortvalue_from_numpy
        self._inputs = {name: on_device(value.copy(), device, 0) for name, value in feed.items()}
        [output] = session.get_outputs()
        logits = np.zeros((len(feed["input_ids"]), output.shape[1]), np.float32)
        self._logits = on_device(logits, device, 0)
        self._binding = session.io_binding()
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        self._binding.bind_ortvalue_output(output.name, self._logits)
        self.run(feed)  # the first run captures

    def run(self, feed: dict[str, NDArray[np.int64]]) -> Logits:
        for name, value in feed.items():
            self._inputs[name].update_inplace(value)
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._options)
        return np.array(self._logits.numpy())  # a copy, since the buffer is used again


def _feed(rows: list[list[int]], height: int, width: int) -> dict[str, NDArray[np.int64]]:
    ids = np.full((height, width), PAD, np.int64)
    ids[:, 0] = BOS  # a spare row with nothing to attend to would give NaN
    for line, row in zip(ids, rows, strict=False):
        line[: len(row)] = row
    return {"input_ids": ids, "attention_mask": (ids != PAD).astype(np.int64)}


def _run_options(graph_id: int) -> onnxruntime.RunOptions:
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
