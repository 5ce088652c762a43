import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from deadpan import Classifier
from deadpan.bundle import sigmoid
from deadpan.errors import InputError
from deadpan.evaluation import summarise
from deadpan_export.calibrate import Target, fit
from tests.support import LABELLED, run_cli, write_rows


def sample(seed, size=4000, share=0.3):
    """Labels, and scores whose true log-odds at even prior odds are twice the score."""
    rng = np.random.default_rng(seed)
    labels = rng.random(size) < share
    return labels, rng.normal(np.where(labels, 1, -1), 1).round(2)


@pytest.mark.parametrize("seed", range(3))
def test_figures_match_scikit_learn(seed):
    labels, scores = sample(seed, 500)
    summary = summarise(labels, sigmoid(scores), 0.6)
    macro = metrics.precision_recall_fscore_support(labels, sigmoid(scores) >= 0.6, average="macro")
    assert (summary.precision, summary.recall, summary.f1) == pytest.approx(macro[:3])
    assert summary.auc == pytest.approx(metrics.roc_auc_score(labels, scores))
    low, high = summary.f1_interval
    assert low < summary.f1 < high and 0.05 < high - low < 0.12


def test_calibration_error_tells_true_probabilities_from_timid_ones():
    labels, scores = sample(0, 50_000)
    assert summarise(labels, sigmoid(2 * scores), 0.5).calibration_error < 0.01
    assert summarise(labels, sigmoid(scores / 2), 0.5).calibration_error > 0.15


def test_the_fit_matches_logistic_regression():
    labels, scores = sample(1)
    fitted = fit(labels, scores, Target())
    theirs = LogisticRegression(C=1e9, class_weight="balanced").fit(scores[:, None], labels)
    assert (fitted.scale, fitted.shift) == pytest.approx(
        (theirs.coef_[0, 0], theirs.intercept_[0]), abs=0.03
    )
    assert 0.045 < (fitted.probability(scores[~labels]) >= fitted.threshold).mean() <= 0.05


def test_a_precision_target_holds_on_fresh_traffic_at_the_base_rate():
    fitted = fit(*sample(2, 20_000), Target(precision=0.7, base_rate=0.05))
    labels, scores = sample(3, 200_000, share=0.05)
    probabilities = fitted.probability(scores)
    assert labels[probabilities >= fitted.threshold].mean() == pytest.approx(0.7, abs=0.05)
    assert probabilities.mean() == pytest.approx(0.05, abs=0.005)


def test_separate_classes_give_a_finite_fit():
    labels = np.arange(40) < 20
    fitted = fit(labels, np.where(labels, 30.0, -30.0), Target())
    assert fitted.probability(-30) < fitted.threshold < fitted.probability(30) < 1


def test_what_cannot_be_fitted_is_refused():
    labels, scores = sample(4)
    with pytest.raises(InputError, match="Check that 1 means sarcastic"):
        fit(~labels, scores, Target())
    with pytest.raises(InputError, match="No threshold reaches precision"):
        fit(labels, scores.clip(max=0.5), Target(precision=0.9, base_rate=0.01))


def test_evaluate_prints_the_figures_and_the_threshold(capsys, tmp_path):
    sincere = write_rows(tmp_path / "one.jsonl", [{"response": t, "label": 0} for t in ("ok", "")])
    status, out, _ = run_cli(capsys, "evaluate", LABELLED, sincere, "--threshold", 0.5)
    assert status == 0
    for words in (
        "0.500 (from --threshold)",
        "macro F1",
        "95% interval",
        "AUC",
        "1 skipped",
        "all files",
    ):
        assert words in out


def test_calibrate_writes_a_bundle_that_meets_its_target(capsys, tmp_path, classifier):
    out = tmp_path / "strict"
    assert run_cli(capsys, "calibrate", LABELLED, "--false-alarm-rate", 0.1, "--out", out)[0] == 0
    rows = [row for row in map(json.loads, LABELLED.open()) if not row["label"]]
    sincere = write_rows(tmp_path / "sincere.jsonl", rows)
    report = json.loads(run_cli(capsys, "evaluate", sincere, "--model", out, "--json")[1])
    assert 0.09 < report["files"][str(sincere)]["flagged"] <= 0.1
    assert list(report["thresholds"]) == [Classifier(out).english.manifest.model]
    assert classifier.english.manifest.model not in report["thresholds"]


def test_the_report_has_plots_and_keeps_users_text_as_text(capsys, tmp_path):
    attack = {"response": "Thanks! <script>alert(1)</script> \ud83d", "label": 1}
    rows = write_rows(tmp_path / "<b>.jsonl", [attack, {"response": "Oh great.", "label": 0}])
    page = tmp_path / "report.html"
    assert run_cli(capsys, "evaluate", rows, "--report", page, "--threshold", 1)[0] == 0
    html = page.read_text()
    assert html.count("<svg") == 2 and "Worst misses" in html and "prior turns read" in html
    assert "&lt;script&gt;" in html and "<script" not in html and "<b>.jsonl" not in html
    assert run_cli(capsys, "evaluate", "--report", rows, LABELLED)[0] == 1
