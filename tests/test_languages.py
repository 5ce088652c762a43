import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan import Classifier, DeadpanError
from deadpan.bundle import MODELS, SHIPPED
from deadpan.files.rows import read_rows
from tests.support import LABELLED, SHARED, needs_shared, run_cli, write_rows

TAMIL = "padam romba nalla irukku, thalaivar vera level"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (TAMIL, "ta"),
        ("இந்த படம் ரொம்ப நல்லா இருக்கு", "ta"),
        ("ee padam kollam, lalettan polichu, ippo thanne kaanan pokunnu", "ml"),
        ("ഈ പടം കൊള്ളാം bro", "ml"),
        ("k", "en"),
        ("thnak yuo vrey mcuh", "en"),
        ("i wnat a refnud rite nao", "en"),
        ("ah dinnae ken whit yer oan aboot", "en"),
        ("oh well ¯\\_(ツ)_/¯", "en"),
        ("ಠ_ಠ", "en"),
        ("The sign just said 出口 and nothing else", "en"),
        ("> Das ist ja wieder einmal eine ganz hervorragende Idee gewesen\n\nI agree.", "en"),
    ],
)
def test_a_reply_reaches_its_language_s_model(classifier, text, language):
    result = classifier.classify(text)
    assert (result.language, result.skipped) == (language, None)
    assert result.model == classifier.models.by_language[language].manifest.model


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Na toll, mein Zug ist schon wieder ausgefallen und niemand sagt etwas.", "de"),
        ("Génial, encore une réunion qui aurait pu être un simple message.", "fr"),
        ("Спасибо, вы мне очень помогли сегодня", "ru"),
        ("電車がまた遅れていて本当に最高です", "ja"),
        ("くううううう", "ja"),
        ("bhai tumhara kaam kabhi time pe nahi hota hai", "und"),
    ],
)
def test_another_language_gets_no_guess(classifier, text, language):
    result = classifier.classify(text, explain=True)
    assert (result.language, result.skipped) == (language, "unsupported_language")
    assert result.probability is result.sarcastic is result.explanation is None


@pytest.mark.parametrize(("hint", "used"), [("EN-gb", "en"), ("ml_IN", "ml"), ("und", "ta")])
def test_a_hint_decides(classifier, hint, used):
    assert classifier.classify(TAMIL, language=hint).language == used


def test_bad_hints(classifier):
    assert classifier.classify("Oh great.", language="de").skipped == "unsupported_language"
    with pytest.raises(DeadpanError, match="language: Must be a language code"):
        classifier.classify("Oh great.", language="English")


@given(st.text(st.characters(), max_size=60))
def test_any_text_is_routed(classifier, text):
    result = classifier.classify(text)
    assert (result.probability is None) == bool(result.skipped)


def test_most_written_lines_are_routed_well(classifier):
    rows = read_rows(LABELLED.with_name("languages.dev.jsonl"), labelled=False)
    found = [
        (row.fields["written_in"], classifier.detect(row.conversation.response)) for row in rows
    ]
    english = [language == "en" for written, language in found if written == "en"]
    refused = [language not in ("en", "ta", "ml") for written, language in found if written != "en"]
    assert sum(english) > 0.93 * len(english) and sum(refused) > 0.85 * len(refused)


@needs_shared
def test_real_english_stays_english(classifier):
    names = ("figlang_twitter", "figlang_reddit", "isarcasm", "sarc")
    rows = [row for name in names for row in read_rows(SHARED / "data" / f"{name}.dev.jsonl.xz")]
    astray = [row for row in rows if classifier.detect(row.conversation.response) != "en"]
    assert len(astray) < 0.005 * len(rows)


def test_the_language_models_are_small():
    files = [path for path in MODELS.glob("*/*") if path.parent != SHIPPED]
    assert sum(path.stat().st_size for path in files) < 5_000_000


def test_a_language_is_trained_added_and_calibrated(tmp_path, capsys):
    rng = random.Random(0)
    words = ["zorblik", "quenfa", "drumzo", "plexu", "vrandi", "skoolm"]
    rows = [
        {"text": " ".join([*rng.choices(words, k=5), ("yipna", "nopsu")[n % 2]]), "label": n % 2}
        for n in range(400)
    ]
    own, out = write_rows(tmp_path / "own.jsonl", rows), tmp_path / "out"
    (tmp_path / "r.toml").write_text(f'data = [{{file = "{LABELLED}", labels = "other"}}]')
    options = ["--kind", "ngrams", "--language", "qaa", "--recipe", tmp_path / "r.toml"]
    assert run_cli(capsys, "train", own, *options, "--out", out)[0] == 0
    assert run_cli(capsys, "calibrate", own, "--model", out, "--out", out, "--name", "mine")[0] == 0

    texts = ["plexu quenfa drumzo nopsu", "plexu quenfa drumzo yipna", TAMIL, "Oh great."]
    results = Classifier([out]).classify_many(texts)
    assert [result.language for result in results] == ["qaa", "qaa", "ta", "en"]
    assert results[0].probability > 0.7 > 0.3 > results[1].probability
    report = json.loads(run_cli(capsys, "evaluate", own, "--model", out, "--json")[1])
    assert list(report["thresholds"]) == ["mine"] and report["files"][str(own)]["f1"] > 0.95
    with pytest.raises(DeadpanError, match="Two bundles are for qaa"):
        Classifier([out, out])
