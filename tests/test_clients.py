import asyncio
import json
import math
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from deadpan import AsyncClient, Client, DeadpanError
from loadtests import servers
from tests.support import CANCELLED, conversations
from tests.test_threads import POSTS


def probabilities(results):
    return [result.probability for result in results]


def test_both_clients_score_like_the_classifier(server, classifier):
    items = [*conversations(10), "half an emoji \ud83d", *[""] * 1200]
    expected = classifier.classify_many(items) + classifier.classify_thread(POSTS)
    expected.append(classifier.classify(**CANCELLED))

    async def asynchronously():
        async with AsyncClient(server.url) as client:
            results = await client.classify_many(items) + await client.classify_thread(POSTS)
            return [*results, await client.classify(**CANCELLED)]

    with Client(server.url) as client:
        results = client.classify_many(items) + client.classify_thread(POSTS)
        results.append(client.classify(**CANCELLED, explain=True, id=7))
    assert results[-1].id == 7 and results[-1].explanation.spans
    for found in (results, asyncio.run(asynchronously())):
        assert probabilities(found) == pytest.approx(probabilities(expected), abs=1e-5)


def test_work_is_split_to_fit_a_server_s_own_limit(classifier):
    posts = [{"id": n, "parent_id": n - 1, "text": f"Post number {n}"} for n in range(20)]
    with servers.deadpan("--max-body-bytes", 700, "--api-keys", "key") as server:
        with Client(server.url, "key") as client:
            found = client.classify_thread(posts)
            with pytest.raises(DeadpanError, match="over the limit"):
                client.classify_many(["a" * 800])
        with pytest.raises(DeadpanError, match="valid key") as caught:
            Client(server.url).classify("ok")
    assert (caught.value.status, caught.value.code) == (401, "unauthorized")
    expected = probabilities(classifier.classify_thread(posts))
    assert probabilities(found) == pytest.approx(expected, abs=1e-5)


@contextmanager
def scripted(*answers):
    remaining = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            status, retry_after, body = remaining.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as stub:
        threading.Thread(target=stub.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{stub.server_port}"
        stub.shutdown()


def test_retries_honour_retry_after(classifier, monkeypatch):
    slept, result = [], classifier.classify("ok")
    monkeypatch.setattr("deadpan.client.time.sleep", slept.append)
    busy = (429, "7", json.dumps({"error": {"code": "overloaded", "message": "Full"}}))
    with scripted(busy, (502, "", "<html>"), (200, "", result.model_dump_json())) as url:
        assert Client(url).classify("ok") == result
    assert 7 <= slept[0] < 8 and 0 < slept[1] < 2
    with scripted(busy, busy) as url, pytest.raises(DeadpanError, match="Full"):
        Client(url, retries=1).classify("ok")
    with pytest.raises(DeadpanError, match="No answer from the server"):
        Client(url, retries=1).classify("ok")  # the stub has closed


def test_predict_speaks_the_format_of_text_embeddings_inference(client, classifier):
    def predict(inputs, **fields):
        return client.post("/predict", json={"inputs": inputs, **fields}).json()

    pair = [*CANCELLED["context"], CANCELLED["response"]]
    score = classifier.classify(**CANCELLED).probability
    assert predict(pair, truncate=True, truncation_direction="Right") == [
        {"label": "sarcastic", "score": pytest.approx(score, abs=1e-5)},
        {"label": "not_sarcastic", "score": pytest.approx(1 - score, abs=1e-5)},
    ]
    assert predict("Thanks.") == predict(["Thanks."])
    skipped = [{"label": "skipped", "score": 1}]
    assert predict([pair, ["Thanks."], [""]]) == [predict(pair), predict("Thanks."), skipped]
    yes, no = predict(pair, raw_scores=True)
    assert 1 / (1 + math.exp(no["score"] - yes["score"])) == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize("inputs", [["a", "b", "c"], [], [[]], [["a", "b", "c"]], 5, ["a", ["b"]]])
def test_predict_refuses_other_shapes(client, inputs):
    answer = client.post("/predict", json={"inputs": inputs})
    assert answer.status_code == 422 and "inputs" in answer.json()["error"]["message"]
