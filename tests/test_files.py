import csv
import gzip
import json
import os
import select
import signal
import socket
import subprocess

import pyarrow
import pytest
from pyarrow import parquet

from loadtests import servers
from tests.support import CANCELLED, conversations, run_cli, wait_until, write_rows


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_columns_and_order_are_kept(tmp_path, capsys, classifier):
    path = tmp_path / "in.csv"
    path.write_text("Ticket;Agent Said;Reply;model\n007;It broke.;Oh great.;T-800\n008;;;\n")
    names = ["--text-column", "reply", "--context-column", "agent said"]
    status, out, error = run_cli(capsys, "classify", "--input", path, *names)
    first, second = lines(out)
    expected = classifier.classify("Oh great.", ["It broke."])
    assert list(first)[:5] == ["Ticket", "Agent Said", "Reply", "model", "probability"]
    assert first["probability"] == pytest.approx(expected.probability, abs=1e-5)
    assert (first["Ticket"], first["model"]) == ("007", "T-800")
    assert (first["deadpan_model"], second["skipped"]) == (expected.model, "empty")
    assert status == 0 and "1 scored, 1 skipped, 0 bad" in error


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", b'{"text": "one"}\n{"text": "cut\n{"text": "two"}\n', "line 2: not JSON"),
        (
            "a.jsonl",
            b'{"text": "one"}\n{"text": "caf\xe9"}\n{"text": "two"}\n',
            "line 2: not UTF-8",
        ),
        ("a.csv", b'text,n\none,1\n"open,2\ntwo,3\n', "line 3: a quote is not closed"),
        ("a.csv", b"text,n\none,1\nOh, great,2\ntwo,3\n", "line 3: more cells"),
        ("a.csv", b"text,threshold\none,\nx,high\ntwo,0.5\n", "line 3: threshold must be a number"),
        ("a.csv", b"id,parent_id,text\n1,,one\n1,,again\n2,1,two\n", "line 3: an earlier post"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_reported_and_the_rest_are_scored(tmp_path, capsys, name, content, cause):
    (tmp_path / name).write_bytes(content)
    status, out, error = run_cli(capsys, "classify", "--input", tmp_path / name)
    assert [row["text"] for row in lines(out)] == ["one", "two"]
    assert status == 3 and f"{name}, {cause}" in error


def test_csv_output_holds_every_column_and_no_formula(tmp_path, capsys):
    texts = ["=1+1", " +cmd", "-2+3", "@SUM(A1)", "\tx", "-5", "half \ud83d"]
    rows = [{"text": text} for text in texts] + [{"text": "ok", "=late": [1]}]
    path, out = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.csv"
    assert run_cli(capsys, "classify", "--input", path, "--output", out)[0] == 0
    table = list(csv.DictReader(out.open(newline="")))
    escaped = [f"'{text}" for text in texts[:5]]
    assert [row["text"] for row in table] == [*escaped, "-5", "half \\ud83d", "ok"]
    assert (table[-1]["'=late"], table[-1]["sarcastic"]) == ("[1]", "false")


def test_compressed_standard_input_is_read(classifier):
    command = [*servers.DEADPAN, "classify", "--input", "-", "--explain"]
    packed = gzip.compress(json.dumps(CANCELLED).encode())
    [row] = lines(subprocess.run(command, input=packed, capture_output=True, check=True).stdout)
    assert row["probability"] == pytest.approx(
        classifier.classify(**CANCELLED).probability, abs=1e-5
    )
    assert row["explanation"]["turns"]


def test_an_interrupted_run_leaves_the_old_output(tmp_path):
    path = write_rows(tmp_path / "in.jsonl", conversations(600) * 50)
    (out := tmp_path / "out.jsonl").write_text("old")
    with subprocess.Popen([*servers.DEADPAN, "classify", "--input", path, "--output", out]) as run:
        wait_until(lambda: any(part.stat().st_size for part in tmp_path.glob(".*.partial")))
        run.send_signal(signal.SIGTERM)
    assert run.returncode and out.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [path, out]


def test_a_cut_archive_writes_nothing_and_the_input_is_never_replaced(tmp_path, capsys):
    packed = gzip.compress("".join(f'{{"text": "", "n": {n}}}\n' for n in range(9000)).encode())
    (path := tmp_path / "in.jsonl.gz").write_bytes(packed[:-500])
    for out, cause in [(tmp_path / "out.jsonl", "Cannot read"), (path, "would replace --input")]:
        status, _, error = run_cli(capsys, "classify", "--input", path, "--output", out)
        assert status == 1 and cause in error
    assert list(tmp_path.iterdir()) == [path]


def test_ray_scores_an_archive_like_the_classifier(tmp_path, classifier):
    items, archive, out = conversations(30), tmp_path / "archive", tmp_path / "out"
    (archive / "2026").mkdir(parents=True)
    (archive / "_SUCCESS").touch()
    first = write_rows(archive / "a.jsonl", items[:15])
    first.write_text(first.read_text() + "{broken\n")
    parquet.write_table(pyarrow.Table.from_pylist(items[15:]), archive / "2026" / "b.parquet")
    command = [*servers.DEADPAN, "classify", "--input", archive, "--output", out, "--ray"]
    # Any request that Ray made to the outside would come to this proxy instead.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = os.environ | {
            "http_proxy": url,
            "https_proxy": url,
            "no_proxy": "127.0.0.1,localhost",
        }
        run = subprocess.run(command, capture_output=True, text=True, env=env)
        assert not select.select([proxy], [], [], 0)[0]
    assert run.returncode == 3 and "a.jsonl, line 16: not JSON" in run.stderr, run.stderr[-3000:]
    rows = lines((out / "a.jsonl").read_text() + (out / "2026" / "b.jsonl").read_text())
    expected = [result.probability for result in classifier.classify_many(items)]
    assert [row["probability"] for row in rows] == pytest.approx(expected, abs=1e-5)
