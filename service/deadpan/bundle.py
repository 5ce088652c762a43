"""A bundle: the folder that holds one model and everything needed to read its scores."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from deadpan.encoder import Layout
from deadpan.errors import SetupError, describe
from deadpan.schema import ENGLISH, Language, Probability

FORMAT = 1
MODELS = Path(__file__).parent / "models"
SHIPPED = MODELS / "small"

MANIFEST = "manifest.json"
CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.safetensors"
INT8_GRAPH = "int8.onnx"
FP16_GRAPH = "fp16.onnx"
LINEAR_GRAPH = "linear.onnx"

Kind = Literal["transformer", "ngrams", "history"]
FILES: dict[Kind, tuple[str, ...]] = {
    "transformer": (CONFIG, TOKENIZER, WEIGHTS, INT8_GRAPH, FP16_GRAPH),
    "ngrams": (LINEAR_GRAPH,),
    "history": (LINEAR_GRAPH,),
}

# Processors round differently and fp16 differs from int8, but far less than a broken kernel does.
_REFERENCE_TOLERANCE = 0.03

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
    language: int | None = Field(default=None, ge=0)  # that the text is in the bundle's language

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

    def probability(self, log_odds: ArrayLike, adjustment: float = 0) -> Floats:
        return sigmoid(self.scale * np.asarray(log_odds) + self.shift + adjustment)


class Reference(_Part):
    """A score from export time, which every later start-up must reproduce."""

    response: str
    context: list[str]
    log_odds: float


class Manifest(_Part):
    format: int = FORMAT
    model: str = Field(min_length=1)
    kind: Kind = "transformer"
    language: Language = ENGLISH
    layout: Layout = Layout()  # only a transformer has one
    outputs: Outputs
    calibration: Calibration
    references: list[Reference] = Field(min_length=1)
    checksums: dict[str, str]

    @model_validator(mode="after")
    def _covers_every_file(self) -> Self:
        if set(self.checksums) != set(FILES[self.kind]):
            raise ValueError(f"checksums must list {', '.join(FILES[self.kind])}")
        return self

    def as_json(self) -> str:
        unused = None if self.kind == "transformer" else {"layout"}
        return self.model_dump_json(indent=2, exclude=unused) + "\n"


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read a bundle and check that every file is the one that was exported."""
        try:
            manifest = read_manifest(path)
            for name, expected in manifest.checksums.items():
                if checksum(path / name) != expected:
                    raise SetupError(f"The bundle {path} is corrupt: {name} fails its checksum")
        except OSError as error:
            raise SetupError(
                f"{path} is not a whole model bundle: {error.filename}: {error.strerror}"
            ) from error
        return cls(path, manifest)

    def check_references(self, log_odds: Callable[[str, list[str]], float]) -> None:
        """Refuse to answer on a machine that cannot reproduce the bundle's own scores."""
        references = self.manifest.references
        pairs = np.array([(r.log_odds, log_odds(r.response, r.context)) for r in references])
        gap = np.abs(np.diff(sigmoid(pairs))).mean()
        if not gap <= _REFERENCE_TOLERANCE:
            raise SetupError(
                f"{self.path} misses its reference scores by {gap:.3f} on average: "
                "this processor or ONNX Runtime build computes it wrongly"
            )


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(path: Path) -> Manifest:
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
