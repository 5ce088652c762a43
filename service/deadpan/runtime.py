"""Run a bundle's graph on the CPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import joblib
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from deadpan.bundle import INT8_GRAPH, LINEAR_GRAPH

Logits = NDArray[np.float32]


class Runtime(Protocol):
    """A device that runs the model, and the way that it likes to be fed."""

    threads: int  # how many callers keep it busy
    batch_tokens: int  # the most tokens in one run, padding included
    length_step: int  # rows share a run when their lengths round up to one multiple of this
    slice_rows: int  # how many conversations to tokenise between runs

    def run(self, rows: list[list[int]]) -> Logits: ...


def usable_cores() -> int:
    """The cores that the affinity mask and the container's CPU quota allow."""
    return int(joblib.cpu_count())


class CpuRuntime:
    """One single-threaded run for each core, which beats one run spread over them all."""

    batch_tokens = 256  # a core is already busy with one long row; only short ones gain
    length_step = 1  # padding is pure loss, and without it no score depends on its batch
    slice_rows = 32

    def __init__(self, bundle: Path) -> None:
        self.threads = usable_cores()
        self._session = _cpu_session(bundle / INT8_GRAPH)
        self._one_row = self._session.get_inputs()[0].shape[0] == 1
        if self._one_row:  # rows that one core takes in turn could have had an idle core
            self.batch_tokens = 64

    def run(self, rows: list[list[int]]) -> Logits:
        ids = np.array(rows, np.int64)
        parts = ids[:, None] if self._one_row else [ids]
        return np.concatenate([self._session.run(None, {"input_ids": part})[0] for part in parts])


class LinearRuntime:
    """A linear model, which takes microseconds and so needs no queue, batches or GPU."""

    def __init__(self, bundle: Path, dtype: type[np.generic]) -> None:
        self._session, self._dtype = _cpu_session(bundle / LINEAR_GRAPH), dtype

    def run(self, rows: Sequence[Sequence[float]]) -> Logits:
        feeds = ({"features": np.array(row, self._dtype)} for row in rows)
        return np.stack([self._session.run(None, feed)[0] for feed in feeds])


def _cpu_session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every shape seen
    return onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # slower than its parts
    )
