"""Learn how an author's habits should move the text model's log-odds."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from deadpan import habits
from deadpan.bundle import Calibration, Floats, Outputs, Reference, sigmoid
from deadpan.classifier import Classifier
from deadpan.errors import InputError
from deadpan.evaluation import Flags, Scored, Summary, summarise
from deadpan.runtime import LinearRuntime
from deadpan.schema import ENGLISH, Conversation
from deadpan_export.folders import replacing
from deadpan_export.linear import finish_bundle, floats, write_graph
from deadpan_export.probes import PROBES
from deadpan_export.training.data import Data
from deadpan_export.training.recipe import Recipe

BOUND = 2.0  # in log-odds
_STRENGTH = 0.03
_SHORT_HISTORIES = (1, 2, 3, 5, 10)
_SHORT_WEIGHT = 0.3
_FEWEST_ROWS = 50

# The second regression says how much a history is like those that the first one learnt from.
_GRAPH = """
history (float[N] features) => (float[1] adjustment) {
    sums = MatMul(features, weights)
    both = Add(sums, biases)
    pull, likeness = Split<num_outputs = 2>(both)
    share = Div(pull, bound)
    bounded = Tanh(share)
    trust = Sigmoid(likeness)
    trusted = Mul(bounded, trust)
    adjustment = Mul(trusted, bound)
}"""


@dataclass(frozen=True)
class Authored:
    """Rows with a history, and the text model's calibrated log-odds for them."""

    conversations: list[Conversation]
    labels: Flags
    log_odds: Floats

    @classmethod
    def of(cls, scored: Scored, calibration: Calibration) -> "Authored":
        rows = [row.conversation for row in scored.rows]
        has = np.array([habits.features("", row.author_history) is not None for row in rows])
        kept = has & ~np.isnan(scored.log_odds)
        if kept.sum() < _FEWEST_ROWS:
            raise InputError(f"{kept.sum()} rows have an author_history; {_FEWEST_ROWS} are needed")
        log_odds = calibration.scale * scored.log_odds[kept] + calibration.shift
        return cls([rows[i] for i in np.flatnonzero(kept)], scored.labels[kept], log_odds)

    def features(self, rng: random.Random | None = None) -> Floats:
        """With `rng`, from a short stretch of each history."""
        found = []
        for row in self.conversations:
            short = row.author_history[-rng.choice(_SHORT_HISTORIES) :] if rng else []
            found.append(
                habits.features(row.response, short)
                or habits.features(row.response, row.author_history)
            )
        return np.array(found)


def train_history(recipe: Recipe, data: Data, out: Path) -> tuple[Summary, Summary]:
    """Figures on the held-out rows, without the history and with it."""
    classifier = Classifier(None if recipe.base == "small" else recipe.base)
    calibration, rng = classifier.english.manifest.calibration, random.Random(recipe.seed)
    train, held_out = (
        Authored.of(Scored.of(classifier, rows, language=ENGLISH), calibration)
        for rows in (data.labelled, data.held_out)
    )
    whole, short = train.features(), train.features(rng)
    pull = fit_pull(whole, short, train)
    likeness = np.append(np.zeros(whole.shape[1]), 30)
    if posts := [row.response for rows, _ in data.others for row in rows]:
        # Histories made up from another community's posts, on which it should do nothing.
        made_up = [
            habits.features(rng.choice(posts), rng.choices(posts, k=count))
            for count in rng.choices((*_SHORT_HISTORIES, habits.POSTS_READ), k=2 * len(whole))
        ]
        foreign = np.array([row for row in made_up if row])
        features = np.concatenate([whole, foreign])
        likeness = _regress(features, np.arange(len(features)) < len(whole), None, strength=0.1)

    with replacing(out) as folder:
        both = floats(np.column_stack([pull, likeness]))
        write_graph(folder, _GRAPH, weights=both[:-1], biases=both[-1], bound=floats(BOUND))
        runtime = LinearRuntime(folder, np.float32)
        history = [f"@user {reply}" for reply, _ in PROBES[:8]]
        [[probe]] = runtime.run([habits.features(PROBES[0][0], history) or []]).tolist()
        finish_bundle(
            folder,
            recipe.name,
            [Reference(response=PROBES[0][0], context=history, log_odds=round(probe, 4))],
            kind="history",
            outputs=Outputs(activation="sigmoid", sarcastic=0),
            calibration=Calibration(method=f"It adds at most {BOUND:g} to calibrated log-odds."),
        )
        moved = held_out.log_odds + runtime.run(held_out.features().tolist())[:, 0]
    before, after = (
        summarise(held_out.labels, sigmoid(z), 0.5) for z in (held_out.log_odds, moved)
    )
    return before, after


def fit_pull(whole: Floats, short: Floats, rows: Authored) -> Floats:
    """Weights, then the bias. Short histories teach it not to lean on one post's quirks."""
    features = np.column_stack([np.concatenate([whole, short]), np.tile(rows.log_odds, 2)])
    weights = np.repeat([1, _SHORT_WEIGHT], len(whole))
    fitted = _regress(features, np.tile(rows.labels, 2), weights, _STRENGTH)
    # In units of the text model's log-odds, which are served as they are.
    pull: Floats = np.delete(fitted, -2) / max(fitted[-2], 0.25)
    return pull


def _regress(features: Floats, labels: Flags, weights: Floats | None, strength: float) -> Floats:
    scaler = StandardScaler().fit(features)
    model = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
    model.fit(scaler.transform(features), labels, weights)
    slopes = model.coef_[0] / scaler.scale_
    return np.append(slopes, model.intercept_[0] - slopes @ scaler.mean_)
