"""A recipe: what to train, on which files, and how."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from deadpan.bundle import Kind
from deadpan.encoder import Layout
from deadpan.errors import SetupError, describe
from deadpan.files.records import Columns
from deadpan.schema import ENGLISH, Language
from deadpan_export.calibrate import Target

_DATA = "{data}"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Source(_Strict):
    file: Path
    repeat: float = Field(default=1, gt=0)  # times in each epoch; below 1, a sample
    labels: Literal["sarcasm", "kind", "none", "other"] = "sarcasm"
    columns: Columns = Columns()
    # How much of the target is the starting model's own score, which keeps what it knew.
    anchor: float = Field(default=0, ge=0, le=1)


class Recipe(_Strict):
    name: str | None = None
    kind: Kind = "transformer"
    language: Language | None = None  # by default the base's
    threshold: Literal["false_alarms", "f1"] = "false_alarms"
    base: str = "small"
    teacher: str | None = None  # for distil, large; for the anchored rows of train, the base
    layers: int | None = Field(default=None, ge=1)
    width: int | None = Field(default=None, ge=1)  # of the feed-forward layers, to narrow them
    lora_rank: int | None = Field(default=None, ge=1)
    layout: Layout | None = None
    data: list[Source] = []
    validation: list[Path] = []
    epochs: float = Field(default=3, gt=0)
    learning_rate: float | None = Field(default=None, gt=0)
    batch_size: int = Field(default=32, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    vary: bool = False  # draw the number of turns, and vary case and markers
    checks: int = Field(default=10, ge=1)  # evaluations on held-out rows, each with a checkpoint
    patience: int = Field(default=3, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**31)
    runs: int = Field(default=1, ge=1)  # seeds to train, whose weights are averaged
    blend: float = Field(default=0, ge=0, lt=1)  # the share of the starting weights averaged in
    device: Literal["auto", "cpu", "cuda"] = "auto"
    columns: Columns = Columns()  # those of the validation files

    def target(self) -> Target:
        return Target(best_f1=self.threshold == "f1")


def read_recipe(path: Path | None, data: Path | None, changes: dict[str, Any]) -> Recipe:
    """A recipe file, if there is one, with the command line's changes on top."""
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        recipe = Recipe.model_validate(fields)
    except ValueError as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise SetupError(f"{path}: {cause}") from None

    def locate(file: Path) -> Path:
        if file.parts[:1] != (_DATA,):
            return path.parent / file if path else file
        if data is None:
            raise SetupError(f"{path} reads files from {_DATA}: give that folder as --data")
        return data.joinpath(*file.parts[1:])

    sources = [source.model_copy(update={"file": locate(source.file)}) for source in recipe.data]
    changes = changes | {
        "data": sources + changes.get("data", []),
        "validation": changes.get("validation") or [locate(file) for file in recipe.validation],
    }
    try:
        recipe = Recipe.model_validate(dict(recipe) | changes)
    except ValidationError as error:
        raise SetupError(describe(error)) from None
    if not recipe.data:
        raise SetupError("Give at least one file to train on, or a --recipe that lists some")
    if recipe.kind == "ngrams" and recipe.language in (None, ENGLISH):
        raise SetupError("An n-gram model is for a language other than English: give --language")
    if recipe.kind == "transformer" and any(source.labels == "other" for source in recipe.data):
        raise SetupError('labels = "other" is for the kinds ngrams and history')
    return recipe
