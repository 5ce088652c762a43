"""Start a server on loopback, wait until it is ready, and stop it afterwards."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

DEADPAN = [sys.executable, "-m", "deadpan"]


@dataclass
class Running:
    process: subprocess.Popen[bytes]
    port: int
    log: Path
    ready_seconds: float

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def resident_mb(self) -> float:
        return sum(process.memory_info().rss for process in self.family()) / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def metric(url: str, name: str, **labels: str) -> float:
    """The sum of a metric's samples that have these labels."""
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@contextmanager
def running(
    command: Sequence[object], port: int, ready_path: str = "/readyz", **options
) -> Iterator[Running]:
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
        server = Running(process, port, Path(log.name), 0)
        try:
            _wait_until_ready(server, ready_path)
            server.ready_seconds = time.perf_counter() - started
            yield server
        finally:
            _stop(server)


def deadpan(*flags: object, port: int | None = None, drain: int = 0, env=None, **options):
    port = port or free_port()
    command = [*DEADPAN, "serve", "--host", "127.0.0.1", "--port", port, "--drain", drain, *flags]
    return running(command, port, env=os.environ | (env or {}), **options)


def _wait_until_ready(server: Running, path: str) -> None:
    deadline = time.monotonic() + 180
    with httpx.Client(base_url=server.url) as client:
        while server.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(path).status_code == 200:
                    return
            time.sleep(0.05)
    raise RuntimeError(f"{server.process.args} did not start:\n{server.log.read_text()[-3000:]}")


def _stop(server: Running) -> None:
    if server.process.poll() is not None:
        return
    family = server.family()
    server.process.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.process.wait(15)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.process.wait()
