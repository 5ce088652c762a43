"""Run Deadpan and its peers in turn, on the same cores and conversations."""

import argparse
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import uvloop

from deadpan.bundle import SHIPPED
from loadtests import peers, servers, traffic
from loadtests.driver import bodies, random_arrivals, steady_clients

_CAPACITY = "requests/s, 32 clients"
_ALONE = "p50 ms, 1 client"
_BUSY = "p99 ms at 70% of capacity"
_PEERS = ("tuned", "litserve", "roberta-base")


def measure(server: servers.Running, items: list[dict], seconds: float) -> dict[str, float]:
    # No server here caches results. Even so, none sees a conversation twice until all are used.
    url, source = f"{server.url}/classify", bodies(items)
    uvloop.run(steady_clients(url, source, 8, 2))  # warm-up
    alone = uvloop.run(steady_clients(url, source, 1, seconds / 2))
    crowd = uvloop.run(steady_clients(url, source, 32, seconds))
    busy = uvloop.run(random_arrivals(url, source, 0.7 * crowd.rate(), seconds))
    statuses = alone.statuses + crowd.statuses + busy.statuses
    if set(statuses) - {200, 429}:
        raise SystemExit(f"Some requests failed: {statuses}")
    if statuses[429]:  # on a slow machine, 32 clients can fill the queue
        print(f"{statuses[429]} of {statuses.total()} requests got 429, and do not count")
    return {
        _CAPACITY: crowd.rate(),
        _ALONE: alone.ms(50),
        _BUSY: busy.ms(99),
        "resident MB": server.resident_mb(),
    }


def starter(name: str, checkpoint: str, scratch: Path):
    if name == "litserve":
        return partial(peers.peer, "with_litserve.py", checkpoint)
    source, precision = (checkpoint, "int8") if name == "tuned" else (peers.BASE, "fp32")
    folder = peers.to_onnx(source, scratch / name, precision)
    return partial(peers.peer, "with_mosec.py", folder, ready_path="/")


def report(runs: dict[str, list[dict[str, float]]]) -> None:
    medians = {
        name: {figure: median(run[figure] for run in rounds) for figure in rounds[0]}
        for name, rounds in runs.items()
    }
    ours = medians.pop("Deadpan")
    print(f"\n{'Medians (Deadpan / peer)':<28}{'Deadpan':>8}", *(f"{n:>17}" for n in medians))
    for figure, value in ours.items():
        cells = (f"{m[figure]:>9.1f} ({value / m[figure]:5.2f})" for m in medians.values())
        print(f"{figure:<28}{value:>8.1f}", *cells)
    print(f"Deadpan's {_BUSY} is {ours[_BUSY] / ours[_ALONE]:.1f} times its {_ALONE}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="conversations (default: made up)")
    parser.add_argument("--model", type=Path, default=SHIPPED, help="Deadpan's bundle")
    parser.add_argument("--checkpoint", help="the peers' model (default: the bundle's weights)")
    parser.add_argument("--peer", action="append", choices=_PEERS, help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()

    items, runs = traffic.conversations(arguments.files), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        checkpoint = arguments.checkpoint or str(peers.unpack(arguments.model, scratch / "own"))
        starters = {"Deadpan": partial(servers.deadpan, "--model", arguments.model)}
        starters |= {name: starter(name, checkpoint, scratch) for name in arguments.peer or _PEERS}
        for _ in range(arguments.rounds):
            for name, start in starters.items():
                with start() as server:
                    runs[name].append(measure(server, items, arguments.seconds))
                print(f"{name}: {runs[name][-1][_CAPACITY]:.0f} requests/s", flush=True)
    report(runs)


if __name__ == "__main__":
    main()
