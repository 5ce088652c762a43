"""The work on one conversation: the model passes that it needs, and the result that they give."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deadpan import occlusion
from deadpan.bundle import sigmoid
from deadpan.encoder import Encoding
from deadpan.model import Score, TextModel
from deadpan.schema import Conversation, Result


@dataclass(slots=True, eq=False)
class Pass:
    """One row for a model. Whoever runs it fills in the score."""

    model: TextModel
    encoding: Encoding
    score: Score | None = None


def run(batch: list[Pass]) -> None:
    """Score passes that share a model."""
    scores = batch[0].model.infer([one.encoding for one in batch])
    for one, score in zip(batch, scores, strict=True):
        one.score = score


@dataclass(slots=True, eq=False)
class Task:
    conversation: Conversation
    language: str
    model: TextModel
    encoding: Encoding
    occlusions: list[occlusion.Occlusion] = field(default_factory=list)
    adjustment: float = 0  # from the author's history
    passes: list[Pass] = field(init=False)

    def __post_init__(self) -> None:
        encodings = [self.encoding, *(one.encoding for one in self.occlusions)]
        self.passes = [] if self.encoding.skipped else [Pass(self.model, e) for e in encodings]

    def waiting(self) -> list[Pass]:
        return [one for one in self.passes if one.score is None]

    def scores(self) -> list[Score]:
        """The whole conversation's first, then each occlusion's. Empty if it was skipped."""
        return [one.score for one in self.passes if one.score is not None]

    def result(self) -> Result:
        manifest, threshold = self.model.manifest, self.conversation.threshold
        threshold = manifest.calibration.threshold if threshold is None else threshold
        verdict: dict[str, Any] = {"probability": None, "sarcastic": None}
        if scores := self.scores():
            log_odds = [score.log_odds for score in scores]
            whole, *partial = manifest.calibration.probability(log_odds, self.adjustment).tolist()
            verdict = {"probability": whole, "sarcastic": whole >= threshold}
            if verdict["sarcastic"] and (irony := scores[0].irony) is not None:
                verdict["kind"] = "irony" if irony > 0 else "sarcasm"
                verdict["kind_probability"] = float(sigmoid(np.abs(irony)))
            if self.conversation.explain:
                effects = [(o, whole - p) for o, p in zip(self.occlusions, partial, strict=True)]
                verdict["explanation"] = occlusion.explanation(effects)
        return Result(
            id=self.conversation.id,
            threshold=threshold,
            turns_used=self.encoding.turns_used,
            truncated=self.encoding.truncated,
            model=manifest.model,
            language=self.language,
            skipped=self.encoding.skipped,
            **verdict,
        )
