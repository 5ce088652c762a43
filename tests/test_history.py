import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deadpan import Classifier
from deadpan.habits import family_of_each_feature, features
from tests.support import CANCELLED, run_cli, write_rows

TWEETS = ["@ann oh sure, that'll work #sarcasm", "@bob lol yeah right", "Stuck on the bus again!"]
posts = st.lists(st.sampled_from(TWEETS) | st.text(max_size=50), max_size=12)


def log_odds(result):
    return math.log(result.probability / (1 - result.probability))


@pytest.mark.parametrize("history", [[], None, ["", " ", "[deleted]"]])
def test_no_history_gives_exactly_the_plain_score(classifier, history):
    assert classifier.classify(**CANCELLED, author_history=history) == classifier.classify(
        **CANCELLED
    )


@settings(max_examples=40)
@given(posts)
def test_history_moves_a_score_by_a_bounded_amount_whatever_its_length(classifier, history):
    plain, once, thrice = (
        classifier.classify(**CANCELLED, author_history=history * times) for times in (0, 1, 3)
    )
    assert abs(log_odds(once) - log_odds(plain)) <= 2 + 1e-5
    assert thrice == once


def test_a_habit_of_sarcasm_raises_the_score(classifier, client):
    reply, said = (
        "I am sure that all of it is going to go as well as it did last time",
        "@ann I see",
    )
    wry, earnest = (
        client.post("/classify", json={"response": reply, "author_history": [past]}).json()
        for past in (f"{said}, yeah right", f"{said}, yeah night")
    )
    in_process = classifier.classify(reply, author_history=[f"{said}, yeah right"])
    assert wry["probability"] == in_process.probability > earnest["probability"] + 0.05


def test_each_feature_has_a_family():
    assert len(features("ok", TWEETS)) == len(family_of_each_feature())


def test_a_community_s_own_habit_is_learnt(tmp_path, capsys):
    rng = random.Random(0)
    rows = [
        {
            "text": rng.choice(["Good to know", "I see", "Noted, thanks", "Oh great"]),
            "author": n,
            "author_history": [f"Post {n} {k}{'?' if n % 2 else ''}" for k in range(3)],
            "label": n % 2,
        }
        for n in range(500)
    ]
    path, out = write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "out"
    assert run_cli(capsys, "train", path, "--kind", "history", "--out", out)[0] == 0
    asks, tells = (
        Classifier(out).classify("I see", author_history=[post]) for post in ("Post 1?", "Post 1")
    )
    assert log_odds(asks) > log_odds(tells) + 2
