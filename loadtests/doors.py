"""Time each way in against bare ONNX Runtime, on the same conversations and cores."""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from deadpan import Classifier, Client
from deadpan.bundle import SHIPPED
from loadtests import servers, traffic

_RAW = "ONNX Runtime alone"
_START = "one `deadpan classify`"


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(*words: object):
    line = [*servers.DEADPAN, *map(str, words)]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def bare_runs(classifier: Classifier, items: list[dict]):
    """Batches that are tokenised and formed beforehand, so that only the model is timed."""
    buckets, batches = classifier.buckets(), []
    for item in items:
        ids = classifier.english.encoder.encode(**item).ids
        buckets.add(ids, len(ids))
    while buckets:
        batches.append(buckets.take())

    def run() -> None:
        with ThreadPoolExecutor(classifier.threads) as pool:
            list(pool.map(classifier.english.runtime.run, batches))

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="conversations (default: made up)")
    parser.add_argument("--model", type=Path, default=SHIPPED, help="a bundle")
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    items, model = traffic.conversations(arguments.files)[: arguments.rows], arguments.model
    classifier, timings = Classifier(model), defaultdict(list)
    with (
        tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file,
        servers.deadpan("--model", model) as server,
        Client(server.url) as client,
    ):
        print(*map(json.dumps, items), sep="\n", file=file, flush=True)
        doors = {
            _RAW: bare_runs(classifier, items),
            "Python API": lambda: classifier.classify_many(items),
            "batch HTTP": lambda: client.classify_many(items),
            "a file, less start-up": command("classify", "--input", file.name, "--model", model),
            _START: command("classify", "Oh, great.", "--model", model),
            "`deadpan --help`": command("--help"),
        }
        for _ in range(arguments.rounds):
            for name, work in doors.items():
                timings[name].append(seconds(work))

    taken = {name: median(rounds) for name, rounds in timings.items()}
    taken["a file, less start-up"] -= taken[_START]
    for name, value in taken.items():
        rate = f"{len(items) / value:6.1f} rows/s, {taken[_RAW] / value:.0%} of the model's own"
        print(f"{name:<26}{f'{value:6.2f} s' if '`' in name else rate}")


if __name__ == "__main__":
    main()
