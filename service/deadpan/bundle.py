"""A bundle: the folder that holds one model and everything needed to read its scores."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from deadpan.encoder import Encoder, Layout
from deadpan.errors import SetupError, describe
from deadpan.schema import Probability

FORMAT = 1
SHIPPED = Path(__file__).parent / "models" / "small"

MANIFEST = "manifest.json"
CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.safetensors"
INT8_GRAPH = "int8.onnx"
FP16_GRAPH = "fp16.onnx"
FILES = (CONFIG, TOKENIZER, WEIGHTS, INT8_GRAPH, FP16_GRAPH)

Floats = NDArray[np.float64]


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)  # this form cannot overflow


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Outputs(_Part):
    """What the graph's logits mean. An output that the model lacks is null."""

    activation: Literal["sigmoid", "softmax"]
    sarcastic: int = Field(ge=0)
    irony: int | None = Field(default=None, ge=0)

    def log_odds(self, logits: NDArray[np.floating]) -> Floats:
        """The uncalibrated log-odds of sarcasm, for each row of logits."""
        wide = logits.astype(np.float64)
        if self.activation == "sigmoid":
            return wide[:, self.sarcastic]
        others: Floats = np.logaddexp.reduce(np.delete(wide, self.sarcastic, axis=1), axis=1)
        return wide[:, self.sarcastic] - others


class Calibration(_Part):
    """Platt scaling from log-odds to a probability, and the threshold that goes with it."""

    scale: float = Field(default=1.0, gt=0)
    shift: float = 0.0
    base_rate: float = Field(default=0.5, gt=0, lt=1)
    threshold: Probability = 0.5
    method: str = "Not calibrated."

    def probability(self, log_odds: ArrayLike) -> Floats:
        return sigmoid(self.scale * np.asarray(log_odds) + self.shift)


class Reference(_Part):
    """A score from export time, which every later start-up must reproduce."""

    response: str
    context: list[str]
    log_odds: float


class Manifest(_Part):
    format: int = FORMAT
    model: str = Field(min_length=1)
    language: Literal["en"] = "en"
    layout: Layout
    outputs: Outputs
    calibration: Calibration
    references: list[Reference] = Field(min_length=1)
    checksums: dict[str, str]

    @model_validator(mode="after")
    def _covers_every_file(self) -> Self:
        if set(self.checksums) != set(FILES):
            raise ValueError(f"checksums must list {', '.join(FILES)}")
        return self


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read a bundle and check that every file is the one that was exported."""
        try:
            manifest = _read_manifest(path)
            for name, expected in manifest.checksums.items():
                if checksum(path / name) != expected:
                    raise SetupError(f"The bundle {path} is corrupt: {name} fails its checksum")
        except OSError as error:
            raise SetupError(
                f"{path} is not a whole model bundle: {error.filename}: {error.strerror}"
            ) from error
        return cls(path, manifest)

    def encoder(self) -> Encoder:
        return Encoder((self.path / TOKENIZER).read_text("utf-8"), self.manifest.layout)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads((path / MANIFEST).read_bytes())
        # Before validation: a newer format may have any shape.
        version = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise SetupError(
                f"The bundle {path} has format {version}, and this Deadpan reads up to {FORMAT}: "
                "upgrade Deadpan"
            )
        return Manifest.model_validate(fields)
    except ValueError as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise SetupError(f"The bundle {path} is corrupt: {MANIFEST}: {cause}") from error
