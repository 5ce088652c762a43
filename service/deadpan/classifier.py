"""The one path from a conversation to a result. Every door goes through it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from deadpan import arguments, threads
from deadpan.batching import Buckets
from deadpan.encoder import Encoding
from deadpan.errors import SetupError
from deadpan.lineup import Lineup
from deadpan.model import Device, NgramModel, TextEncoder, TextModel
from deadpan.occlusion import most_passes, occlusions
from deadpan.routing import Router
from deadpan.schema import ENGLISH, UNDETERMINED, Conversation, Result
from deadpan.settings import ModelSettings
from deadpan.task import Pass, Task, run

Folder = str | PathLike[str]
Planner = Callable[[Conversation], Task]

_CHUNK_ROWS = 256


class Classifier:
    """The loaded models. It is safe to share between threads.

    `model` is a bundle's folder, or several. Each replaces the shipped model for its language, or
    adds a language. `threads` and `batch_tokens` default to what suits the device.
    """

    def __init__(
        self,
        model: Folder | Sequence[Folder] | None = None,
        *,
        device: Device = "cpu",
        threads: int | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise SetupError("threads must be at least 1")
        folders = [model] if isinstance(model, str | PathLike) else model or []
        self.models = Lineup([Path(folder) for folder in folders], device, batch_tokens)
        self.english = self.models.english
        self.threads = threads or self.english.runtime.threads
        self.detect = Router(self.models).detect
        self._most_turns = max(m.manifest.layout.turns for m in self.models.transformers)

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Self:
        return cls(
            settings.model,
            device=settings.device,
            threads=settings.threads,
            batch_tokens=settings.batch_tokens,
        )

    def classify(
        self, response: str, context: Sequence[str] = (), **fields: Unpack[arguments.Fields]
    ) -> Result:
        """Judge one reply. `context` holds the turns before it, oldest first."""
        conversation = arguments.conversation(response, context, fields)
        if conversation.explain:
            return self.classify_many([conversation])[0]
        task = self.planner()(conversation)
        if waiting := task.waiting():
            run(waiting)
        return task.result()

    def classify_many(self, items: Iterable[arguments.Item]) -> list[Result]:
        """Judge many replies, on every core. An item is a `Conversation`, its fields or a text."""
        return [task.result() for task in self.score(arguments.conversations(items))]

    def classify_thread(
        self, posts: arguments.Posts, **fields: Unpack[arguments.ThreadFields]
    ) -> list[Result]:
        """Judge each post after its own ancestors. A post has `id`, `parent_id` and `text`."""
        conversations = threads.conversations(arguments.thread(posts, fields))
        return [task.result() for task in self.score(conversations, self.planner())]

    def score(
        self, conversations: Iterable[Conversation], plan: Planner | None = None
    ) -> Iterator[Task]:
        """Each conversation's finished task, in order. Without `plan`, memory stays flat."""
        stream = iter(conversations)
        pool = ThreadPoolExecutor(self.threads)
        started: deque[Iterator[Task]] = deque()
        try:
            # One chunk is tokenised while the one before it runs.
            while chunk := list(islice(stream, _CHUNK_ROWS)):
                started.append(self._start(list(map(plan or self.planner(), chunk)), pool))
                if len(started) > 1:
                    yield from started.popleft()
            for last in started:
                yield from last
        finally:
            pool.shutdown(cancel_futures=True)

    # The stages, which the server's queue takes one at a time: plan, `task.run`, `Task.result`.

    def planner(self) -> Planner:
        """Turns one request's conversations into tasks, tokenising each distinct post once."""
        encoders: dict[TextModel, TextEncoder] = {}

        def plan(conversation: Conversation) -> Task:
            reply, language = conversation.response, conversation.language
            if language is None or language == UNDETERMINED:
                language = self.detect(reply)
            model = self.models.by_language.get(language)
            if model is None:
                refusal = Encoding([], skipped="unsupported_language")
                return Task(conversation, language, self.english, refusal)
            encoder = encoders.get(model) or encoders.setdefault(model, model.encoder.remembering())
            whole = encoder.encode(reply, conversation.context)
            if whole.skipped:
                return Task(conversation, language, model, whole)

            parts = list(occlusions(conversation, whole, encoder)) if conversation.explain else []
            task = Task(conversation, language, model, whole, parts)
            if self.models.history and language == ENGLISH:
                task.adjustment = self.models.history.adjustment(reply, conversation.author_history)
            if isinstance(model, NgramModel):
                run(task.passes)
            return task

        return plan

    def most_passes(self, conversation: Conversation) -> int:
        return most_passes(conversation, self._most_turns)

    def buckets(self) -> Buckets[Any]:
        batch_tokens = max(model.runtime.batch_tokens for model in self.models.transformers)
        return Buckets(self.english.runtime.length_step, batch_tokens)

    def _start(self, tasks: list[Task], pool: ThreadPoolExecutor) -> Iterator[Task]:
        """Hand a chunk to the pool now. The iterator waits for the answers."""
        buckets: Buckets[Pass] = self.buckets()
        for one in (one for task in tasks for one in task.waiting()):
            buckets.add(one, len(one.encoding.ids), one.model)
        runs = []
        while buckets:
            runs.append(pool.submit(run, buckets.take()))

        def answers() -> Iterator[Task]:
            for started in runs:
                started.result()
            yield from tasks

        return answers()
