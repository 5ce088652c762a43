"""Fit a bundle's probability and threshold to labelled rows. It needs no torch."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deadpan.bundle import Bundle, Calibration, Floats, sigmoid
from deadpan.errors import InputError
from deadpan.evaluation import Flags, class_weights, precision_recall, summarise
from deadpan.files.rows import Row
from deadpan_export.folders import replacing, write_manifest

FEWEST_OF_A_CLASS = 10
_FEWEST_FLAGGED = 10  # precision over fewer rows than this is luck
_NEWTON_STEPS = 100


@dataclass(frozen=True)
class Target:
    """What the threshold must achieve: the best F1, a precision, or else a false-alarm rate."""

    false_alarm_rate: float = 0.05
    precision: float | None = None
    base_rate: float | None = None  # the share of sarcasm in real traffic
    best_f1: bool = False


def check_both_classes(rows: Sequence[Row], source: str, fewest: int = FEWEST_OF_A_CLASS) -> None:
    sarcastic = sum(bool(row.label) for row in rows)
    if min(sarcastic, len(rows) - sarcastic) < fewest:
        raise InputError(
            f"{source}: {sarcastic} sarcastic and {len(rows) - sarcastic} sincere rows; "
            f"both classes are needed, with at least {fewest} rows each"
        )


def fit(
    labels: Flags, log_odds: Floats, target: Target, ordinary: Floats | None = None
) -> Calibration:
    """False alarms are counted on `ordinary` log-odds if given, or else on the sincere rows."""
    judged = ~np.isnan(log_odds)
    labels, log_odds = labels[judged], log_odds[judged]
    if len(np.unique(labels)) < 2:
        raise InputError("Every row of one class was skipped, so there is nothing to fit")
    scale, shift = _platt(labels, log_odds)
    base_rate = target.base_rate or 0.5
    shift += float(np.log(base_rate / (1 - base_rate)))
    curve = Calibration(scale=scale, shift=shift, base_rate=base_rate)

    if target.best_f1:
        cut, goal = _cut_for_f1(labels, log_odds), "gives them the best macro F1"
    elif target.precision is None:
        sincere = log_odds[~labels] if ordinary is None else ordinary[~np.isnan(ordinary)]
        cut = _cut_for_false_alarms(sincere, target.false_alarm_rate)
        kind = "sincere" if ordinary is None else "ordinary"
        goal = f"flags at most {target.false_alarm_rate:.1%} of {len(sincere)} {kind} rows"
    else:
        rate = target.base_rate or float(labels.mean())
        cut = _cut_for_precision(labels, log_odds, target.precision, rate)
        goal = f"gives precision {target.precision:g} where {rate:.1%} of replies are sarcastic"
    method = f"Platt scaling on {len(labels)} rows. The threshold {goal}."
    return curve.model_copy(update={"threshold": float(curve.probability(cut)), "method": method})


def write_calibrated(bundle: Bundle, calibration: Calibration, name: str, out: Path) -> None:
    with replacing(out) as folder:
        for file in bundle.manifest.checksums:
            shutil.copyfile(bundle.path / file, folder / file)
        changes = {"calibration": calibration, "model": name}
        write_manifest(folder, bundle.manifest.model_copy(update=changes))


def _platt(labels: Flags, log_odds: Floats) -> tuple[float, float]:
    """Logistic regression on one feature, with the classes weighted equally."""
    weights = class_weights(labels, 0.5)
    # Platt's softened targets keep the fit finite when the classes do not overlap.
    wanted = np.where(labels, 1 - 1 / (labels.sum() + 2), 1 / ((~labels).sum() + 2))
    features = np.column_stack([log_odds, np.ones(len(labels))])
    fitted = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        p = sigmoid(features @ fitted)
        curvature = features.T @ (features * (weights * p * (1 - p))[:, None])
        fitted += 0.5 * np.linalg.lstsq(curvature, features.T @ (weights * (wanted - p)))[0]
    if fitted[0] <= 1e-6:
        raise InputError(
            "The model scores these sarcastic rows no higher than the sincere ones, so it cannot "
            "be calibrated on them. Check that 1 means sarcastic"
        )
    return float(fitted[0]), float(fitted[1])


def _cut_for_false_alarms(sincere: Floats, rate: float) -> float:
    if not len(sincere):
        raise InputError("Every ordinary row was skipped, so no threshold can be set")
    highest_unflagged = np.sort(sincere)[::-1][int(rate * len(sincere))]
    return float(highest_unflagged + 1e-4)


def _cut_for_f1(labels: Flags, log_odds: Floats) -> float:
    cuts = np.quantile(log_odds, np.linspace(0.01, 0.99, 99))
    f1 = [summarise(labels, sigmoid(log_odds), sigmoid(cut)).f1 or 0 for cut in cuts]
    # Smoothed, since the one highest point is mostly luck.
    return float(cuts[np.convolve(f1, np.ones(5), "same").argmax()])


def _cut_for_precision(labels: Flags, log_odds: Floats, wanted: float, base_rate: float) -> float:
    cuts, precision, _ = precision_recall(labels, log_odds, base_rate)
    trusted = cuts <= np.sort(log_odds)[::-1][:_FEWEST_FLAGGED][-1]
    reached = trusted & (precision >= wanted)
    if not reached.any():
        raise InputError(
            f"No threshold reaches precision {wanted:g} at a base rate of {base_rate:.1%}; "
            f"the best is {precision[trusted].max():.2f}"
        )
    return float(cuts[reached][-1] - 1e-4)
