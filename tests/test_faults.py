"""Whatever one client or one model run does, the other requests are unharmed."""

import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from deadpan.encoder import Encoder
from deadpan.server.logs import JsonFormatter
from loadtests.servers import metric
from tests.faulty import faulty_server
from tests.support import wait_until


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


def say(client, text="Oh great."):
    return client.post("/classify", json={"response": text})


def depth(client):
    return metric(str(client.base_url), "deadpan_queue_depth")


def start_request(client, body, sent=None):
    """A connection that has sent the first `sent` bytes of a body."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)
    head = f"POST /classify HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall((head + body[:sent]).encode())
    return connection


def test_a_full_queue_answers_429_then_recovers(pool):
    with faulty_server(max_queue_wait=1e-9) as (client, runtime):
        accepted = [pool.submit(say, client, "now freeze") for _ in range(2)]
        wait_until(lambda: depth(client) == 2)
        refused = say(client)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert refused.json()["error"]["code"] == "overloaded"
        assert client.get("/readyz").status_code == 200
        runtime.thaw.set()
        assert [answer.result().status_code for answer in accepted] == [200, 200]
        assert say(client).status_code == 200


def test_the_work_of_a_client_that_left_is_dropped(pool):
    with faulty_server() as (client, runtime):
        first = pool.submit(say, client, "now freeze")
        assert runtime.frozen.wait(30)
        runtime.batches.clear()
        with start_request(client, json.dumps({"response": "never mind"})):
            wait_until(lambda: depth(client) == 2)
        wait_until(lambda: depth(client) == 1)
        runtime.thaw.set()
        assert first.result().status_code == say(client).status_code == 200
        assert sum(map(len, runtime.batches)) == 1
        assert metric(str(client.base_url), "deadpan_requests_total", status="499") == 1


def test_a_trickled_body_holds_up_nobody_and_times_out():
    with faulty_server(timeout=2) as (client, _), start_request(client, " " * 99, 5) as slow:
        start_request(client, " " * 99, 5).close()
        assert say(client).status_code == 200
        assert slow.recv(100).startswith(b"HTTP/1.1 504")


def test_stalled_uploads_hold_bounded_memory_and_spare_small_requests():
    with faulty_server(max_body_bytes=10_000) as (client, _):
        with ExitStack() as stalled:
            for _ in range(20):
                stalled.enter_context(start_request(client, " " * 10_000, 9_999))
            wait_until(lambda: say(client, "a" * 9000).status_code == 429)
            assert say(client).status_code == 200
        wait_until(lambda: say(client, "a" * 9000).status_code == 200)


def test_a_run_that_raises_fails_one_request_and_logs_no_text(caplog):
    with faulty_server() as (client, _), caplog.at_level(logging.ERROR):
        failed = say(client, "now explode")
        assert (failed.status_code, failed.json()["error"]["code"]) == (503, "inference_failed")
        assert say(client).status_code == client.get("/healthz").status_code == 200
    [line] = map(JsonFormatter().format, caplog.records)
    assert json.loads(line)["error"] == "RuntimeError" and "secret" not in line + failed.text


def test_a_dead_model_fails_liveness():
    with faulty_server() as (client, runtime):
        runtime.dead = True
        assert say(client).status_code == 503
        wait_until(lambda: client.get("/healthz").status_code == 503)


def test_a_hang_fails_liveness_while_other_workers_serve():
    with faulty_server(threads=2, timeout=2, hang_timeout=1) as (client, runtime):
        assert say(client, "now freeze").status_code == 504
        assert client.get("/healthz").status_code == client.get("/readyz").status_code == 503
        assert say(client).status_code == 200
        runtime.thaw.set()
        wait_until(lambda: client.get("/healthz").status_code == 200)


def test_work_past_its_deadline_is_dropped():
    with faulty_server(timeout=0.5) as (client, runtime):
        assert say(client, "now freeze").status_code == say(client, "too late").status_code == 504
        runtime.batches.clear()
        runtime.thaw.set()
        wait_until(lambda: say(client).status_code == 200)
        assert len({tuple(row) for batch in runtime.batches for row in batch}) == 1


def test_tokenising_does_not_block_the_probes(pool, monkeypatch):
    entered, release, encode = threading.Event(), threading.Event(), Encoder.encode

    def stuck(*arguments):
        entered.set()
        release.wait(30)
        return encode(*arguments)

    with faulty_server() as (client, _):
        monkeypatch.setattr(Encoder, "encode", stuck)
        answer = pool.submit(say, client)
        assert entered.wait(30)
        assert client.get("/healthz", timeout=10).status_code == 200
        release.set()
        assert answer.result().status_code == 200
