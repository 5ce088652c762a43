"""A light load generator, for measurements in which the client's own CPU time matters."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import aiohttp
import numpy as np

_JSON = {"content-type": "application/json"}


@dataclass
class Tally:
    seconds: float = 0
    statuses: Counter[int | str] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)  # of the requests that got 200

    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def ms(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile)) * 1000


def bodies(items: Sequence[dict], batch: int | None = None) -> Iterator[bytes]:
    if batch:
        items = [{"items": items[i : i + batch]} for i in range(0, len(items) - batch + 1, batch)]
    return cycle([json.dumps(item).encode() for item in items])


async def steady_clients(url: str, source: Iterator[bytes], clients: int, seconds: float) -> Tally:
    """Each client sends its next request when the last is answered."""
    tally, started = Tally(), time.perf_counter()

    async def client(session: aiohttp.ClientSession) -> None:
        while time.perf_counter() - started < seconds:
            await _send(session, url, next(source), tally)

    async with _session() as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    tally.seconds = time.perf_counter() - started
    return tally


async def random_arrivals(
    url: str, source: Iterator[bytes | None], rate: float, seconds: float
) -> Tally:
    """Requests arrive at `rate` a second however the server fares. A body of None is a GET."""
    tally, rng, started, due = Tally(), random.Random(0), time.perf_counter(), 0.0
    async with _session() as session, asyncio.TaskGroup() as requests:
        while (due := due + rng.expovariate(rate)) < seconds:
            await asyncio.sleep(started + due - time.perf_counter())
            requests.create_task(_send(session, url, next(source), tally))
    tally.seconds = time.perf_counter() - started
    return tally


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=_JSON)


async def _send(session: aiohttp.ClientSession, url: str, body: bytes | None, tally: Tally) -> None:
    started = time.perf_counter()
    try:
        async with session.request("POST" if body else "GET", url, data=body) as response:
            await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        tally.statuses[type(error).__name__] += 1
        return
    tally.statuses[response.status] += 1
    if response.status == 200:
        tally.latencies.append(time.perf_counter() - started)
