import json
import random
import subprocess

import httpx
import pytest
import torch
from safetensors.numpy import load_file
from transformers import BertConfig, BertModel, BertTokenizerFast, RobertaModel

from deadpan import Classifier
from deadpan.bundle import Bundle
from deadpan.files.rows import read_rows
from deadpan_export import checkpoint
from deadpan_export.training.data import hold_out
from deadpan_export.training.narrowing import narrow
from deadpan_export.training.recipe import Source, read_recipe
from loadtests import servers
from tests.support import LABELLED, ROOT, run_cli, wait_until, write_rows
from tests.tiny import SHAPE, save_tiny

QUICK = ["--learning-rate", 3e-3, "--batch-size", 16]


def lesson(count, label=lambda bad, rng: bad):
    """Rows whose label hangs on one word of the context."""
    rng = random.Random(0)
    return [
        {
            "context": [f"Order {number} is {'lost' if number % 2 else 'here'}"],
            "response": rng.choice(["Great", "Lovely news", "Thanks so much"]),
            "label": label(number % 2, rng),
        }
        for number in range(count)
    ]


def knows_the_lesson(bundle):
    model = Classifier(bundle)
    lost, here = (model.classify("Great", [f"Order 7 is {word}"]) for word in ("lost", "here"))
    return lost.probability > 0.7 and here.probability < 0.3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("training")


@pytest.fixture(scope="module")
def rows(folder):
    return write_rows(folder / "rows.jsonl", lesson(400))


@pytest.fixture(scope="module")
def base(folder):
    return save_tiny(folder / "base", RobertaModel, initializer_range=0.05)


@pytest.fixture(scope="module")
def trained(folder, rows, base):
    """A run that is killed after its first checkpoint, and then started again."""
    out = folder / "trained"
    (folder / "patient.toml").write_text("epochs = 12\npatience = 10\n")
    options = ["--recipe", folder / "patient.toml", "--base", base, "--out", out, *QUICK]
    command = list(map(str, [*servers.DEADPAN, "train", rows, *options]))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: list(folder.glob("trained.training-*/*/*/trainer_state.json")), 200)
        wait_until(lambda: len(list(folder.glob("trained.training-*/*/*"))) > 1)
        first.kill()
    assert not out.exists()
    second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 0, second.stderr[-3000:]
    return out, second.stdout


def test_training_resumes_and_ends_in_a_calibrated_bundle(trained):
    out, printed = trained
    assert "Resuming from" in printed and "macro F1" in printed
    assert knows_the_lesson(out)
    manifest = Bundle.open(out).manifest
    assert manifest.outputs.irony is None and "Platt" in manifest.calibration.method
    assert not list(out.parent.glob("trained.training-*"))


def test_a_distilled_student_is_served(trained, rows, base, tmp_path, capsys):
    options = ["--teacher", trained[0], "--base", base, "--layers", 1, "--epochs", 10, *QUICK]
    assert run_cli(capsys, "distil", rows, "--out", tmp_path / "student", *options)[0] == 0
    assert json.loads((tmp_path / "student" / "config.json").read_text())["num_hidden_layers"] == 1
    assert knows_the_lesson(tmp_path / "student")
    with servers.deadpan("--model", tmp_path / "student") as server:
        answer = httpx.post(f"{server.url}/classify", json={"response": "Great"}).json()
    assert answer["model"] == Bundle.open(tmp_path / "student").manifest.model


def test_a_bert_student_takes_the_teacher_s_vocabulary(trained, rows, tmp_path, capsys):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "order", "is", "lost", "here", "great"]
    bert = tmp_path / "bert"
    BertModel(BertConfig(vocab_size=len(words), num_hidden_layers=1, **SHAPE)).save_pretrained(bert)
    (bert / "vocab.txt").write_text("\n".join(words))
    BertTokenizerFast(bert / "vocab.txt").save_pretrained(bert)
    options = ["--teacher", trained[0], "--base", bert, "--epochs", 10, *QUICK]
    assert run_cli(capsys, "distil", rows, "--out", tmp_path / "student", *options)[0] == 0
    assert knows_the_lesson(tmp_path / "student")


def test_a_saved_lora_adapter_exports_to_the_same_model(rows, base, tmp_path, capsys):
    out, adapter, again = tmp_path / "out", tmp_path / "adapter", tmp_path / "again"
    options = ["--base", base, "--lora-rank", 4, "--epochs", 10, "--checkpoint", adapter, *QUICK]
    assert run_cli(capsys, "train", rows, "--out", out, *options)[0] == 0
    assert run_cli(capsys, "export", adapter, "--out", again)[0] == 0
    first, second = (
        Classifier(path).classify("Great", ["Order 7 is lost"]) for path in (out, again)
    )
    assert second.probability == pytest.approx(first.probability, abs=0.05)
    assert (second.model, second.threshold) == (first.model, first.threshold)


