"""The one path from a conversation to a result. Every door goes through it."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationError

from deadpan import cuda
from deadpan.batching import Buckets, round_up
from deadpan.bundle import SHIPPED, Bundle, sigmoid
from deadpan.encoder import Encoding
from deadpan.errors import InferenceError, InputError, SetupError, describe, first_line
from deadpan.runtime import CpuRuntime, Runtime
from deadpan.schema import Conversation, Result
from deadpan.settings import ModelSettings

Device = Literal["cpu", "cuda"]
Item = Conversation | Mapping[str, Any] | str
Scoring = tuple[Conversation, Encoding, float | None]

# Processors round differently and fp16 differs from int8, but far less than a broken kernel does.
_REFERENCE_TOLERANCE = 0.03
_CHUNK_ROWS = 256


class Classifier:
    """A loaded model. It is safe to share between threads.

    `model` is a bundle's folder, by default the model inside the package. `threads` and
    `batch_tokens` default to what suits the device.
    """

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        *,
        device: Device = "cpu",
        threads: int | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise SetupError("threads must be at least 1")
        self.bundle = Bundle.open(SHIPPED if model is None else Path(model))
        self.manifest = self.bundle.manifest
        try:
            self.encoder = self.bundle.encoder()
            self.runtime = _load_runtime(self.bundle, device, batch_tokens)
            self.check_references()
        except SetupError:
            raise
        except Exception as error:  # neither library has a base class for its errors
            raise SetupError(f"{self.bundle.path} does not run: {first_line(error)}") from error
        self.threads = threads or self.runtime.threads

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Self:
        return cls(
            settings.model[0] if settings.model else None,
            device=settings.device,
            threads=settings.threads,
            batch_tokens=settings.batch_tokens,
        )

    def classify(
        self,
        response: str,
        context: Sequence[str] = (),
        *,
        threshold: float | None = None,
        id: str | int | None = None,
    ) -> Result:
        """Judge one reply. `context` holds the turns before it, oldest first."""
        fields = {"response": response, "context": context, "threshold": threshold, "id": id}
        conversation = _validate(fields)
        encoding = self.encode(conversation)
        log_odds = None if encoding.skipped else self.infer([encoding])[0]
        return self.result(conversation, encoding, log_odds)

    def classify_many(self, items: Iterable[Item]) -> list[Result]:
        """Judge many replies, on every core. An item is a `Conversation`, its fields or a text."""
        if isinstance(items, str | Mapping):
            raise InputError("classify_many takes a list; use classify for one conversation")
        conversations = [_validate(item, f"item {index}: ") for index, item in enumerate(items)]
        return [self.result(*scored) for scored in self.score(conversations)]

    def score(self, conversations: Iterable[Conversation]) -> Iterator[Scoring]:
        """Each conversation in order, with its encoding and its uncalibrated log-odds."""
        stream = iter(conversations)
        pool = ThreadPoolExecutor(self.threads)
        started: deque[Iterator[Scoring]] = deque()
        try:
            # One chunk is tokenised while the one before it runs.
            while chunk := list(islice(stream, _CHUNK_ROWS)):
                started.append(self._start(chunk, pool))
                if len(started) > 1:
                    yield from started.popleft()
            for last in started:
                yield from last
        finally:
            pool.shutdown(cancel_futures=True)

    # The three stages, which the server's queue calls one at a time.

    def encode(self, conversation: Conversation) -> Encoding:
        return self.encoder.encode(conversation.response, conversation.context)

    def infer(self, batch: Sequence[Encoding]) -> list[float]:
        """The log-odds of sarcasm for one batch taken from `buckets()`."""
        logits = self.runtime.run([encoding.ids for encoding in batch])
        if not np.isfinite(logits).all():
            raise InferenceError("The model gave a score that is not a finite number")
        return self.manifest.outputs.log_odds(logits).tolist()  # type: ignore[no-any-return]

    def result(
        self, conversation: Conversation, encoding: Encoding, log_odds: float | None
    ) -> Result:
        calibration = self.manifest.calibration
        threshold = conversation.threshold
        threshold = calibration.threshold if threshold is None else threshold
        probability = None if log_odds is None else float(calibration.probability(log_odds))
        return Result(
            id=conversation.id,
            probability=probability,
            sarcastic=None if probability is None else probability >= threshold,
            threshold=threshold,
            turns_used=encoding.turns_used,
            truncated=encoding.truncated,
            model=self.manifest.model,
            skipped=encoding.skipped,
        )

    def buckets(self) -> Buckets[Any]:
        return Buckets(self.runtime.length_step, self.runtime.batch_tokens)

    def check_references(self) -> None:
        """Refuse to answer on a machine that cannot reproduce the bundle's own scores."""
        references = self.manifest.references
        found = [self.infer([self.encoder.encode(r.response, r.context)])[0] for r in references]
        gap = np.abs(sigmoid(np.array(found)) - sigmoid(np.array([r.log_odds for r in references])))
        if gap.mean() > _REFERENCE_TOLERANCE:
            raise SetupError(
                f"{self.bundle.path} misses its reference scores by {gap.mean():.3f} on average: "
                "this processor or ONNX Runtime build computes it wrongly"
            )

    def _start(self, chunk: list[Conversation], pool: ThreadPoolExecutor) -> Iterator[Scoring]:
        """Hand a chunk to the pool now. The iterator waits for the answers."""
        encodings = [self.encode(conversation) for conversation in chunk]
        buckets: Buckets[int] = self.buckets()
        for index, encoding in enumerate(encodings):
            if not encoding.skipped:
                buckets.add(index, len(encoding.ids))
        runs = []
        while buckets:
            batch = buckets.take()
            runs.append((batch, pool.submit(self.infer, [encodings[index] for index in batch])))

        def answers() -> Iterator[Scoring]:
            found: dict[int, float] = {}
            for batch, run in runs:
                found.update(zip(batch, run.result(), strict=True))
            yield from zip(chunk, encodings, map(found.get, range(len(chunk))), strict=True)

        return answers()


def _load_runtime(bundle: Bundle, device: Device, batch_tokens: int | None) -> Runtime:
    runtime: Runtime
    if device == "cpu":
        runtime = CpuRuntime(bundle.path)
    elif device == "cuda":
        runtime = cuda.Fp16Runtime(cuda.open_session(bundle.path), bundle.manifest.layout.budget)
    else:
        raise SetupError(f"Unknown device {device!r}: use cpu or cuda")
    longest = round_up(bundle.manifest.layout.budget, runtime.length_step)
    if batch_tokens is not None and batch_tokens < longest:
        raise SetupError(
            f"batch_tokens is {batch_tokens}, but one conversation can take {longest} tokens"
        )
    runtime.batch_tokens = batch_tokens or max(runtime.batch_tokens, longest)
    return runtime


def _validate(item: Item, where: str = "") -> Conversation:
    if isinstance(item, Conversation):
        return item
    fields = {"response": item} if isinstance(item, str) else item
    try:
        return Conversation.model_validate(dict(fields) if isinstance(fields, Mapping) else fields)
    except ValidationError as error:
        raise InputError(where + describe(error)) from None
