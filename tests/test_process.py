"""Starting, stopping, and several processes on one port."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from deadpan.bundle import SHIPPED
from deadpan.errors import DeadpanError
from deadpan.server.health import Health
from deadpan.settings import ServerSettings
from loadtests import servers
from loadtests.servers import DEADPAN, metric
from tests.support import CANCELLED, ROOT, conversations, wait_until


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "needs DEADPAN_API_KEYS"),
        (["--host", "0.0.0.0", "--api-keys", " , "], "needs DEADPAN_API_KEYS"),
        (["--model", "nowhere"], "not a whole model bundle"),
        (["--model", "nowhere", "--processes", "2"], "not a whole model bundle"),
        (["--model", SHIPPED, "--model", SHIPPED], "once for each language"),
        (["--threads", "many"], "threads: Input should be a valid integer"),
    ],
)
def test_a_bad_start_gives_one_line(flags, cause):
    command = [*DEADPAN, "serve", "--port", "0", *flags]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    [line] = run.stderr.splitlines()
    assert run.returncode == 1 and cause in line


def test_a_port_in_use_is_named(server):
    command = [*DEADPAN, "serve", "--port", str(server.port), "--processes", "2"]
    assert "Cannot listen on" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_public_address_is_allowed_on_purpose(monkeypatch):
    monkeypatch.setenv("DEADPAN_HOST", "0.0.0.0")
    assert ServerSettings(api_keys="key").host == ServerSettings(allow_anonymous=True).host


def test_the_docs_list_every_setting():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert [
        name for name in ServerSettings.model_fields if f"DEADPAN_{name.upper()}`" not in page
    ] == []


def test_serving_loads_no_training_library():
    code = "import sys, deadpan.server.supervisor, deadpan.commands.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "transformers", "onnx", "deadpan_export"} & set(loaded)


@pytest.mark.parametrize("processes", [1, 2])
def test_sigterm_stops_readiness_then_drains(processes):
    batch = {"items": conversations(500)}
    with servers.deadpan("--processes", processes, drain=2) as server, ThreadPoolExecutor() as pool:
        wait_until(lambda: server.log.read_text().count('"ready"') == processes)
        slow = pool.submit(httpx.post, f"{server.url}/classify/batch", json=batch, timeout=120)
        wait_until(lambda: metric(server.url, "deadpan_tokens_total"))
        server.process.terminate()
        wait_until(lambda: httpx.get(f"{server.url}/readyz").status_code == 503)
        assert httpx.post(f"{server.url}/classify", json=CANCELLED).status_code == 200
        assert len(slow.result().json()["results"]) == 500
        assert server.process.wait(60) == 0


def test_processes_count_each_request_once_and_stop_together():
    with servers.deadpan("--processes", 2) as server:
        wait_until(lambda: server.log.read_text().count('"ready"') == 2)
        for _ in range(30):  # each on a new connection, so both processes get some
            httpx.post(f"{server.url}/classify", json=CANCELLED)
        wait_until(lambda: metric(server.url, "deadpan_requests_total", route="/classify") == 30)
        assert [metric(server.url, "deadpan_score_count") for _ in range(6)] == [30] * 6

        children = [child for child in server.family() if "spawn_main" in " ".join(child.cmdline())]
        children[0].kill()
        assert server.process.wait(60) == 1
        assert not psutil.wait_procs(children, 30)[1]


def test_one_hung_process_fails_every_process_s_probe():
    board = [0, 0]
    Health(lambda: "hung", board, 1).post()
    with pytest.raises(DeadpanError, match="Another server process"):
        Health(lambda: None, board, 0).check_live()
