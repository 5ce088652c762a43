import json
import shutil
from collections import Counter

import numpy as np
import onnx
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, PretrainedConfig, RobertaModel

from deadpan import Classifier
from deadpan.bundle import INT8_GRAPH, MANIFEST, SHIPPED, WEIGHTS, Bundle, sigmoid
from deadpan.errors import SetupError
from deadpan.runtime import CpuRuntime
from deadpan_export import checkpoint, export, passes, weights
from deadpan_export.heads import read_outputs
from tests.support import SHARED, conversations, needs_shared, run_cli
from tests.tiny import save_tiny


def logits_in_torch(model, classifier, items):
    rows = [torch.tensor([classifier.english.encoder.encode(**item).ids]) for item in items]
    with torch.no_grad():
        return torch.cat([model.eval()(row).logits for row in rows])


def probabilities(classifier, items):
    return np.array([result.probability for result in classifier.classify_many(items)])


@pytest.mark.parametrize(
    ("labels", "problem", "asked", "expected"),
    [
        (["sarcastic", "irony_not_sarcasm"], "multi_label_classification", None, ("sigmoid", 0, 1)),
        (["NOT_SARCASM", "SARCASM"], None, None, ("softmax", 1, None)),
        (["sarcasm", "normal"], None, None, ("softmax", 0, None)),
        (["non_irony", "irony"], None, None, ("softmax", 1, None)),
        (["irony", "regular", "sarcasm"], None, None, ("softmax", 2, None)),
        (["LABEL_0", "LABEL_1"], None, "1", ("softmax", 1, None)),
        (["plain", "Snark"], None, "snark", ("softmax", 1, None)),
        (["LABEL_0"], None, "0", ("sigmoid", 0, None)),
    ],
)
def test_the_config_says_what_the_outputs_mean(labels, problem, asked, expected):
    config = PretrainedConfig(id2label=dict(enumerate(labels)), problem_type=problem)
    outputs = read_outputs(config, asked, None)
    assert (outputs.activation, outputs.sarcastic, outputs.irony) == expected


@pytest.mark.parametrize(
    ("labels", "asked"),
    [(["LABEL_0", "LABEL_1"], None), (["not sarcastic", "other"], None), (["a", "b"], "2")],
)
def test_an_unclear_head_is_never_guessed(labels, asked):
    with pytest.raises(SetupError, match="--positive-label"):
        read_outputs(PretrainedConfig(id2label=dict(enumerate(labels))), asked, None)


def test_a_softmax_checkpoint_scores_as_in_pytorch(tiny, tmp_path, capsys):
    assert run_cli(capsys, "export", tiny, "--out", tmp_path, "--name", "mine")[0] == 0
    classifier, items = Classifier(tmp_path), conversations(40)
    model = AutoModelForSequenceClassification.from_pretrained(tiny)
    expected = logits_in_torch(model, classifier, items).softmax(1)[:, 1].numpy()
    assert expected.std() > 0.03
    assert probabilities(classifier, items) == pytest.approx(expected, abs=0.03)
    assert classifier.english.manifest.model == "mine"


@pytest.mark.parametrize("widest", [0, 384])
def test_no_way_of_quantising_lets_rows_affect_each_other(tiny, tmp_path, monkeypatch, widest):
    monkeypatch.setattr(passes, "_WIDEST_FOR_ONE_ROW", widest)
    export.export(checkpoint.load(str(tiny)), tmp_path)
    runtime = CpuRuntime(tmp_path)
    rows = np.random.default_rng(0).integers(4, 5000, (8, 12)).tolist()
    alone = np.concatenate([runtime.run([row]) for row in rows])
    assert runtime.run(rows) == pytest.approx(alone, abs=1e-5)


def test_an_adapter_is_merged_into_its_base(tmp_path, capsys):
    base = save_tiny(tmp_path / "base", RobertaModel)
    lora = LoraConfig(
        task_type="SEQ_CLS", target_modules=["query", "value"], init_lora_weights=False
    )
    model = get_peft_model(AutoModelForSequenceClassification.from_pretrained(base), lora)
    model.save_pretrained(tmp_path / "adapter")
    command = ["export", tmp_path / "adapter", "--out", tmp_path / "out"]
    assert "--positive-label" in run_cli(capsys, *command)[2]
    assert "--activation" in run_cli(capsys, *command, "--positive-label", 0)[2]
    assert run_cli(capsys, *command, "--positive-label", 0, "--activation", "sigmoid")[0] == 0
    classifier, items = Classifier(tmp_path / "out"), conversations(20)
    expected = logits_in_torch(model, classifier, items)[:, 0].sigmoid().numpy()
    assert probabilities(classifier, items) == pytest.approx(expected, abs=0.03)
    assert "not a trained classifier" in run_cli(capsys, "export", base, *command[2:])[2]


