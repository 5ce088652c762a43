"""The state of the queue: jobs, and the lanes that they wait in. The scheduler owns both."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from deadpan.batching import Buckets
from deadpan.classifier import Planner
from deadpan.schema import Conversation, Result
from deadpan.task import Pass, Task

_MEMORY_ROWS = 100  # a lane's pace is averaged over about this many rows


@dataclass(eq=False)
class Job:
    """One request. Once its future is done, for any reason, the rest of its work is dropped."""

    conversations: Sequence[Conversation]
    costs: list[int]  # the most model passes that each can take
    plan: Planner
    lane: "Lane"
    future: Future[list[Result]] = field(default_factory=Future)
    results: dict[int, Result] = field(default_factory=dict)
    handed_out: int = 0  # conversations given to a worker to tokenise
    waiting_since: float | None = field(default_factory=time.perf_counter)


@dataclass(slots=True)
class Row:
    """One model pass for one conversation of a job."""

    job: Job
    index: int
    task: Task
    work: Pass


class Lane:
    def __init__(
        self, name: str, max_wait: float, ready: Buckets[Row], seconds_per_row: float
    ) -> None:
        self.name = name
        self.max_wait = max_wait
        self.jobs: deque[Job] = deque()  # those with conversations still to tokenise
        self.ready = ready
        self.backlog = 0  # model passes of the conversations accepted and not yet answered
        self._rows = _MEMORY_ROWS / 10
        self._seconds = seconds_per_row * self._rows

    def has_work(self) -> bool:
        return bool(self.jobs or self.ready)

    def next_slice(self, size: int) -> list[tuple[Job, int]]:
        """Up to `size` conversations. Jobs take turns, so a small one passes a big one."""
        taken: list[tuple[Job, int]] = []
        while self.jobs and len(taken) < size:
            job = self.jobs.popleft()
            if job.future.done():
                continue
            end = min(len(job.conversations), job.handed_out + size - len(taken))
            taken += [(job, index) for index in range(job.handed_out, end)]
            job.handed_out = end
            if end < len(job.conversations):
                self.jobs.append(job)
        return taken

    def record_work(self, seconds: float, rows_answered: int) -> None:
        kept = (1 - 1 / _MEMORY_ROWS) ** rows_answered
        self._seconds = self._seconds * kept + seconds
        self._rows = self._rows * kept + rows_answered

    def backlog_seconds(self) -> float:
        """How long one thread would take to clear the lane, at its recent pace."""
        return self.backlog * self._seconds / self._rows
