"""What training minimises. Each objective wraps a model whose logit 0 is sarcasm and 1 is irony."""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from deadpan.encoder import PAD
from deadpan_export.checkpoint import Checkpoint
from deadpan_export.training.data import UNKNOWN

_ANCHOR_PULL = 0.6  # a usual drift from the start then pulls about as hard as a label
_IRONY_WEIGHT = 0.2  # of a teacher's second logit, beside its first
_FIRST_WORD = 4  # ids below this are control tokens
_NEIGHBOURS = 12


class Teacher:
    """A frozen model. It is no Module, so checkpoints and the optimiser leave it out."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.model = checkpoint.model.eval().requires_grad_(False)
        self.outputs = checkpoint.outputs

    @cached_property
    def word_directions(self) -> Tensor:
        words = self.model.get_input_embeddings().weight.float()
        return functional.normalize(words - words.mean(dim=0), dim=1)

    @torch.no_grad()
    def __call__(self, ids: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The log-odds of sarcasm and, if it knows them, of irony; and its hidden states."""
        # Nothing trains here, so a GPU can hold it all in fp16 and skip autocast's copies.
        dtype = torch.float16 if ids.is_cuda else torch.float32
        if (self.model.device, self.model.dtype) != (ids.device, dtype):
            self.model.to(ids.device, dtype)
        with torch.autocast("cuda", enabled=False):
            output = self.model(ids, ids != PAD, output_hidden_states=True)
        logits = output.logits.float()
        columns = [logits.new_tensor(self.outputs.log_odds(logits.cpu().numpy()))]
        if self.outputs.irony is not None:
            columns.append(logits[:, self.outputs.irony])
        return torch.stack(columns, dim=1), output.hidden_states


class Objective(nn.Module):
    """`forward` gives the loss and the logits. A label is (sarcastic, irony, anchor, file)."""

    progress = 0.0  # the share of the run that is done

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model


class FineTuning(Objective):
    def __init__(self, model: nn.Module, start: Teacher | None) -> None:
        super().__init__(model)
        self._start = start

    def forward(self, input_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits = self.model(input_ids, input_ids != PAD).logits.float()
        anchor = labels[:, 2]
        losses = _label_losses(logits, labels)
        loss = ((1 - anchor) * losses[:, 0] + losses[:, 1]).sum()
        if self._start and (held := anchor > 0).any():
            known = self._start(input_ids[held])[0]
            loss = loss + _ANCHOR_PULL * (anchor[held] * _logit_gaps(logits[held], known)).sum()
        return {"loss": loss / len(labels), "logits": logits}


class Distillation(Objective):
    """Match the teacher's logits and, token by token, three of its hidden states."""

    def __init__(self, model: nn.Module, widths: tuple[int, int], teacher: Teacher) -> None:
        super().__init__(model)
        self._teacher = teacher
        self.lifts = nn.ModuleList(nn.Linear(*widths) for _ in range(4))
        # The teacher's outlier dimensions would swamp the rest, so its states are standardised.
        self.standardise = nn.ModuleList(nn.BatchNorm1d(widths[1], affine=False) for _ in range(4))

    def forward(self, input_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        if self.training:
            input_ids, labels = self._swap_words(input_ids, labels)
        real = input_ids != PAD
        wanted, taught = self._teacher(input_ids)
        output = self.model(input_ids, real, output_hidden_states=True)
        logits = output.logits.float()
        soft = _logit_gaps(logits, wanted).mean()
        if not self.training:  # held-out rows measure the logits alone, so that checks compare
            return {"loss": soft, "logits": logits}

        # The teacher's last layers serve its head, so the student's last learns an earlier one.
        theirs = [state[real].float() for state in _at_depths(taught, (1 / 3, 2 / 3, 7 / 8))]
        mine = [state[real] for state in _at_depths(output.hidden_states, (1 / 3, 2 / 3, 1))]
        theirs.append(taught[-1][:, 0].float())
        mine.append(output.hidden_states[-1][:, 0])
        hidden = sum(
            weight * (1 - functional.cosine_similarity(lift(own), standardise(target))).mean()
            for weight, lift, standardise, own, target in zip(
                (1, 1, 1, 0.3), self.lifts, self.standardise, mine, theirs, strict=True
            )
            if len(target) > 1
        )
        hard = _label_losses(logits, labels).sum(dim=1).mean()
        loss = hidden * (2 - 1.5 * self.progress) + soft * (0.3 + 0.7 * self.progress) + 0.2 * hard
        return {"loss": loss, "logits": logits}

    @torch.no_grad()
    def _swap_words(self, ids: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Put near neighbours in place of some words, so that rare ones are taught too."""
        dice = torch.rand(len(ids), ids.shape[1] + 1, device=ids.device)
        swap = (dice[:, 1:] < 0.15) & (dice[:, :1] < 0.4) & (ids >= _FIRST_WORD)
        words = self._teacher.word_directions.to(ids.device)
        nearest = (words[ids[swap]] @ words[_FIRST_WORD:].T).topk(_NEIGHBOURS + 1).indices
        choice = torch.randint(1, _NEIGHBOURS + 1, (len(nearest), 1), device=ids.device)
        swapped = ids.masked_scatter(swap, nearest.gather(1, choice) + _FIRST_WORD)
        return swapped, labels.masked_fill(swap.any(dim=1, keepdim=True), UNKNOWN)


def _label_losses(logits: Tensor, labels: Tensor) -> Tensor:
    targets = labels[:, :2]
    losses = functional.binary_cross_entropy_with_logits(
        logits, targets.clamp(0.01, 0.99), reduction="none"
    )
    return losses * (targets != UNKNOWN)


def _logit_gaps(logits: Tensor, wanted: Tensor) -> Tensor:
    gaps = functional.smooth_l1_loss(logits[:, : wanted.shape[1]], wanted, reduction="none")
    return gaps[:, 0] + _IRONY_WEIGHT * gaps[:, 1:].sum(dim=1)


def _at_depths(states: tuple[Tensor, ...], shares: tuple[float, ...]) -> list[Tensor]:
    return [states[max(1, round(share * (len(states) - 1)))] for share in shares]
