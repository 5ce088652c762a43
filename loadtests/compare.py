"""Run Deadpan and a peer in turn, on the same weights, cores and conversations."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import uvloop

from deadpan.bundle import SHIPPED
from loadtests import servers, traffic
from loadtests.driver import bodies, steady_clients
from loadtests.peers import peer, unpack


def measure(server: servers.Running, items: list[dict], seconds: float) -> dict[str, float]:
    url = f"{server.url}/classify"
    uvloop.run(steady_clients(url, bodies(items[::-1]), 8, 2))  # warm-up
    alone = uvloop.run(steady_clients(url, bodies(items[::-1]), 1, seconds / 3))
    crowd = uvloop.run(steady_clients(url, bodies(items), 32, seconds))
    if set(alone.statuses + crowd.statuses) != {200}:
        raise SystemExit(f"Not every request was answered: {alone.statuses + crowd.statuses}")
    return {
        "requests/s, 32 clients": crowd.rate(),
        "p99 ms, 32 clients": crowd.ms(99),
        "p50 ms, 1 client": alone.ms(50),
        "seconds to ready": server.ready_seconds,
        "resident MB": server.resident_mb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="conversations (default: made up)")
    parser.add_argument("--model", type=Path, default=SHIPPED, help="a bundle")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()

    items, runs = traffic.conversations(arguments.files), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = unpack(arguments.model, Path(scratch))
        for _ in range(arguments.rounds):
            with servers.deadpan("--model", arguments.model) as server:
                runs["Deadpan"].append(measure(server, items, arguments.seconds))
            with peer("with_litserve.py", checkpoint) as server:
                runs["LitServe"].append(measure(server, items, arguments.seconds))

    print(
        f"{f'Median of {arguments.rounds} rounds':<26}{'Deadpan':>10}{'LitServe':>10}{'ratio':>8}"
    )
    for figure in runs["Deadpan"][0]:
        ours, theirs = (median(run[figure] for run in rounds) for rounds in runs.values())
        print(f"{figure:<26}{ours:>10.1f}{theirs:>10.1f}{ours / theirs:>8.2f}")


if __name__ == "__main__":
    main()
