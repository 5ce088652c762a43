"""Fine-tune a model on labelled conversations, and end with a calibrated bundle."""

import copy
import math
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from torch.nn.utils import parameters_to_vector
from transformers import EvalPrediction, set_seed

from deadpan.bundle import Bundle, Calibration
from deadpan.classifier import Classifier
from deadpan.errors import SetupError
from deadpan.evaluation import Flags, Scored, Summary, auc, summarise
from deadpan_export import calibrate, checkpoint
from deadpan_export.export import export
from deadpan_export.training import loop
from deadpan_export.training.batches import held_out_batches, training_batches
from deadpan_export.training.data import Data
from deadpan_export.training.narrowing import narrow
from deadpan_export.training.objectives import FineTuning, Teacher
from deadpan_export.training.recipe import Recipe
from deadpan_export.training.start import load_start, score_in_torch, skip_unread_rows
from deadpan_export.training.student import check_same_tokens

_LORA_TARGETS = r".*encoder.*\.(query|key|value|dense)"
_CHECKS_AT_CHANCE = 3


def train(
    recipe: Recipe, data: Data, out: Path, keep: Path | None
) -> tuple[Summary | None, Summary]:
    """Figures on the held-out rows, at probability 0.5: before (if there was a head) and after."""
    device = "cuda" if loop.uses_cuda(recipe) else "cpu"
    set_seed(recipe.seed)
    start, trained_head = load_start(recipe.base, recipe)
    if keep and recipe.lora_rank and (recipe.width or not start.plain):
        raise SetupError(
            "--checkpoint can save an adapter only over a whole Transformers checkpoint"
        )
    anchored = any(source.anchor for source in recipe.data)
    if anchored and not (trained_head or recipe.teacher):
        raise SetupError(f"{recipe.base} has no sarcasm head for the recipe's anchor to keep")
    labels = np.array([bool(row.label) for row in data.held_out])
    before = None
    if trained_head:
        log_odds = score_in_torch(start, [row.conversation for row in data.held_out], device)
        before = summarise(labels, start.notes.calibration.probability(log_odds), 0.5)

    shortcut = skip_unread_rows(start.model)
    teacher = _anchor(recipe, start) if anchored else None
    start.notes = checkpoint.Notes(
        layout=recipe.layout or start.notes.layout,
        language=recipe.language or start.notes.language,
    )
    encoder, folder = start.encoder(), loop.work_folder(out, recipe)
    model = start.model
    if recipe.width:
        narrow(model, recipe.width, training_batches(data, encoder, recipe, remix=False).sample())
    if recipe.lora_rank:
        lora = LoraConfig(
            task_type="SEQ_CLS",
            r=recipe.lora_rank,
            lora_alpha=2 * recipe.lora_rank,
            target_modules=_LORA_TARGETS,
        )
        model = get_peft_model(model, lora)
    rate = recipe.learning_rate or _learning_rate(recipe, start.model.config.hidden_size)
    held_out = held_out_batches(data, encoder, recipe)

    def run(seed: int) -> None:
        seeded = recipe.model_copy(update={"seed": seed})
        batches = (training_batches(data, encoder, seeded, remix=False), held_out)
        objective, measure = FineTuning(model, teacher), _ChanceWatch(labels).measure
        loop.run(objective, batches, seeded, rate, folder / f"seed-{seed}", measure)

    _average_runs(model, run, range(recipe.seed, recipe.seed + recipe.runs), recipe.blend)
    shortcut.remove()

    start.set_outputs(irony=data.teaches_irony())
    if keep:  # already now, so that it survives an export that fails
        checkpoint.save(start, model, keep)
    merged = copy.deepcopy(model).merge_and_unload() if recipe.lora_rank else model
    name = export(replace(start, model=merged), folder / "bundle", recipe.name).manifest.model
    scored = Scored.of(Classifier(folder / "bundle"), data.held_out, language=start.notes.language)
    _ChanceWatch(labels).check_final(
        summarise(labels, Calibration().probability(scored.log_odds), 0.5)
    )
    fitted = calibrate.fit(labels, scored.log_odds, recipe.target())
    calibrate.write_calibrated(Bundle.open(folder / "bundle"), fitted, name, out)
    if keep:
        start.notes.model, start.notes.calibration = name, fitted
        start.notes.write(keep)
    shutil.rmtree(folder)
    return before, summarise(labels, fitted.probability(scored.log_odds), 0.5)


def _anchor(recipe: Recipe, start: checkpoint.Checkpoint) -> Teacher:
    if recipe.teacher is None:
        return Teacher(copy.deepcopy(start))
    other = checkpoint.load(recipe.teacher)
    check_same_tokens(start, other)
    skip_unread_rows(other.model)
    return Teacher(other)


def _average_runs(model: nn.Module, run: Callable[[int], None], seeds: range, blend: float) -> None:
    """Train from one start for each seed, and keep the mean weights, with `blend` of the start."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    start = parameters_to_vector(trained).detach()
    mean = torch.zeros_like(start)
    for seed in seeds:
        _load(trained, start)
        run(seed)
        mean += parameters_to_vector(trained).detach().to(mean.device) / len(seeds)
    _load(trained, (1 - blend) * mean + blend * start)


@torch.no_grad()
def _load(weights: list[nn.Parameter], vector: torch.Tensor) -> None:
    # Copied in, since torch's vector_to_parameters would leave them all sharing one storage.
    for weight, values in zip(
        weights, torch.split(vector, [w.numel() for w in weights]), strict=True
    ):
        weight.copy_(values.view_as(weight))


def _learning_rate(recipe: Recipe, width: int) -> float:
    """Wider models need smaller steps, and adapters take larger ones than whole matrices."""
    return (4e-4 * 384 / width) if recipe.lora_rank else 1e-4 * (384 / width) ** 2


class _ChanceWatch:
    """Measures each check, and stops a run that cannot tell the classes apart."""

    def __init__(self, labels: Flags) -> None:
        # Two standard errors of the AUC of random scores.
        noise = 2 * math.sqrt((len(labels) + 1) / (12 * labels.sum() * (~labels).sum()))
        self._chance = 0.5 + min(noise, 0.1)
        self._checks_at_chance = 0

    def measure(self, prediction: EvalPrediction) -> dict[str, float]:
        labels, log_odds = prediction.label_ids[:, 0] == 1, prediction.predictions[:, 0]
        # Each file counts alike: pooled, the largest would decide, and so would their offsets.
        files = [prediction.label_ids[:, 3] == file for file in set(prediction.label_ids[:, 3])]
        parts = [f for f in files if 0 < labels[f].mean() < 1] or [np.ones_like(labels)]
        score = 0.5
        if np.isfinite(log_odds).all():
            # A collapsed model gives one score for everything, give or take rounding.
            score = float(np.mean([auc(labels[part], log_odds[part].round(2)) for part in parts]))
        self._checks_at_chance = self._checks_at_chance + 1 if score <= self._chance else 0
        if self._checks_at_chance == _CHECKS_AT_CHANCE:
            raise loop.CollapseError(
                f"held-out AUC is {score:.2f} after {_CHECKS_AT_CHANCE} checks"
            )
        return {"auc": score}

    def check_final(self, summary: Summary) -> None:
        if (summary.auc or 0) <= self._chance:
            raise loop.CollapseError(f"the best held-out AUC is {summary.auc or 0.5:.2f}")