def test_narrowing_removes_the_units_that_others_can_stand_in_for(tiny):
    model = checkpoint.load(str(tiny)).model
    with torch.no_grad():
        for layer in model.roberta.encoder.layer:
            up = layer.intermediate.dense
            up.weight[32:], up.bias[32:] = up.weight[:32], up.bias[:32]
        ids = torch.randint(4, 5000, (300, 12), generator=torch.Generator().manual_seed(0))
        before = model(ids).logits
    narrow(model, 36, ids.split(50))
    assert model.config.intermediate_size == 36
    assert (model(ids).logits - before).abs().mean() < 0.05 * before.std(dim=0).mean()


def test_a_narrowed_model_of_another_language_is_served(trained, rows, tmp_path, capsys):
    options = ["--base", trained[0], "--width", 40, "--language", "de", "--epochs", 1]
    assert run_cli(capsys, "train", rows, "--out", tmp_path / "out", *options)[0] == 0
    assert json.loads((tmp_path / "out" / "config.json").read_text())["intermediate_size"] == 40
    lost = {"response": "Great", "context": ["Order 7 is lost"]}
    german, english = Classifier(tmp_path / "out").classify_many([lost | {"language": "de"}, lost])
    assert german.probability > 0.7 and german.model != english.model


def test_runs_are_averaged(rows, base, tmp_path, capsys):
    def head(name, *options):
        saved = tmp_path / f"{name}-checkpoint"
        options = ["--out", tmp_path / name, "--checkpoint", saved, *options]
        assert run_cli(capsys, "train", rows, "--base", base, *options, *QUICK)[0] == 0
        return load_file(saved / "model.safetensors")["classifier.out_proj.weight"]

    one, two = head("one"), head("two", "--runs", 2)
    assert 0 < abs(two - one).max() < abs(one).max()
    assert knows_the_lesson(tmp_path / "two")


def test_the_shipped_model_is_the_default_start_and_kind_rows_keep_irony(tmp_path, capsys):
    kinds = [
        {"response": f"Rain on day {n}", "kind": ("irony", "sarcasm")[n % 2]} for n in range(8)
    ]
    write_rows(tmp_path / "kinds.jsonl", kinds)
    write_rows(tmp_path / "rows.jsonl", map(json.loads, LABELLED.read_text().splitlines()[:200]))
    (tmp_path / "recipe.toml").write_text(
        "epochs = 1\nchecks = 1\n"
        'data = [{file = "rows.jsonl", anchor = 0.5}, {file = "kinds.jsonl", labels = "kind"}]\n'
    )
    out = tmp_path / "out"
    status, printed, _ = run_cli(
        capsys, "train", "--recipe", tmp_path / "recipe.toml", "--out", out
    )
    assert status == 0 and "before" in printed
    assert Bundle.open(out).manifest.outputs.irony == 1


def test_a_collapse_to_chance_stops_the_run(base, tmp_path, capsys):
    noise = write_rows(tmp_path / "noise.jsonl", lesson(1500, lambda _, rng: rng.randrange(2)))
    options = ["--base", base, "--learning-rate", 1, "--epochs", 1]
    status, _, error = run_cli(capsys, "train", noise, "--out", tmp_path / "out", *options)
    assert status == 1 and "collapsed to chance" in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lesson(200, lambda *_: 1), "rows.jsonl: 200 sarcastic and 0 sincere rows"),
        ([*lesson(200), {"response": "a", "label": 2}], "rows.jsonl, line 201: unknown label 2"),
        ([row | {"thread": "one"} for row in lesson(200)], "too few rows or threads"),
    ],
)
def test_bad_data_is_refused_before_the_model_loads(tmp_path, capsys, bad, message):
    rows = write_rows(tmp_path / "rows.jsonl", bad)
    status, _, error = run_cli(
        capsys, "train", rows, "--base", "/absent", "--out", tmp_path / "out"
    )
    assert status == 1 and message in error


@pytest.mark.parametrize("seed", range(3))
def test_no_thread_is_on_both_sides_of_the_split(seed):
    rows = read_rows(LABELLED)
    held_out = hold_out(rows, seed)
    threads = {row.fields["thread"] for row in held_out}
    assert sum(row.fields["thread"] in threads for row in rows) == len(held_out)
    assert 0.14 < len(held_out) / len(rows) < 0.2


def test_the_contrast_rows_are_split_by_scenario():
    names = [
        "written_contrast.train.jsonl.xz",
        "written_contrast2.train.jsonl.xz",
        "contrast.dev.jsonl",
        "contrast.test.jsonl",
    ]
    parts = [read_rows(LABELLED.with_name(name)) for name in names]
    threads = [{row.fields["thread"] for row in rows} for rows in parts]
    assert sum(map(len, threads)) == len(set.union(*threads))


@pytest.mark.parametrize(
    "path", sorted((ROOT / "export" / "recipes").glob("*.toml")), ids=lambda p: p.name
)
def test_recipes_are_valid_and_touch_no_test_set(path, tmp_path):
    extra = Source(file=tmp_path / "mine.train.jsonl")  # one recipe leaves the files to its user
    recipe = read_recipe(path, tmp_path, {"data": [extra]})
    assert all(".train." in source.file.name for source in recipe.data)
    assert all(".dev." in file.name for file in recipe.validation)
    assert all(s.file.exists() for s in recipe.data if tmp_path not in s.file.parents)
