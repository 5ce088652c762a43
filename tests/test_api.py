import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from loadtests import servers
from loadtests.servers import metric
from tests.support import CANCELLED, conversations, run_cli, wait_until


def test_the_contract(client, classifier):
    answer = client.post("/classify", json=CANCELLED).json()
    assert answer == {
        "probability": pytest.approx(classifier.classify(**CANCELLED).probability, abs=1e-5),
        "sarcastic": True,
        "threshold": classifier.english.manifest.calibration.threshold,
        "turns_used": 1,
        "truncated": False,
        "language": "en",
        "kind": "sarcasm",
        "kind_probability": answer["kind_probability"],
        "model": classifier.english.manifest.model,
    }
    strict = client.post("/classify", json=CANCELLED | {"id": "a1", "threshold": 1}).json()
    del answer["kind"], answer["kind_probability"]  # only a flagged reply has a kind
    assert strict == answer | {"id": "a1", "threshold": 1, "sarcastic": False}


def test_a_skipped_post_says_why(client):
    answer = client.post("/classify", json={"response": "[deleted]", "context": None}).json()
    assert (answer["probability"], answer["sarcastic"], answer["skipped"]) == (
        None,
        None,
        "deleted",
    )


def test_every_door_gives_the_same_score(client, classifier, capsys):
    items = conversations(24)
    expected = pytest.approx([r.probability for r in classifier.classify_many(items)], abs=1e-5)
    with ThreadPoolExecutor(4) as pool:
        singles = pool.map(lambda item: client.post("/classify", json=item).json(), items)
    assert [result["probability"] for result in singles] == expected
    batch = client.post("/classify/batch", json={"items": items}).json()["results"]
    assert [result["probability"] for result in batch] == expected

    turns = ['Late, "again", [sigh]', "Your flight has been cancelled."]
    _, out, _ = run_cli(capsys, "classify", "Lovely.", *(f"--context={turn}" for turn in turns))
    assert (
        json.loads(out)
        == client.post("/classify", json={"response": "Lovely.", "context": turns}).json()
    )


def test_real_sizes_are_served(client):
    post = "This goes on and on. " * 2000
    answer = client.post(
        "/classify", json={"response": post, "context": [post[:5000]] * 200}
    ).json()
    assert answer["truncated"] and answer["probability"] is not None
    assert client.post("/classify/batch", json={"items": []}).json() == {"results": []}


def test_half_an_emoji_and_a_plain_curl_are_scored(client, classifier):
    form = {"content-type": "application/x-www-form-urlencoded"}
    answer = client.post("/classify", content=rb'{"response": "Oh great \ud83d"}', headers=form)
    assert answer.json()["probability"] == classifier.classify("Oh great").probability


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/classify", '{"response": "secret", "contxt": ["secret"]}', 422, "contxt: Unknown field"),
        ("/classify", '{"context": ["secret"]}', 422, "response: Field required"),
        ("/classify", '{"response": "a", "context": "secret"}', 422, "context: Input should be"),
        ("/classify", r'{"response": ["secret \ud83d"]}', 422, "response: Input should be"),
        ("/classify", r'{"response": "a", "\ud83d": 1}', 422, ""),
        ("/classify", r'{"response": "a", "id": "\ud83d"}', 422, "id"),
        ("/classify", '{"response": "a", "threshold": NaN}', 422, "threshold"),
        ("/classify", '{"response": "secret', 422, "not JSON"),
        ("/classify", b'{"response": "secret \xff"}', 422, "UTF-8"),
        ("/classify", "[" * 100_000, 422, "JSON"),
        ("/classify", "", 422, "body: Field required"),
        ("/classify", json.dumps(dict.fromkeys(map(str, range(9999)))), 422, "Too many fields"),
        ("/classify", json.dumps({"response": "a", "context": [""] * 1001}), 413, "at most 1000"),
        ("/classify/batch", json.dumps({"items": [{"response": ""}] * 1001}), 413, "at most 1000"),
        ("/classify/batch", '{"items": [{"response": "a"}, {}]}', 422, "items.1.response"),
        ("/secret", "{}", 404, "Not Found"),
        ("/info", "{}", 405, "Method Not Allowed"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_errors_have_one_shape_and_no_user_text(client, path, body, status, cause):
    answer = client.post(path, content=body)
    assert answer.status_code == status
    assert set(answer.json()["error"]) == {"code", "message"}
    assert cause in answer.json()["error"]["message"]
    assert "secret" not in answer.text


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"POST /classify HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_oversized_chunked_body_is_refused(client):
    assert client.post("/classify", content=(b" " * 2**20 for _ in range(5))).status_code == 413


def test_info_says_what_a_score_means(client, classifier):
    info = client.get("/info").json()
    assert info["calibration"] == classifier.english.manifest.calibration.model_dump()
    assert info["limits"].items() >= {"body_bytes": 4 * 2**20, "batch_items": 1000}.items()
    assert list(info["languages"]) == ["en", "ml", "ta"]


def test_metrics_count_the_work(client, server):
    expected = {
        "deadpan_queue_wait_seconds_count": 1,
        "deadpan_tokenise_duration_seconds_count": 3,
        "deadpan_inference_duration_seconds_count": 2,
        "deadpan_batch_size_sum": 2,
        "deadpan_score_count": 2,
        "deadpan_results_total": 3,
        "deadpan_tokens_total": 3 + 58,
        "deadpan_truncated_total": 1,
        "deadpan_queue_depth": 0,
    }
    before = {name: metric(server.url, name) for name in expected}
    items = [{"response": text} for text in ("ok", "", "word " * 500)]
    client.post("/classify/batch", json={"items": items})
    assert {name: metric(server.url, name) - before[name] for name in expected} == expected
    assert metric(server.url, "deadpan_request_duration_seconds_count", route="/classify/batch")


def test_logs_are_json_with_the_request_id_and_without_user_text(client, server):
    client.get("/zebra?zebra")
    client.post("/classify", json={"response": "zebra", "zebra": 1})
    made = client.post("/classify", json={"response": "zebra"}, headers={"x-request-id": '"zebra"'})
    kept = client.post("/classify", json={"response": "zebra"}, headers={"x-request-id": "trace-7"})
    assert kept.headers["x-request-id"] == "trace-7"
    wait_until(lambda: "trace-7" in server.log.read_text())
    lines = {line.get("request_id"): line for line in map(json.loads, server.log.open())}
    assert lines["trace-7"]["status"] == lines[made.headers["x-request-id"]]["status"] == 200
    assert "zebra" not in server.log.read_text() + client.get("/metrics").text


def test_keys_guard_scoring_only():
    with servers.deadpan(env={"DEADPAN_API_KEYS": "first, second"}) as server:
        for path in ("/", "/healthz", "/readyz", "/metrics", "/info", "/docs"):
            assert httpx.get(server.url + path).status_code == 200
        bodies = {"/classify": CANCELLED, "/classify/batch": {"items": []}}
        bodies |= {"/classify/thread": {"posts": []}, "/predict": {"inputs": "ok"}}
        for path, body in bodies.items():
            for key, status in {b"Bearer second": 200, b"second": 401, b"Bearer \xe9": 401}.items():
                answer = httpx.post(server.url + path, json=body, headers={"authorization": key})
                assert answer.status_code == status
            assert httpx.post(server.url + path, json=body).headers["www-authenticate"] == "Bearer"
        assert "second" not in server.log.read_text()


def test_schemathesis_finds_no_server_error(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    options = ["--checks", checks, "--max-examples", "30", "--seed", "1"]
    run = subprocess.run(command + options, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:]
