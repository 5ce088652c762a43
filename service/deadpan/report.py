"""One self-contained HTML page on an evaluation. Jinja escapes the users' text in it."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from deadpan.bundle import Floats
from deadpan.evaluation import Flags, Scored, Summary, precision_recall, reliability
from deadpan.files.rows import Row

_MISTAKES_SHOWN = 15
_CURVE_POINTS = 400


def render(scored: Scored, files: dict[str, Summary], base_rate: float) -> str:
    labels, probabilities = scored.labels, scored.probabilities
    judged, flagged = ~np.isnan(probabilities), probabilities >= scored.thresholds
    turns = np.array([result.turns_used for result in scored.results])
    depths = {
        depth: scored.summary(base_rate, judged & (turns == depth))
        for depth in np.unique(turns[judged]).tolist()
    }

    def worst(wrong: Flags, sign: int) -> list[tuple[float, Row]]:
        order = sorted(np.flatnonzero(wrong).tolist(), key=lambda row: sign * probabilities[row])
        return [(probabilities[row], scored.rows[row]) for row in order[:_MISTAKES_SHOWN]]

    pages = Environment(
        loader=PackageLoader("deadpan", ""), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("report.html").render(
        models=scored.models(),
        base_rate=base_rate,
        tables={"By file": files, "By the number of prior turns read": depths},
        plots=_plots(labels[judged], probabilities[judged], flagged[judged], base_rate),
        mistakes={
            "Worst false alarms": worst(~labels & flagged, -1),
            "Worst misses": worst(labels & judged & ~flagged, 1),
        },
    )


def _plots(
    labels: Flags, probabilities: Floats, flagged: Flags, base_rate: float
) -> dict[str, Any] | None:
    if len(np.unique(labels)) < 2:
        return None
    share = float(labels.mean())
    _, precision, recall = precision_recall(labels, probabilities, share)
    curve = np.column_stack([recall, precision])
    predicted, observed, _ = reliability(labels, probabilities, base_rate)
    return {
        "share": share,
        "curve": curve[
            np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS).astype(int))
        ].tolist(),
        "chosen": [[flagged[labels].mean(), labels[flagged].mean()]] if flagged.any() else [],
        "reliability": np.column_stack([predicted, observed]).tolist(),
    }
