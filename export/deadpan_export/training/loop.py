"""Run an objective with Transformers' Trainer: checkpoints, resuming and early stopping."""

import hashlib
import json
import math
from collections.abc import Callable
from multiprocessing import get_all_start_methods
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from peft.helpers import disable_input_dtype_casting
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader
from transformers import (
    EarlyStoppingCallback,
    EvalPrediction,
    ProgressCallback,
    Trainer,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
)

from deadpan.bundle import checksum
from deadpan.errors import SetupError
from deadpan.runtime import usable_cores
from deadpan_export.training.batches import LANES, Batch, Batches
from deadpan_export.training.objectives import Objective
from deadpan_export.training.recipe import Recipe


class CollapseError(SetupError):
    def __init__(self, sign: str) -> None:
        super().__init__(
            f"Training collapsed to chance: {sign}. Check the labels, or lower --learning-rate"
        )


def work_folder(out: Path, recipe: Recipe) -> Path:
    """Where a run keeps its checkpoints. Only the same recipe and data find them again."""
    files = [source.file for source in recipe.data] + recipe.validation
    identity = recipe.model_dump_json(exclude={"name", "blend"}) + "".join(map(checksum, files))
    out = out.resolve()
    return out.with_name(f"{out.name}.training-{hashlib.sha256(identity.encode()).hexdigest()[:8]}")


def uses_cuda(recipe: Recipe) -> bool:
    if recipe.device == "cuda" and not torch.cuda.is_available():
        raise SetupError(
            "PyTorch finds no CUDA device: install its CUDA build, or use --device cpu"
        )
    return recipe.device != "cpu" and torch.cuda.is_available()


def run(
    objective: Objective,
    batches: tuple[Batches, Batches],
    recipe: Recipe,
    learning_rate: float,
    folder: Path,
    measure: Callable[[EvalPrediction], dict[str, float]] | None = None,
) -> None:
    """Train, and leave the objective at its best check: by `measure`'s AUC, or else by loss."""
    cuda, every = uses_cuda(recipe), math.ceil(len(batches[0]) / recipe.checks)
    arguments = TrainingArguments(
        output_dir=str(folder),
        max_steps=len(batches[0]),
        learning_rate=learning_rate,
        warmup_ratio=0.05,
        weight_decay=0.01,
        adam_beta2=0.98,
        adam_epsilon=1e-6,
        eval_strategy="steps",
        eval_steps=every,
        save_steps=every,
        logging_steps=min(every, 20),
        logging_nan_inf_filter=False,
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="auc" if measure else "loss",
        restore_callback_states_from_checkpoint=True,
        label_names=["labels"],
        seed=recipe.seed,
        use_cpu=not cuda,
        bf16=torch.cuda.is_bf16_supported() if cuda else _cpu_has_bf16(),
        disable_tqdm=False,
        report_to="none",
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # the teacher lives on one card
    trainer = _BatchTrainer(
        objective,
        arguments,
        train_dataset=batches[0],
        eval_dataset=batches[1],
        compute_metrics=measure,
        callbacks=[EarlyStoppingCallback(recipe.patience), _Watch(objective)],
    )
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(_Progress)
    if last := _last_whole_checkpoint(folder):
        print(f"Resuming from {last}", flush=True)
    # cuDNN's attention plans anew for every shape, and the CPU's fused one is very slow in bf16.
    attention = [SDPBackend.MATH]
    if cuda or not arguments.bf16:
        attention += [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    # Autocast would only undo an adapter's casts.
    with sdpa_kernel(attention), disable_input_dtype_casting(objective):
        trainer.train(resume_from_checkpoint=last)
    trainer.accelerator.unwrap_model(objective, keep_fp32_wrapper=False).cpu().eval()


def _cpu_has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class _BatchTrainer(Trainer):  # type: ignore[misc]
    """Our datasets hold whole batches, already in order."""

    def get_train_dataloader(self) -> DataLoader[Batch]:
        # One core cannot tokenise as fast as a GPU trains.
        can_share = usable_cores() >= LANES and "fork" in get_all_start_methods()
        workers = LANES if can_share and not self.args.use_cpu else 0
        return DataLoader(
            self.train_dataset,
            collate_fn=itemgetter(0),
            num_workers=workers,
            prefetch_factor=LANES if workers else None,
            multiprocessing_context="fork" if workers else None,
        )

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Batch]:
        return DataLoader(self.eval_dataset, collate_fn=itemgetter(0))


class _Watch(TrainerCallback):  # type: ignore[misc]
    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def on_step_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._objective.progress = state.global_step / state.max_steps

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        # The Trainer checks only at multiples of its interval, so the last steps would be lost.
        control.should_evaluate |= state.global_step == state.max_steps

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if not math.isfinite(logs.get("loss", 0)):
            raise CollapseError("the loss is no longer a number")


class _Progress(ProgressCallback):  # type: ignore[misc]
    """The bar with its time left, and one line for each check in place of raw dictionaries."""

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        pass

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.3f}")
        if "eval_loss" in logs:
            auc = f", AUC {logs['eval_auc']:.3f}" if "eval_auc" in logs else ""
            self.training_bar.write(
                f"Step {state.global_step}: held-out loss {logs['eval_loss']:.3f}{auc}"
            )


def _last_whole_checkpoint(folder: Path) -> str | None:
    # The Trainer writes its state last, so a checkpoint cut short by a kill has none that parses.
    steps = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            steps[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
        except ValueError:
            continue
    return steps[max(steps)] if steps else None
