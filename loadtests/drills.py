"""Rehearse bad days on loopback: overload, a rolling restart, a soak and outsized input."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from statistics import median

import uvloop

from loadtests import servers, traffic
from loadtests.driver import bodies, random_arrivals, steady_clients
from loadtests.objectives import report

# No retries, so that the proxy cannot hide a dropped request.
_HAPROXY = """
defaults
    mode http
    retries 0
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen deadpan
    bind 127.0.0.1:{port}
    option httpchk GET /readyz
    default-server check inter 500ms fall 1 rise 1
    server a 127.0.0.1:{replicas[0]}
    server b 127.0.0.1:{replicas[1]}
"""


def overload(items: list[dict], seconds: float = 60):
    # The generator gets a core to itself, or its own work would count against the server.
    own, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [own])
    with servers.deadpan() as server:
        os.sched_setaffinity(0, [own])
        url, source = f"{server.url}/classify", bodies(items)
        capacity = uvloop.run(steady_clients(url, source, 8 * len(others) or 8, 20)).rate()

        async def flood():
            return await asyncio.gather(
                random_arrivals(url, source, 5 * capacity, seconds),
                random_arrivals(f"{server.url}/healthz", repeat(None), 10, seconds),
            )

        flooded, probes = uvloop.run(flood())
        after = uvloop.run(random_arrivals(url, source, capacity / 2, 5))
    # Ordinary traffic starts the moment that the flood's last request is answered.
    recovery, goodput = flooded.seconds - seconds, flooded.rate() / capacity
    print(f"Capacity on {len(others) or 1} core(s): {capacity:.0f} requests/s")
    yield "only 200 and 429", dict(flooded.statuses), set(flooded.statuses) <= {200, 429}
    yield "p99 of accepted requests under 1000 ms", flooded.ms(99), flooded.ms(99) < 1000
    yield "goodput at least 0.9 of capacity", goodput, goodput >= 0.9
    yield "every probe answers", dict(probes.statuses), set(probes.statuses) == {200}
    yield "slowest probe under 100 ms", probes.ms(100), probes.ms(100) < 100
    yield "queue empty within 2 s", recovery, recovery < 2
    yield "then only 200", dict(after.statuses), set(after.statuses) == {200}


def restart(items: list[dict], seconds: float = 30):
    if not shutil.which("haproxy"):
        raise SystemExit("This drill needs haproxy on PATH")
    with ExitStack() as stack:

        def replica(port=None):
            return stack.enter_context(servers.deadpan("--threads", 1, port=port, drain=3))

        replicas, port = [replica(), replica()], servers.free_port()
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "haproxy.cfg"
        config.write_text(_HAPROXY.format(port=port, replicas=[r.port for r in replicas]))
        proxy = stack.enter_context(servers.running(["haproxy", "-db", "-f", config], port))
        pool = stack.enter_context(ThreadPoolExecutor())
        loads = [
            pool.submit(uvloop.run, steady_clients(proxy.url + path, source, clients, seconds))
            for path, source, clients in [
                ("/classify", bodies(items), 8),
                ("/classify/batch", bodies(items, 32), 1),
            ]
        ]
        exits, served = [], []
        for old in replicas:
            time.sleep(2)
            old.process.terminate()
            exits.append(old.process.wait(60))
            served.append(replica(old.port))
        under_load = not any(load.done() for load in loads)
        statuses = sum((load.result().statuses for load in loads), Counter())
        scored = [servers.metric(new.url, "deadpan_score_count") for new in served]
    yield "both restarts came under load", under_load, under_load
    yield "old replicas exit 0", exits, exits == [0, 0]
    yield "new replicas take traffic", scored, all(scored)
    yield "no failed request", dict(statuses), set(statuses) == {200}


def soak(items: list[dict], seconds: float = 900):
    with servers.deadpan() as server:
        singles, batches = bodies(items), bodies(items, 32)

        async def traffic_for(span: float):
            return await asyncio.gather(
                random_arrivals(f"{server.url}/classify", singles, 20, span),
                random_arrivals(f"{server.url}/classify/batch", batches, 0.3, span),
            )

        memory, statuses = [], Counter()
        for _ in range(15):
            for tally in uvloop.run(traffic_for(seconds / 15)):
                statuses += tally.statuses
            memory.append(round(server.resident_mb(), 1))
    growth = max(memory[1:]) / memory[1] - 1  # the first two readings are the warm-up
    print(f"Resident MB: {memory}")
    yield "only 200", dict(statuses), set(statuses) == {200}
    yield "memory grows under 0.05 after warm-up", growth, growth < 0.05


def scale(items: list[dict], seconds: float = 3):
    def enlarged(times: int, turns: int) -> list[dict]:
        return [
            {
                "response": " ".join([item["response"]] * times),
                "context": [" ".join([turn] * times) for turn in item["context"]] * turns,
            }
            for item in items[:200]
        ]

    # Each pair is a usual request and one ten times its size, with the most that time may grow.
    pairs = {
        "text length": ("/classify", bodies(enlarged(1, 1)), bodies(enlarged(10, 1)), 3),
        "turns": ("/classify", bodies(enlarged(1, 1)), bodies(enlarged(1, 10)), 3),
        "batch items": ("/classify/batch", bodies(items, 100), bodies(items, 1000), 11),
    }
    with servers.deadpan() as server:
        for name, (path, usual, tenfold, limit) in pairs.items():
            times, memory = [], []
            for source in (usual, tenfold):
                times.append(
                    median(
                        uvloop.run(steady_clients(server.url + path, source, 1, seconds)).latencies
                    )
                )
                memory.append(server.resident_mb())
            ratio, added = times[1] / times[0], memory[1] - memory[0]
            yield f"10x {name}: at most {limit}x the time", ratio, ratio <= limit
            yield f"10x {name}: under 20 MB more", added, added < 20


def main() -> int:
    drills = {drill.__name__: drill for drill in (overload, restart, soak, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drill", choices=drills)
    parser.add_argument("files", nargs="*", type=Path, help="conversations (default: made up)")
    arguments = parser.parse_args()
    return report(drills[arguments.drill](traffic.conversations(arguments.files)))


if __name__ == "__main__":
    sys.exit(main())
