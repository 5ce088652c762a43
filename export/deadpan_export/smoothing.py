"""Tame RoBERTa's outlier dimensions before quantising, in the manner of SmoothQuant.

A few dimensions of each layer norm's output are far larger than the rest, and would use up the
int8 range. Shrinking them, and growing the matching weights to make up, shares out the rounding.
"""

from collections import defaultdict
from functools import partial

import torch

from deadpan_export.weights import Tensors

_AFTER_LAYER_NORM = (".query", ".key", ".value", ".intermediate.dense")


def smoothing_factors(model: torch.nn.Module, rows: list[list[int]]) -> Tensors:
    """For each matrix that follows a layer norm, what to multiply its input by."""
    energy: dict[str, torch.Tensor] = defaultdict(lambda: torch.tensor(1e-12))

    def record(name: str, _module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        energy[name] = energy[name] + inputs[0].square().sum(dim=(0, 1))

    hooks = [
        module.register_forward_pre_hook(partial(record, f"{name}.weight"))
        for name, module in model.named_modules()
        if name.endswith(_AFTER_LAYER_NORM)
    ]
    with torch.inference_mode():
        for row in rows:
            model(torch.tensor([row]))
    for hook in hooks:
        hook.remove()
    # The square root of how much larger a dimension is than the typical one.
    return {name: ((e / e.median()).clamp(min=1) ** -0.25).numpy() for name, e in energy.items()}
