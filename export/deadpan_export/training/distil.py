"""Teach a small model from a larger one, and end with a bundle."""

import shutil
from pathlib import Path

import numpy as np
from torch.nn.utils import parametrize
from transformers import set_seed

from deadpan.bundle import sigmoid
from deadpan.classifier import Classifier
from deadpan.evaluation import Scored
from deadpan_export import checkpoint
from deadpan_export.export import export
from deadpan_export.training import loop
from deadpan_export.training.batches import held_out_batches, training_batches
from deadpan_export.training.data import Data
from deadpan_export.training.narrowing import narrow
from deadpan_export.training.objectives import Distillation, Teacher
from deadpan_export.training.recipe import Recipe
from deadpan_export.training.start import score_in_torch
from deadpan_export.training.student import BorrowedWords, load_student

_LEARNING_RATE = 1e-4


def distil(recipe: Recipe, data: Data, out: Path, keep: Path | None) -> tuple[float, float]:
    """The mean gap in probability to the teacher on the held-out rows, before and after."""
    device = "cuda" if loop.uses_cuda(recipe) else "cpu"
    set_seed(recipe.seed)
    teacher = checkpoint.load(recipe.teacher or "large")
    student = load_student(recipe, teacher)
    # It learns the teacher's logits, so the teacher's calibration and threshold carry over.
    calibration = teacher.notes.calibration
    student.notes = checkpoint.Notes(
        layout=recipe.layout or teacher.notes.layout,
        language=recipe.language or teacher.notes.language,
        calibration=calibration.model_copy(
            update={"method": f"The teacher's: {calibration.method}"}
        ),
    )
    student.set_outputs(irony=teacher.outputs.irony is not None)
    held_out = [row.conversation for row in data.held_out]
    wanted = sigmoid(score_in_torch(teacher, held_out, device))
    before = sigmoid(score_in_torch(student, held_out, device))

    encoder, folder = student.encoder(), loop.work_folder(out, recipe)
    batches = training_batches(data, encoder, recipe, remix=True)
    if recipe.width:
        narrow(student.model, recipe.width, batches.sample())
    words, taught = student.model.get_input_embeddings(), teacher.model.get_input_embeddings()
    widths = (words.embedding_dim, taught.embedding_dim)
    parametrize.register_parametrization(
        words, "weight", BorrowedWords(taught.weight.detach(), widths[0]).to(device)
    )
    loop.run(
        Distillation(student.model, widths, Teacher(teacher)),
        (batches, held_out_batches(data, encoder, recipe)),
        recipe,
        recipe.learning_rate or _LEARNING_RATE,
        folder,
    )
    parametrize.remove_parametrizations(words, "weight")

    if keep:
        checkpoint.save(student, student.model, keep)
    export(student, out, recipe.name)
    after = sigmoid(
        Scored.of(Classifier(out), data.held_out, language=student.notes.language).log_odds
    )
    shutil.rmtree(folder)
    return float(np.nanmean(abs(before - wanted))), float(np.nanmean(abs(after - wanted)))
