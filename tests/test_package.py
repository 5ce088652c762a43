"""The built wheel serves on its own: a clean environment, no pins and no checkout."""

import subprocess
import sys

import httpx

from loadtests import servers
from tests.support import CANCELLED, ROOT


def test_the_wheel_serves_from_a_clean_environment(tmp_path, classifier):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    [wheel], scripts = tmp_path.glob("*.whl"), tmp_path / "env" / "bin"
    subprocess.run([scripts / "pip", "install", "--quiet", "--no-compile", wheel], check=True)

    port = servers.free_port()
    command = [scripts / "deadpan", "serve", "--port", port, "--drain", 0]
    with servers.running(command, port, cwd=tmp_path) as server:
        answer = httpx.post(f"{server.url}/classify", json=CANCELLED).json()
    assert abs(answer["probability"] - classifier.classify(**CANCELLED).probability) < 0.01

    assert list(tmp_path.glob("env/**/deadpan_export/models/large/adapter_model.safetensors"))
    command = [scripts / "deadpan", "export", "large", "--out", tmp_path / "large"]
    assert (
        "needs the export extra" in subprocess.run(command, capture_output=True, text=True).stderr
    )
