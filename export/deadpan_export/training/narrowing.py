"""Make each feed-forward layer narrower, and let the units that stay stand in for the rest.

This is Optimal Brain Surgeon (Hassibi and Stork 1993) on whole units. An error counts by how far it
moves the sarcasm logit, so the units that go are those that this task does not need.
"""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from deadpan.encoder import PAD
from deadpan.errors import SetupError

_DAMPING = 1e-3


def narrow(model: PreTrainedModel, width: int, sample: Iterable[Tensor]) -> None:
    """`sample` holds batches of token ids like those that the model will meet."""
    if width >= model.config.intermediate_size:
        raise SetupError(f"--width must be below the model's {model.config.intermediate_size}")
    layers = model.base_model.encoder.layer
    moments = _moments(model, [layer.output.dense for layer in layers], sample)
    for layer, (inputs, gradients) in zip(layers, moments, strict=True):
        up, down = layer.intermediate.dense, layer.output.dense
        weights = torch.column_stack([down.weight, down.bias]).detach()
        weights, kept = _remove_units(weights.double(), inputs, gradients, width)
        layer.intermediate.dense = _linear(up.weight[kept], up.bias[kept])
        layer.output.dense = _linear(weights[:, :-1][:, kept], weights[:, -1])
    model.config.intermediate_size = width


def _moments(
    model: PreTrainedModel, linears: list[nn.Linear], sample: Iterable[Tensor]
) -> list[list[Tensor]]:
    """For each linear layer, the second moments of its inputs and of the logit's gradients."""
    seen: dict[int, tuple[Tensor, Tensor]] = {}

    def record(index: int, _module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        seen[index] = inputs[0].detach(), output

    hooks = [linear.register_forward_hook(partial(record, i)) for i, linear in enumerate(linears)]
    totals = [[torch.zeros(()), torch.zeros(())] for _ in linears]
    for ids in sample:
        ids = ids.to(model.device)
        logit = model.eval()(ids, ids != PAD).logits[:, 0].sum()
        gradients = torch.autograd.grad(logit, [output for _, output in seen.values()])
        for total, (inputs, _), gradient in zip(totals, seen.values(), gradients, strict=True):
            gradient = gradient.flatten(0, 1)
            # A token counts by how much it matters, so padding does not count at all.
            weight = gradient.norm(dim=1, keepdim=True).sqrt()
            x = functional.pad(inputs.flatten(0, 1), (0, 1), value=1) * weight
            g = gradient / (weight + 1e-12)
            total[:] = total[0] + (x.T @ x).double(), total[1] + (g.T @ g).double()
    for hook in hooks:
        hook.remove()
    return totals


def _remove_units(
    weights: Tensor, inputs: Tensor, gradients: Tensor, width: int
) -> tuple[Tensor, Tensor]:
    """The refitted weights, and which units stay. The last column is the bias."""
    damping = _DAMPING * inputs.diag().mean() * torch.eye(len(inputs), device=inputs.device)
    inverse = torch.linalg.inv(inputs + damping)
    kept = torch.ones(len(inputs) - 1, dtype=torch.bool, device=inputs.device)
    for _ in range(len(kept) - width):  # one by one: of two twins, either can go, but not both
        harm = (((gradients @ weights) * weights).sum(dim=0) / inverse.diag())[:-1]
        gone = int(harm.where(kept, torch.inf).argmin())
        stand_ins = inverse[gone] / inverse[gone, gone]
        weights = weights.addr(weights[:, gone], stand_ins, alpha=-1)
        inverse.addr_(inverse[:, gone].clone(), stand_ins, alpha=-1)
        kept[gone] = False
    return weights, kept


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight), device=weight.device)
    linear.load_state_dict({"weight": weight, "bias": bias})
    return linear
