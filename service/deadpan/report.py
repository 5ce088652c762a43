"""One self-contained HTML page on an evaluation. Jinja escapes the users' text in it."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from deadpan.bundle import Floats, Manifest
from deadpan.evaluation import Flags, Scored, Summary, precision_recall, reliability, summarise
from deadpan.rows import Row

_MISTAKES_SHOWN = 15
_CURVE_POINTS = 400


def render(manifest: Manifest, scored: Scored, files: dict[str, Summary], threshold: float) -> str:
    calibration, labels = manifest.calibration, scored.labels
    probabilities = calibration.probability(scored.log_odds)
    judged = ~np.isnan(probabilities)
    depths = {}
    for turns in np.unique(scored.turns_used[judged]).tolist():
        rows = judged & (scored.turns_used == turns)
        depths[turns] = summarise(
            labels[rows], probabilities[rows], threshold, calibration.base_rate
        )

    def worst(wrong: Flags, sign: int) -> list[tuple[float, Row]]:
        order = sorted(np.flatnonzero(wrong).tolist(), key=lambda row: sign * probabilities[row])
        return [(probabilities[row], scored.rows[row]) for row in order[:_MISTAKES_SHOWN]]

    pages = Environment(
        loader=PackageLoader("deadpan", ""), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("report.html").render(
        manifest=manifest,
        threshold=threshold,
        tables={"By file": files, "By the number of prior turns read": depths},
        plots=_plots(labels[judged], probabilities[judged], threshold, calibration.base_rate),
        mistakes={
            "Worst false alarms": worst(~labels & (probabilities >= threshold), -1),
            "Worst misses": worst(labels & (probabilities < threshold), 1),
        },
    )


def _plots(
    labels: Flags, probabilities: Floats, threshold: float, base_rate: float
) -> dict[str, Any] | None:
    if len(np.unique(labels)) < 2:
        return None
    share = float(labels.mean())
    cuts, precision, recall = precision_recall(labels, probabilities, share)
    curve = np.column_stack([recall, precision])
    predicted, observed, _ = reliability(labels, probabilities, base_rate)
    return {
        "share": share,
        "curve": curve[
            np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS).astype(int))
        ].tolist(),
        "chosen": curve[cuts >= threshold][-1:].tolist(),
        "reliability": np.column_stack([predicted, observed]).tolist(),
    }
