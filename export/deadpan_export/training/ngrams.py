"""Train logistic regressions on hashed n-grams: one for sarcasm, one to recognise the language."""

import random
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from deadpan.bundle import Calibration, Floats, Outputs, Reference
from deadpan.evaluation import Summary, summarise
from deadpan.ngrams import NgramEncoder
from deadpan.runtime import LinearRuntime
from deadpan_export import calibrate
from deadpan_export.folders import replacing
from deadpan_export.linear import finish_bundle, floats, write_graph
from deadpan_export.probes import PROBES
from deadpan_export.training.data import UNKNOWN, Data, Example
from deadpan_export.training.recipe import Recipe

_MOST_BUCKETS = 2**19
_BUCKETS_A_ROW = 48
_REFERENCES = 6

# A row of the table holds an n-gram's size in the vector, and its weight in each regression.
_GRAPH = """
ngrams (int64[N] features) => (float[2] logits) {
    rows = Mod(features, buckets)
    stored = Gather(table, rows)
    values = Cast<to = 1>(stored)
    size, sarcasm, language = Split<axis = 1, num_outputs = 3>(values)
    weighted = Mul(size, sarcasm)
    terms = Concat<axis = 1>(weighted, language)
    sums = ReduceSum<keepdims = 0>(terms, down)
    ones = Equal(size, size)
    counted = Cast<to = 1>(ones)
    sizes = Concat<axis = 1>(size, counted)
    lengths = ReduceL2<keepdims = 0>(sizes, down)
    safe = Max(lengths, one)
    means = Div(sums, safe)
    scaled = Mul(means, steps)
    logits = Add(scaled, biases)
}"""


def train_ngrams(recipe: Recipe, data: Data, out: Path) -> Summary | None:
    """Figures on the held-out rows, if there were labels."""
    rng, encoder = random.Random(recipe.seed), NgramEncoder()

    def encoded(sources: list[tuple[list[Example], float]]) -> list[tuple[list[int], float]]:
        samples = (rng.sample(rows, round(min(1, share) * len(rows))) for rows, share in sources)
        found = ((encoder.encode(row.response).ids, row.sarcastic) for row in chain(*samples))
        return [(ids, label) for ids, label in found if ids]

    own, others = encoded(data.sources), encoded(data.others)
    buckets = min(_MOST_BUCKETS, 2 ** (_BUCKETS_A_ROW * len(own)).bit_length())
    table, steps, biases = np.zeros((buckets, 3), np.int8), np.zeros(2), np.zeros(2)
    if labelled := [(ids, label) for ids, label in own if label != UNKNOWN]:
        labels = np.array([label == 1 for _, label in labelled])
        table[:, 0] = _sizes(_vectors([ids for ids, _ in labelled], np.ones(buckets)), labels)
        vectors = _vectors([ids for ids, _ in labelled], table[:, 0])
        table[:, 1], steps[0], biases[0] = _regress(vectors, labels, strength=2)
    if others:
        vectors = _vectors([ids for ids, _ in own + others], np.ones(buckets))
        is_own = np.arange(len(own + others)) < len(own)
        table[:, 2], steps[1], biases[1] = _regress(vectors, is_own, strength=20)

    with replacing(out) as folder:
        constants = {"buckets": np.array(buckets), "down": np.array([0]), "one": floats(1)}
        write_graph(
            folder, _GRAPH, table=table, steps=floats(steps), biases=floats(biases), **constants
        )
        runtime = LinearRuntime(folder, np.int64)

        def log_odds(reply: str) -> float:
            ids = encoder.encode(reply).ids
            return float(runtime.run([ids])[0, 0]) if ids else np.nan

        calibration, summary = Calibration(method="It only recognises its language."), None
        if labelled:
            labels = np.array([bool(row.label) for row in data.held_out])
            scores = np.array([log_odds(row.conversation.response) for row in data.held_out])
            calibration = calibrate.fit(labels, scores, recipe.target())
            summary = summarise(labels, calibration.probability(scores), 0.5)
        replies = [reply for reply, _ in PROBES[:_REFERENCES]]
        finish_bundle(
            folder,
            recipe.name,
            [Reference(response=r, context=[], log_odds=round(log_odds(r), 4)) for r in replies],
            kind="ngrams",
            language=recipe.language,
            outputs=Outputs(activation="sigmoid", sarcastic=0, language=1 if others else None),
            calibration=calibration,
        )
    return summary


def _vectors(rows: list[list[int]], sizes: NDArray[Any]) -> csr_array:
    """Unit vectors, exactly as the graph forms them."""
    columns = [np.array(row) % len(sizes) for row in rows]
    values = [sizes[row].astype(np.float32) for row in columns]
    units = np.concatenate([row / max(1, np.linalg.norm(row)) for row in values])
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array(
        (units, np.concatenate(columns).astype(np.int32), starts), (len(rows), len(sizes))
    )


def _sizes(vectors: csr_array, labels: NDArray[np.bool_]) -> Floats:
    """Rarity, times the root of how unevenly the classes use it (Wang and Manning 2012)."""
    yes, no = (
        np.bincount(vectors[rows].indices, minlength=vectors.shape[1]) + 1.0
        for rows in (labels, ~labels)
    )
    rarity = (np.log(len(labels) / (yes + no - 1)).clip(0) + 1) * (yes + no >= 4)
    sizes = rarity * np.sqrt(np.abs(np.log(yes / yes.sum() / (no / no.sum()))))
    rounded: Floats = np.rint(127 * sizes / max(sizes.max(), 1e-9))
    return rounded


def _regress(
    vectors: csr_array, labels: NDArray[np.bool_], strength: float
) -> tuple[Floats, float, float]:
    """Whole-number weights, the value of one step, and the bias."""
    model = LogisticRegression(C=strength, solver="liblinear", dual=True, tol=0.01, random_state=0)
    [weights] = model.fit(vectors, labels).coef_
    step = max(np.abs(weights).max(), 1e-9) / 127
    return np.rint(weights / step), step, model.intercept_[0]
