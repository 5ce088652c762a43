"""One bounded queue that batches across requests. It knows nothing of HTTP.

Worker threads take turns at two steps, tokenising a slice and running a batch. A free worker
takes whatever is there, so batches form only while every worker is busy.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Literal

from deadpan.classifier import Classifier
from deadpan.errors import InferenceError, OverloadedError, TooLargeError
from deadpan.schema import MAX_THREAD_POSTS, Conversation, Result
from deadpan.server.lanes import Job, Lane, Row
from deadpan.server.logs import log
from deadpan.server.metrics import Metrics
from deadpan.settings import ServerSettings
from deadpan.task import Task, run

LaneName = Literal["single", "batch"]
Step = Callable[[], int]  # does some work, and says how many passes it took off the backlog

MAX_PASSES = MAX_THREAD_POSTS  # in one request

# While both lanes have work, batches get this share of the tokens, so neither starves.
_BATCH_SHARE = 0.2
_ALWAYS_ADMITTED = 2  # rows for each worker, so that one stall cannot shut the lane for good


class Scheduler:
    def __init__(self, classifier: Classifier, settings: ServerSettings, metrics: Metrics) -> None:
        self._classifier = classifier
        self._metrics = metrics
        self._hang_timeout = settings.hang_timeout
        pace = _seconds_per_row(classifier)
        self._single = Lane("single", settings.max_queue_wait, classifier.buckets(), pace)
        self._batch = Lane("batch", settings.max_batch_wait, classifier.buckets(), pace)
        self._owed_to_batches = 0.0
        self._changed = threading.Condition()  # guards the lanes and their jobs
        self._closed = False
        self._broken = False
        self._busy_since: list[float | None] = [None] * classifier.threads
        for lane in (self._single, self._batch):
            self._change_backlog(lane, 0)
        for worker in range(classifier.threads):
            # Daemons, because a hung model run must not keep the process alive.
            threading.Thread(target=self._work, args=[worker], daemon=True).start()

    def check_room(self, name: LaneName) -> None:
        """Refuse new work if it would wait too long. It is cheap enough to call before parsing."""
        lane, threads = self._lane(name), self._classifier.threads
        share = 1.0
        if self._single.backlog and self._batch.backlog:
            share = _BATCH_SHARE if lane is self._batch else 1 - _BATCH_SHARE
        wait = lane.backlog_seconds() / threads / share
        if wait > lane.max_wait and lane.backlog >= _ALWAYS_ADMITTED * threads:
            raise OverloadedError(f"The {name} queue is full; try again shortly")

    def submit(self, conversations: Sequence[Conversation], name: LaneName) -> Future[list[Result]]:
        """Queue a request. Cancelling the future drops whatever work is left."""
        costs = list(map(self._classifier.most_passes, conversations))
        if sum(costs) > MAX_PASSES:
            raise TooLargeError(
                f"Explaining this much takes {sum(costs)} model passes; the limit is {MAX_PASSES}"
            )
        job = Job(conversations, costs, self._classifier.planner(), self._lane(name))
        if not conversations:
            job.future.set_result([])
            return job.future
        with self._changed:
            self.check_room(name)
            job.lane.jobs.append(job)
            self._change_backlog(job.lane, sum(costs))
            job.future.add_done_callback(lambda _: self._release(job))
            self._changed.notify()
        return job.future

    def fault(self) -> str | None:
        """Why this process can no longer be trusted to answer, if it cannot."""
        limit = time.perf_counter() - self._hang_timeout
        if any(since is not None and since < limit for since in self._busy_since):
            return "A model run has hung"
        return "The model fails on its own reference conversations" if self._broken else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _lane(self, name: LaneName) -> Lane:
        return self._single if name == "single" else self._batch

    def _work(self, worker: int) -> None:
        while turn := self._wait_for_turn():
            lane, step = turn
            self._busy_since[worker] = started = time.perf_counter()
            answered = step()
            self._busy_since[worker] = None
            with self._changed:
                lane.record_work(time.perf_counter() - started, answered)

    def _wait_for_turn(self) -> tuple[Lane, Step] | None:
        single, batch = self._single, self._batch
        with self._changed:
            self._changed.wait_for(lambda: self._closed or single.has_work() or batch.has_work())
            if self._closed:
                return None
            contested = single.has_work() and batch.has_work()
            lane = single if single.has_work() else batch
            if contested and self._owed_to_batches > 0:
                lane = batch

            size = self._classifier.english.runtime.slice_rows
            if lane.jobs and len(lane.ready) < size:
                step = partial(self._tokenise, lane.next_slice(size))
            else:
                rows = [row for row in lane.ready.take() if not row.job.future.done()]
                step = partial(self._run, rows)
                if contested:
                    self._owed_to_batches += _tokens(rows) * (_BATCH_SHARE - (lane is batch))
            if single.has_work() or batch.has_work():
                self._changed.notify()
            return lane, step

    def _tokenise(self, conversations: list[tuple[Job, int]]) -> int:
        rows: list[Row] = []
        finished: list[tuple[Job, int, Task]] = []
        for job, index in conversations:
            started = time.perf_counter()
            try:
                task = job.plan(job.conversations[index])
            except Exception:
                self._fail(job)
                continue
            self._metrics.tokenise_seconds.observe(time.perf_counter() - started)
            if waiting := task.waiting():
                rows += [Row(job, index, task, work) for work in waiting]
            else:
                finished.append((job, index, task))
        with self._changed:
            for row in rows:
                row.job.lane.ready.add(row, len(row.work.encoding.ids), row.work.model)
        return self._answer(finished)

    def _run(self, rows: list[Row]) -> int:
        if not rows:
            return 0
        started = time.perf_counter()
        with self._changed:
            for job in (row.job for row in rows):
                if job.waiting_since is not None:
                    wait, job.waiting_since = started - job.waiting_since, None
                    self._metrics.wait_seconds.labels(job.lane.name).observe(wait)
        try:
            run([row.work for row in rows])
        except Exception:
            if len(rows) > 1:  # find the row at fault, and spare the others
                return sum(self._run([row]) for row in rows if not row.job.future.done())
            self._fail(rows[0].job)
            self._broken = not self._model_works()
            return 1
        self._broken = False
        self._metrics.inference_seconds.observe(time.perf_counter() - started)
        self._metrics.batch_size.observe(len(rows))
        self._metrics.tokens.inc(_tokens(rows))
        return self._answer([(r.job, r.index, r.task) for r in rows if not r.task.waiting()])

    def _answer(self, finished: list[tuple[Job, int, Task]]) -> int:
        results, passes = [task.result() for _, _, task in finished], 0
        with self._changed:
            for (job, index, _), result in zip(finished, results, strict=True):
                # A task's last passes can end together, in one run or on two workers.
                if job.future.done() or index in job.results:
                    continue
                self._metrics.count(result)
                job.results[index] = result
                passes += job.costs[index]
                self._change_backlog(job.lane, -job.costs[index])
                if len(job.results) == len(job.conversations):
                    with suppress(InvalidStateError):  # cancelled this instant
                        job.future.set_result([job.results[i] for i in range(len(job.results))])
        return passes

    def _fail(self, job: Job) -> None:
        log.exception("scoring failed")
        with suppress(InvalidStateError):
            job.future.set_exception(InferenceError("The model could not score this request"))

    def _release(self, job: Job) -> None:
        with self._changed:
            left = (cost for index, cost in enumerate(job.costs) if index not in job.results)
            self._change_backlog(job.lane, -sum(left))

    def _change_backlog(self, lane: Lane, rows: int) -> None:
        lane.backlog += rows
        self._metrics.queue_depth.labels(lane.name).set(lane.backlog)

    def _model_works(self) -> bool:
        """Tell a dead model from one bad request, which must not get the server restarted."""
        try:
            for model in self._classifier.models.transformers:
                model.check_references()
        except Exception:
            return False
        return True


def _tokens(rows: list[Row]) -> int:
    return sum(len(row.work.encoding.ids) for row in rows)


def _seconds_per_row(classifier: Classifier) -> float:
    """A first guess at the pace, until real traffic gives a better one."""
    model = classifier.english
    row = model.encoder.encode("word " * model.manifest.layout.budget)
    timings = []
    for _ in range(2):
        started = time.perf_counter()
        model.infer([row])
        timings.append(time.perf_counter() - started)
    return min(timings)
