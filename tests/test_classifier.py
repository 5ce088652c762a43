import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from deadpan import Classifier, DeadpanError
from deadpan.bundle import FILES, MANIFEST, SHIPPED, WEIGHTS
from tests.faulty import faulty_classifier
from tests.support import CANCELLED, UPGRADED, conversations


def probabilities(results):
    return [result.probability for result in results]


def test_context_flips_the_verdict(classifier):
    assert classifier.classify(**CANCELLED).sarcastic
    assert not classifier.classify(**UPGRADED).sarcastic


@pytest.mark.parametrize(
    ("response", "context", "sarcastic"),
    [
        ("> Yeah, because that ALWAYS works\n\nI disagree, the data says otherwise.", [], False),
        ("That went well /s", [], True),
        ("It copies at 40 MB/s", [], False),
        ("Run it with dir /s", [], False),
        (
            "Perfect, just what I wanted",
            ["Your refund has been approved.", "Is that everything?", "Yes."],
            False,
        ),
        (
            "Perfect, just what I wanted",
            ["Your refund has been denied.", "Is that everything?", "Yes."],
            True,
        ),
    ],
)
def test_cases_that_mislead_a_model(classifier, response, context, sarcastic):
    assert classifier.classify(response, context).sarcastic is sarcastic


def test_a_score_is_the_same_alone_and_in_any_batch(classifier):
    items = conversations(600)
    alone = pytest.approx([classifier.classify(**item).probability for item in items], abs=1e-5)
    assert probabilities(classifier.classify_many(items)) == alone
    assert probabilities(Classifier(batch_tokens=4096).classify_many(items[::-1]))[::-1] == alone


def test_threads_can_share_a_classifier(classifier):
    items = conversations(64)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda item: classifier.classify(**item), items))
    assert probabilities(results) == pytest.approx(probabilities(classifier.classify_many(items)))


def test_many_takes_texts_and_keeps_skipped_ones_in_place(classifier):
    results = classifier.classify_many(iter(["Oh great.", "", {"response": "ok", "id": 7}]))
    assert [(r.skipped, r.id) for r in results] == [(None, None), ("empty", None), (None, 7)]
    assert results[1].probability is results[1].sarcastic is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda c: c.classify("ok", "one turn as a string"),
            "context: Input should be a valid list",
        ),
        (lambda c: c.classify("ok", threshold=float("nan")), "threshold"),
        (lambda c: c.classify_many(["ok", {"response": "ok", "contxt": []}]), "item 1: contxt"),
        (lambda c: c.classify_many("a text"), "takes a list"),
    ],
)
def test_bad_input_names_its_cause(classifier, call, message):
    with pytest.raises(DeadpanError, match=message):
        call(classifier)


@pytest.mark.parametrize("text", ["k", "thx m8", "definately gr8 servis"])
def test_short_or_misspelt_english_is_scored(classifier, text):
    assert classifier.classify(text).probability is not None


@pytest.mark.parametrize(
    "sentence", ["My neighbour is {} and she helped me move.", "As a {} man, I found this useful."]
)
def test_a_group_does_not_make_a_sincere_post_sarcastic(classifier, sentence):
    groups = ["Muslim", "Jewish", "Christian", "Black", "white", "gay", "deaf", "Mexican"]
    assert not any(r.sarcastic for r in classifier.classify_many(map(sentence.format, groups)))


def test_a_score_that_is_not_finite_is_never_returned():
    with pytest.raises(DeadpanError, match="not a finite number"):
        faulty_classifier().classify("now vanish")


def test_a_batch_budget_below_one_conversation_is_refused():
    with pytest.raises(DeadpanError, match="one conversation can take 64 tokens"):
        Classifier(batch_tokens=50)


def edit_manifest(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | change(manifest)))


def shifted(manifest):
    return {"references": [r | {"log_odds": r["log_odds"] + 1} for r in manifest["references"]]}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "not a whole model bundle"),
        (lambda folder: (folder / WEIGHTS).unlink(), "weights.safetensors: No such file"),
        (lambda folder: os.truncate(folder / WEIGHTS, 10**6), "fails its checksum"),
        (lambda folder: (folder / MANIFEST).write_text("{"), "corrupt: manifest.json"),
        (lambda folder: (folder / MANIFEST).write_text('{"format": 2}'), "upgrade Deadpan"),
        (lambda folder: edit_manifest(folder, lambda _: {"checksums": {}}), "checksums must list"),
        (lambda folder: edit_manifest(folder, shifted), "misses its reference scores"),
    ],
)
def test_a_damaged_bundle_is_refused_in_one_line(tmp_path, damage, message):
    folder = shutil.copytree(SHIPPED, tmp_path / "bundle")
    damage(folder)
    with pytest.raises(DeadpanError, match=message) as caught:
        Classifier(folder)
    assert "\n" not in str(caught.value)


def test_the_shipped_model_is_small():
    assert (
        sum((SHIPPED / name).stat().st_size for name in (*FILES["transformer"], MANIFEST))
        <= 33_000_000
    )


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_threads_follow_the_affinity_mask():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from deadpan import Classifier; print(Classifier().threads)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"1"


def test_threads_follow_the_container_quota(tmp_path):
    # A private mount over the cgroup files stands in for a container limited to one core.
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    code = "from deadpan import Classifier; print(Classifier().threads)"
    script = f'mount --bind {tmp_path} /sys/fs/cgroup && exec {sys.executable} -c "{code}"'
    assert subprocess.check_output(["unshare", "-rm", "sh", "-c", script]).strip() == b"1"
