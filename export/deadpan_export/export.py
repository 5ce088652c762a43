"""Turn a checkpoint into a bundle, and refuse one that does not score like the checkpoint."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from transformers.modeling_utils import no_init_weights

from deadpan.bundle import (
    CONFIG,
    FILES,
    FP16_GRAPH,
    INT8_GRAPH,
    TOKENIZER,
    WEIGHTS,
    Floats,
    Manifest,
    Reference,
    checksum,
    sigmoid,
)
from deadpan.errors import SetupError
from deadpan.runtime import CpuRuntime
from deadpan_export import passes, weights
from deadpan_export.checkpoint import Checkpoint
from deadpan_export.folders import replacing, write_manifest
from deadpan_export.fusion import fused_graph
from deadpan_export.probes import PROBES
from deadpan_export.smoothing import smoothing_factors

# How far a graph's probabilities may lie from PyTorch's, over the probes. The very worst is not
# bounded: a confident model turns the usual rounding into a large gap on a probe at its boundary.
MEAN_GAP = 0.025
GAP_OF_NINE_IN_TEN = 0.1
_REFERENCES = 6


@dataclass(frozen=True)
class Exported:
    manifest: Manifest
    gaps: dict[str, float]  # the mean gap in probability to PyTorch, for each graph


def export(checkpoint: Checkpoint, out: Path, name: str | None = None) -> Exported:
    layout, config = checkpoint.notes.layout, checkpoint.model.config
    if layout.budget + 2 > config.max_position_embeddings:
        raise SetupError(f"The model has too few positions to read {layout.budget} tokens")
    with replacing(out) as folder:
        encoder = checkpoint.encoder()
        rows = [encoder.encode(response, context).ids for response, context in PROBES]
        _write_files(checkpoint, folder, rows)
        scores = {
            graph: checkpoint.outputs.log_odds(logits)
            for graph, logits in _probe(checkpoint, folder, rows).items()
        }
        gaps = {graph: _gap(graph, scores) for graph in (INT8_GRAPH, FP16_GRAPH)}
        checksums = {file: checksum(folder / file) for file in FILES["transformer"]}
        manifest = Manifest(
            model=name or checkpoint.notes.model or f"custom-{checksums[WEIGHTS][:8]}",
            language=checkpoint.notes.language,
            layout=layout,
            outputs=checkpoint.outputs,
            calibration=checkpoint.notes.calibration,
            references=[
                Reference(response=response, context=context, log_odds=round(score, 4))
                for (response, context), score in zip(
                    PROBES[:_REFERENCES], scores[INT8_GRAPH].tolist(), strict=False
                )
            ],
            checksums=checksums,
        )
        write_manifest(folder, manifest)
    return Exported(manifest, gaps)


def _write_files(checkpoint: Checkpoint, folder: Path, rows: list[list[int]]) -> None:
    model = checkpoint.model.cpu().eval()
    tensors = {name: value.numpy() for name, value in model.state_dict().items()}
    if not all(np.isfinite(value).all() for value in tensors.values()):
        raise SetupError("The checkpoint has weights that are not finite numbers")
    weights.write(tensors, smoothing_factors(model, rows), folder / WEIGHTS)
    model.config.to_json_file(folder / CONFIG)
    (folder / TOKENIZER).write_text(checkpoint.tokenizer_json, "utf-8")

    # Fusion knows only the plain form of attention, which is fixed when a model is built.
    config = copy.deepcopy(model.config)
    config._attn_implementation = "eager"
    with no_init_weights():
        plain = type(model)(config).eval()
    plain.load_state_dict(model.state_dict(), assign=True)
    fused, stored = fused_graph(plain), weights.pointers(folder / WEIGHTS)
    (folder / INT8_GRAPH).write_bytes(passes.int8_graph(fused, stored).SerializeToString())
    (folder / FP16_GRAPH).write_bytes(passes.fp16_graph(fused, stored).SerializeToString())


def _probe(checkpoint: Checkpoint, folder: Path, rows: list[list[int]]) -> dict[str, Floats]:
    """The logits for each row, from PyTorch and from both graphs."""
    with torch.inference_mode():
        exact = [checkpoint.model(torch.tensor([row])).logits.numpy() for row in rows]
    int8 = CpuRuntime(folder)
    fp16 = onnxruntime.InferenceSession(folder / FP16_GRAPH, providers=["CPUExecutionProvider"])
    feeds = [{"input_ids": [row], "attention_mask": [[1] * len(row)]} for row in rows]
    return {
        "torch": np.concatenate(exact),
        INT8_GRAPH: np.concatenate([int8.run([row]) for row in rows]),
        FP16_GRAPH: np.concatenate([fp16.run(None, feed)[0] for feed in feeds]),
    }


def _gap(graph: str, scores: dict[str, Floats]) -> float:
    gap = np.abs(sigmoid(scores[graph]) - sigmoid(scores["torch"]))
    most = np.quantile(gap, 0.9)
    if not (gap.mean() <= MEAN_GAP and most <= GAP_OF_NINE_IN_TEN):  # NaN fails too
        raise SetupError(
            f"{graph} disagrees with PyTorch by {gap.mean():.3f} in probability on average "
            f"(limit {MEAN_GAP}), and by {most:.3f} or more on one probe in ten "
            f"(limit {GAP_OF_NINE_IN_TEN}); nothing was written"
        )
    return float(gap.mean())
