"""Check agreement, throughput and latency on a GPU. `--device cpu` rehearses the script."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import httpx
import numpy as np
import uvloop

from deadpan.bundle import SHIPPED
from deadpan.runtime import usable_cores
from loadtests import servers, traffic
from loadtests.driver import bodies, steady_clients
from loadtests.objectives import report
from loadtests.peers import peer, unpack

_COMPARED_ROWS = 500


def _batch_rate(url: str, items: list[dict], batch: int, clients: int, seconds: float) -> float:
    return batch * uvloop.run(steady_clients(url, bodies(items, batch), clients, seconds)).rate()


def throughput(server: servers.Running, items: list[dict], arguments: argparse.Namespace) -> float:
    """Conversations a second, from several client processes, so that they are not the limit."""
    generators = max(1, arguments.processes // 4)
    clients = 4 * arguments.processes // generators
    job = (f"{server.url}/classify/batch", items, arguments.batch, clients, arguments.seconds)
    with ProcessPoolExecutor(generators, get_context("spawn")) as pool:
        return sum(
            run.result() for run in [pool.submit(_batch_rate, *job) for _ in range(generators)]
        )


def in_fp32(model: Path, items: list[dict]) -> np.ndarray:
    from deadpan.schema import Conversation
    from deadpan_export import checkpoint
    from deadpan_export.training.start import score_in_torch

    loaded = checkpoint.load(str(model))
    rows = [Conversation(**item) for item in items]
    return loaded.notes.calibration.probability(score_in_torch(loaded, rows, "cpu"))


def checks(arguments: argparse.Namespace):
    items = traffic.conversations(arguments.files)
    flags = ["--model", arguments.model, "--device", arguments.device]
    sample, exact = items[:_COMPARED_ROWS], in_fp32(arguments.model, items[:_COMPARED_ROWS])
    with servers.deadpan(*flags) as server, httpx.Client(base_url=server.url, timeout=60) as client:
        # Alone and batched, because only small batches are replayed as CUDA graphs.
        answers = {
            "alone": [client.post("/classify", json=item).json() for item in sample],
            "batched": client.post("/classify/batch", json={"items": sample}).json()["results"],
        }
        p50 = uvloop.run(
            steady_clients(f"{server.url}/classify", bodies(items), 1, arguments.seconds)
        ).ms(50)
    for way, results in answers.items():
        found = np.array([result["probability"] for result in results], float)
        gap = float(np.nanmean(np.abs(found - exact)))
        yield f"mean gap to fp32 under 0.01, {way}", gap, gap < 0.01
    yield "p50 with one client under 2 ms", p50, p50 < 2

    with servers.deadpan(*flags, "--processes", arguments.processes) as server:
        while server.log.read_text().count('"ready"') < arguments.processes:
            if server.process.poll() is not None:
                raise SystemExit(server.log.read_text())
            time.sleep(0.2)
        ours = throughput(server, items, arguments)
    yield "at least 20,000 conversations/s", round(ours), ours >= 20_000

    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = unpack(arguments.model, Path(scratch))
        with peer("with_fastapi.py", checkpoint, arguments.device) as server:
            ratio = ours / throughput(server, items, arguments)
    yield "at least 2x FastAPI + Transformers", ratio, ratio >= 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="conversations (default: made up)")
    parser.add_argument("--model", type=Path, default=SHIPPED, help="a bundle")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--processes", type=int, default=max(1, usable_cores() * 3 // 4))
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=15)
    return report(checks(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
