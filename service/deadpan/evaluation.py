"""Measure a model's probabilities against labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from deadpan.bundle import Floats
from deadpan.classifier import Classifier
from deadpan.files.rows import Row
from deadpan.schema import Result

Flags = NDArray[np.bool_]

_RESAMPLES = 2000
_BINS = 10


@dataclass(frozen=True)
class Scored:
    """Labelled rows with their results. A skipped row's numbers are NaN."""

    rows: Sequence[Row]
    results: Sequence[Result]
    log_odds: Floats  # the text model's own, before calibration and the author's history

    @classmethod
    def of(cls, classifier: Classifier, rows: Sequence[Row], **options: Any) -> Self:
        """`options` are request fields, such as `language`, that replace each row's own."""
        given = {name: value for name, value in options.items() if value is not None}
        changes = given | {"explain": False}
        stream = classifier.score(row.conversation.model_copy(update=changes) for row in rows)
        results, log_odds = [], []
        for task in tqdm(stream, total=len(rows), leave=False, disable=None):
            results.append(task.result())
            log_odds.append(next((score.log_odds for score in task.scores()), np.nan))
        return cls(rows, results, np.array(log_odds))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [row for part in parts for row in part.rows],
            [result for part in parts for result in part.results],
            np.concatenate([part.log_odds for part in parts]),
        )

    @cached_property
    def labels(self) -> Flags:
        return np.array([bool(row.label) for row in self.rows])

    @cached_property
    def probabilities(self) -> Floats:
        return np.array([result.probability for result in self.results], float)

    @cached_property
    def thresholds(self) -> Floats:
        """Each language has its own."""
        return np.array([result.threshold for result in self.results])

    def models(self) -> dict[str, float]:
        """Each model that answered, with its threshold."""
        answered = [result for result in self.results if not result.skipped] or self.results
        return {result.model: result.threshold for result in answered}

    def summary(self, base_rate: float = 0.5, rows: Flags | slice = slice(None)) -> "Summary":
        return summarise(
            self.labels[rows], self.probabilities[rows], self.thresholds[rows], base_rate
        )


@dataclass(frozen=True)
class Summary:
    """Precision, recall and F1 are macro averages. What needs both classes is None without them."""

    rows: int
    skipped: int
    flagged: float
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    f1_interval: tuple[float, float] | None = None
    sarcastic_f1: float | None = None
    auc: float | None = None
    calibration_error: float | None = None

    def lines(self) -> dict[str, str]:
        """The figures as people read them."""
        skipped = f" ({self.skipped} skipped, counted as not flagged)" if self.skipped else ""
        lines = {"rows": f"{self.rows}{skipped}", "flagged": f"{self.flagged:.1%}"}
        if self.f1_interval is None:
            return lines | {"other figures": "need rows of both classes"}
        low, high = self.f1_interval
        return lines | {
            "macro precision": f"{self.precision:.3f}",
            "macro recall": f"{self.recall:.3f}",
            "macro F1": f"{self.f1:.3f} (95% interval {low:.3f} to {high:.3f})",
            "sarcastic F1": f"{self.sarcastic_f1:.3f}",
            "AUC": f"{self.auc:.3f}",
            "calibration error": f"{self.calibration_error:.3f}",
        }


def summarise(
    labels: Flags, probabilities: Floats, threshold: float | Floats, base_rate: float = 0.5
) -> Summary:
    """A skipped row (NaN) counts as not flagged, and is left out of AUC and calibration error."""
    judged, flagged = ~np.isnan(probabilities), probabilities >= threshold
    basics = (len(labels), int((~judged).sum()), float(flagged.mean()))
    if len(np.unique(labels[judged])) < 2:
        return Summary(*basics)

    counts = np.bincount(2 * labels + flagged, minlength=4)
    precision, recall, f1 = _by_class(counts)
    # F1 depends on the four counts alone, so resampling them is resampling the rows.
    resampled = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    low, high = np.percentile(_by_class(resampled)[2].mean(axis=-1), [2.5, 97.5])
    predicted, observed, share = reliability(labels[judged], probabilities[judged], base_rate)
    return Summary(
        *basics,
        precision=float(precision.mean()),
        recall=float(recall.mean()),
        f1=float(f1.mean()),
        f1_interval=(float(low), float(high)),
        sarcastic_f1=float(f1[1]),
        auc=auc(labels[judged], probabilities[judged]),
        calibration_error=float(share @ np.abs(predicted - observed)),
    )


def auc(labels: Flags, scores: Floats) -> float:
    """The chance that a sarcastic row outscores a sincere one, with ties as half."""
    sincere = np.sort(scores[~labels])
    beaten = sum(np.searchsorted(sincere, scores[labels], side) for side in ("left", "right"))
    return float(np.mean(beaten) / 2 / len(sincere))


def class_weights(labels: Flags, base_rate: float) -> Floats:
    """Row weights that sum to 1, under which `base_rate` of the sample is sarcastic."""
    weights: Floats = np.where(labels, base_rate / labels.sum(), (1 - base_rate) / (~labels).sum())
    return weights


def reliability(
    labels: Flags, probabilities: Floats, base_rate: float
) -> tuple[Floats, Floats, Floats]:
    """For each occupied tenth of probability: its mean, the share that is sarcastic, its weight."""
    weights = class_weights(labels, base_rate)
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    share, predicted, observed = (
        np.bincount(bins, weights * values).astype(float) for values in (1, probabilities, labels)
    )
    used = share > 0
    return predicted[used] / share[used], observed[used] / share[used], share[used]


def precision_recall(
    labels: Flags, scores: Floats, base_rate: float
) -> tuple[Floats, Floats, Floats]:
    """Each distinct threshold, highest first, with its precision at `base_rate` and its recall."""
    order = np.argsort(-scores)
    weights, ranked = class_weights(labels, base_rate)[order], scores[order]
    ends = np.append(ranked[1:] != ranked[:-1], True)  # tied scores are flagged together
    hits, flagged = np.cumsum(weights * labels[order])[ends], np.cumsum(weights)[ends]
    return ranked[ends], hits / flagged, hits / base_rate


def _by_class(counts: NDArray[np.int64]) -> tuple[Floats, Floats, Floats]:
    matrix = counts.reshape(*counts.shape[:-1], 2, 2)
    right = np.diagonal(matrix, axis1=-2, axis2=-1)
    said, actual = matrix.sum(axis=-2), matrix.sum(axis=-1)
    return (
        right / np.maximum(said, 1),
        right / np.maximum(actual, 1),
        2 * right / np.maximum(said + actual, 1),
    )
