"""One bundle, loaded and checked."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from deadpan import cuda, habits
from deadpan.batching import round_up
from deadpan.bundle import TOKENIZER, Bundle
from deadpan.encoder import Encoder, Encoding
from deadpan.errors import InferenceError, SetupError
from deadpan.ngrams import NgramEncoder
from deadpan.runtime import CpuRuntime, LinearRuntime, Runtime

Device = Literal["cpu", "cuda"]
TextEncoder = Encoder | NgramEncoder


class Score(NamedTuple):
    """Uncalibrated log-odds: of sarcasm, and of irony rather than sarcasm if the model knows."""

    log_odds: float
    irony: float | None = None


class TextModel:
    encoder: TextEncoder
    runtime: Runtime | LinearRuntime

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.manifest = bundle, bundle.manifest
        self.check_references()

    def infer(self, batch: Sequence[Encoding]) -> list[Score]:
        logits, outputs = self.runtime.run([row.ids for row in batch]), self.manifest.outputs
        if not np.isfinite(logits).all():
            raise InferenceError("The model gave a score that is not a finite number")
        ironies = (
            [None] * len(batch) if outputs.irony is None else logits[:, outputs.irony].tolist()
        )
        return list(map(Score, outputs.log_odds(logits).tolist(), ironies))

    def check_references(self) -> None:
        self.bundle.check_references(
            lambda response, context: self.infer([self.encoder.encode(response, context)])[0][0]
        )


class Transformer(TextModel):
    encoder: Encoder
    runtime: Runtime

    def __init__(self, bundle: Bundle, device: Device, batch_tokens: int | None) -> None:
        layout = bundle.manifest.layout
        self.encoder = Encoder((bundle.path / TOKENIZER).read_text("utf-8"), layout)
        if device == "cpu":
            self.runtime = CpuRuntime(bundle.path)
        elif device == "cuda":
            self.runtime = cuda.Fp16Runtime(cuda.open_session(bundle.path), layout.budget)
        else:
            raise SetupError(f"Unknown device {device!r}: use cpu or cuda")
        longest = round_up(layout.budget, self.runtime.length_step)
        if batch_tokens is not None and batch_tokens < longest:
            raise SetupError(
                f"batch_tokens is {batch_tokens}, but one conversation can take {longest} tokens"
            )
        self.runtime.batch_tokens = batch_tokens or max(self.runtime.batch_tokens, longest)
        super().__init__(bundle)


class NgramModel(TextModel):
    """It also recognises its own language, which is how replies are routed to it."""

    def __init__(self, bundle: Bundle) -> None:
        self.encoder, self.runtime = NgramEncoder(), LinearRuntime(bundle.path, np.int64)
        super().__init__(bundle)

    def recognise(self, ngrams: list[int]) -> float:
        """The log-odds that a text is in this model's language."""
        return float(self.runtime.run([ngrams])[0, self.manifest.outputs.language])


class HistoryModel:
    def __init__(self, bundle: Bundle) -> None:
        self.manifest, self._runtime = bundle.manifest, LinearRuntime(bundle.path, np.float32)
        bundle.check_references(self.adjustment)

    def adjustment(self, response: str, history: Sequence[str]) -> float:
        """What the author's habits add to the calibrated log-odds. The graph bounds it."""
        features = habits.features(response, history) if history else None
        return 0.0 if features is None else float(self._runtime.run([features])[0, 0])
