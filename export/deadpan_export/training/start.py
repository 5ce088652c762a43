"""The model that a run starts from."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedModel

from deadpan.bundle import Floats
from deadpan.encoder import PAD
from deadpan.schema import Conversation
from deadpan_export import checkpoint
from deadpan_export.checkpoint import Checkpoint
from deadpan_export.heads import UnknownHeadError
from deadpan_export.training.batches import pad
from deadpan_export.training.recipe import Recipe

_SCORED_TOGETHER = 32


def load_start(source: str, recipe: Recipe) -> tuple[Checkpoint, bool]:
    """A model with Deadpan's two sigmoid outputs, and whether they already know sarcasm."""
    try:
        start, trained = checkpoint.load(source, for_training=True), True
    except UnknownHeadError:
        start, trained = checkpoint.load_with_fresh_head(source), False
    _standardise_head(start)
    for name, module in start.model.named_modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0 if name.endswith("self.dropout") else recipe.dropout
        if hasattr(module, "dropout_prob"):  # dropout inside attention rules out the fast kernel
            module.dropout_prob = 0.0
    return start, trained


@torch.no_grad()
def _standardise_head(start: Checkpoint) -> None:
    """Rebuild any head as (sarcastic, irony). A two-class softmax carries over exactly."""
    outputs, old = start.outputs, start.model.classifier.out_proj
    mix = torch.zeros(2, old.out_features)
    if outputs.activation == "softmax":
        mix[0] = -1 / (old.out_features - 1)
    mix[0, outputs.sarcastic] = 1
    if outputs.irony is not None:
        mix[1, outputs.irony] = 1
    new = torch.nn.Linear(old.in_features, 2)
    new.load_state_dict({"weight": mix @ old.weight, "bias": mix @ old.bias})
    start.model.classifier.out_proj = new
    start.set_outputs(irony=outputs.irony is not None)


def skip_unread_rows(model: PreTrainedModel) -> RemovableHandle:
    """The head reads only `<s>`, so the last feed-forward layer can leave out the other rows."""
    attention: torch.nn.Module = model.base_model.encoder.layer[-1].attention
    return attention.register_forward_hook(lambda _module, _inputs, out: (out[0][:, :1], *out[1:]))


@torch.no_grad()
def score_in_torch(model: Checkpoint, rows: Sequence[Conversation], device: str) -> Floats:
    """Log-odds from a model that has no bundle yet; NaN for a skipped row."""
    encoder, log_odds = model.encoder(), np.full(len(rows), np.nan)
    encodings = [encoder.encode(row.response, row.context) for row in rows]
    order = [index for index, encoding in enumerate(encodings) if not encoding.skipped]
    order.sort(key=lambda index: len(encodings[index].ids))
    model.model.to(device).eval()
    for start in range(0, len(order), _SCORED_TOGETHER):
        part = order[start : start + _SCORED_TOGETHER]
        ids = pad([encodings[index].ids for index in part]).to(device)
        log_odds[part] = model.outputs.log_odds(model.model(ids, ids != PAD).logits.cpu().numpy())
    return log_odds