def test_the_shipped_adapter_is_described():
    folder = checkpoint.NAMED["large"]
    adapter = json.loads((folder / "adapter_config.json").read_text())
    assert adapter["base_model_name_or_path"] == "FacebookAI/roberta-large"
    outputs = read_outputs(PretrainedConfig.from_pretrained(folder), None, None)
    assert (outputs.activation, outputs.sarcastic) == ("sigmoid", 0)
    notes = checkpoint.Notes.model_validate_json((folder / checkpoint.NOTES).read_bytes())
    assert notes.calibration.threshold > 0.5


def test_a_failed_export_leaves_the_old_bundle_whole(tiny, tmp_path, monkeypatch):
    out = shutil.copytree(SHIPPED, tmp_path / "bundle")
    loaded = checkpoint.load(str(tiny))
    monkeypatch.setattr(weights, "MATRIX_LIMIT", 1)  # real damage, for the comparison to find
    with pytest.raises(SetupError, match="disagrees with PyTorch"):
        export.export(loaded, out)

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "fused_graph", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export.export(loaded, out)
    assert Bundle.open(out).manifest == Bundle.open(SHIPPED).manifest
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("names", [["thesis.txt"], ["config.json"], [MANIFEST, "notes.txt"]])
def test_other_files_are_never_replaced(tiny, tmp_path, capsys, names):
    for name in names:
        (tmp_path / name).write_text("mine")
    status, _, error = run_cli(capsys, "export", tiny, "--out", tmp_path)
    assert status == 1 and names[-1] in error
    assert (tmp_path / names[-1]).read_text() == "mine"


def test_a_model_that_does_not_fuse_is_refused(tmp_path, capsys):
    relu = save_tiny(tmp_path / "relu", hidden_act="relu")
    _, _, error = run_cli(capsys, "export", relu, "--out", tmp_path / "out", "--positive-label", 1)
    assert "0 BiasGelu nodes" in error


def test_the_shipped_graph_is_int8_and_cannot_saturate():
    graph = onnx.load(SHIPPED / INT8_GRAPH)
    nodes = Counter(node.op_type for node in graph.graph.node)
    assert (nodes["MatMulIntegerToFloat"], nodes["MatMul"]) == (36, 0)
    for tensor in graph.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8 and tensor.name != weights.WORD_TABLE:
            assert np.abs(onnx.numpy_helper.to_array(tensor)).max() <= 63
    assert (SHIPPED / INT8_GRAPH).stat().st_size < (SHIPPED / WEIGHTS).stat().st_size / 100


def test_a_bundle_opens_again_in_pytorch(classifier):
    items = conversations(60)
    logits = logits_in_torch(checkpoint.load("small").model, classifier, items)[:, 0].numpy()
    expected = classifier.english.manifest.calibration.probability(logits)
    assert np.abs(probabilities(classifier, items) - expected).mean() < 0.01


def test_a_small_update_to_a_bundle_s_weights_survives_rounding(tmp_path):
    name = "roberta.encoder.layer.0.output.dense.weight"
    start = weights.read(SHIPPED / WEIGHTS, dither=True)[name]
    step = np.abs(start).max(axis=1, keepdims=True) / weights.MATRIX_LIMIT
    update = 0.1 * step * np.random.default_rng(1).choice([-1, 1], start.shape)
    weights.write({name: start + update}, {}, tmp_path / WEIGHTS)
    kept = weights.read(tmp_path / WEIGHTS)[name] - start
    assert (kept / update).mean() == pytest.approx(1, abs=0.05)


@needs_shared
def test_the_starting_checkpoint_survives_export(tmp_path):
    loaded = checkpoint.load(str(SHARED / "models" / "small"))
    export.export(loaded, tmp_path)
    classifier = Classifier(tmp_path)
    files = [SHARED / "data" / f"figlang_{site}.dev.jsonl.xz" for site in ("reddit", "twitter")]
    items = [item for path in files for item in conversations(250, path)]
    exact = sigmoid(logits_in_torch(loaded.model, classifier, items)[:, 0].numpy())
    found = probabilities(classifier, items).astype(float)
    assert np.nanmean(np.abs(found - exact)) < 0.01
    assert ((found >= 0.5) == (exact >= 0.5)).mean() >= 0.99
