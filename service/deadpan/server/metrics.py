"""Prometheus metrics. Every label takes one of a few fixed values."""

import os

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from deadpan.schema import Result

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_MILLISECONDS = (0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 30_000)
_SECONDS = tuple(bound / 1000 for bound in _MILLISECONDS)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.request_seconds = self._histogram(
            "request_duration_seconds", "From a request's headers to its answer.", ["route"]
        )
        self.wait_seconds = self._histogram(
            "queue_wait_seconds", "From joining the queue to the first model run.", ["lane"]
        )
        self.tokenise_seconds = self._histogram(
            "tokenise_duration_seconds", "Routing, cleaning and tokenising one conversation."
        )
        self.inference_seconds = self._histogram("inference_duration_seconds", "One model run.")
        self.batch_size = self._histogram(
            "batch_size", "Conversations in one model run.", buckets=tuple(2**n for n in range(10))
        )
        self._scores = self._histogram(
            "score", "Probabilities given.", buckets=tuple(n / 10 for n in range(1, 11))
        )
        self.requests = self._counter("requests", "Requests answered.", ["route", "status"])
        self.tokens = self._counter("tokens", "Tokens that the model read.")
        self._truncated = self._counter("truncated", "Conversations that were cut to fit.")
        results = self._counter("results", "Conversations answered.", ["verdict"])
        self._verdicts = {
            verdict: results.labels(label)
            for verdict, label in {True: "sarcastic", False: "sincere", None: "skipped"}.items()
        }
        self.queue_depth = Gauge(
            "deadpan_queue_depth",
            "Model passes accepted and not yet answered.",
            ["lane"],
            registry=self._registry,
            multiprocess_mode="livesum",
        )

    def count(self, result: Result) -> None:
        self._verdicts[result.sarcastic].inc()
        if result.probability is not None:
            self._scores.observe(result.probability)
        if result.truncated:
            self._truncated.inc()

    def render(self) -> bytes:
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        every_process = CollectorRegistry()
        MultiProcessCollector(every_process)  # type: ignore[no-untyped-call]
        return generate_latest(every_process)

    def _histogram(
        self,
        name: str,
        meaning: str,
        labels: list[str] | None = None,
        buckets: tuple[float, ...] = _SECONDS,
    ) -> Histogram:
        return Histogram(
            f"deadpan_{name}", meaning, labels or (), registry=self._registry, buckets=buckets
        )

    def _counter(self, name: str, meaning: str, labels: list[str] | None = None) -> Counter:
        return Counter(f"deadpan_{name}", meaning, labels or (), registry=self._registry)
