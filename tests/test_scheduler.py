from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deadpan import Conversation
from deadpan.batching import Buckets, round_up
from deadpan.errors import InferenceError, OverloadedError
from deadpan.server.metrics import Metrics
from deadpan.server.scheduler import Scheduler
from deadpan.settings import ServerSettings
from tests.faulty import faulty_classifier
from tests.support import wait_until


def said(*texts):
    return [Conversation(response=text) for text in texts]


@contextmanager
def scheduling(classifier, **changes):
    patient = {"max_queue_wait": 1000, "max_batch_wait": 1000}
    scheduler = Scheduler(classifier, ServerSettings(**patient | changes), Metrics())
    try:
        yield scheduler
    finally:
        classifier.english.runtime.thaw.set()
        scheduler.close()


@contextmanager
def held(**changes):
    """A scheduler whose one worker is busy until the runtime thaws."""
    classifier = faulty_classifier()
    with scheduling(classifier, **changes) as scheduler:
        scheduler.submit(said("now freeze"), "single")
        assert classifier.english.runtime.frozen.wait(30)
        classifier.english.runtime.batches.clear()
        yield scheduler, classifier.english.runtime


@given(st.lists(st.integers(2, 128)), st.sampled_from([1, 16]), st.integers(128, 600))
def test_buckets_give_each_row_once_oldest_first_within_budget(lengths, step, budget):
    buckets, left = Buckets(step, budget), set(range(len(lengths)))
    for row, length in enumerate(lengths):
        buckets.add(row, length)
    while buckets:
        batch = buckets.take()
        [width] = {round_up(lengths[row], step) for row in batch}
        assert width * len(batch) <= budget
        assert batch[0] == min(left)
        for row in batch:
            left.remove(row)
    assert not left


TEXTS = ["Oh great.", "Thank you!", "Sure thing.", "", "What a lovely long day", "now explode"]
requests = st.tuples(
    st.lists(st.sampled_from(TEXTS[:-1]), max_size=40)
    | st.lists(st.sampled_from(TEXTS), max_size=3),
    st.sampled_from(["single", "batch"]),
    st.booleans(),
)


@pytest.fixture(scope="module")
def busy():
    with scheduling(faulty_classifier(threads=3)) as scheduler:
        yield scheduler


@settings(max_examples=40)
@given(st.lists(requests, max_size=8))
def test_each_request_gets_its_own_answer_exactly_once(classifier, busy, requests):
    expected = dict(zip(TEXTS, classifier.classify_many(TEXTS), strict=True))
    jobs, answered = [], []
    for number, (texts, lane, leaves) in enumerate(requests):
        items = [Conversation(response=text, id=f"{number}.{i}") for i, text in enumerate(texts)]
        future = busy.submit(items, lane)
        future.add_done_callback(lambda _, number=number: answered.append(number))
        if not (leaves and future.cancel()):
            jobs.append((items, future))
    for items, future in jobs:
        if any(item.response == "now explode" for item in items):
            assert isinstance(future.exception(30), InferenceError)
            continue
        results = future.result(30)
        assert [result.id for result in results] == [item.id for item in items]
        wanted = [expected[item.response].probability for item in items]
        assert [result.probability for result in results] == pytest.approx(wanted, abs=1e-5)
    wait_until(lambda: len(answered) >= len(requests))
    assert sorted(answered) == list(range(len(requests)))
    wait_until(lambda: busy._single.backlog == busy._batch.backlog == 0)


def test_waiting_requests_of_one_length_share_a_run():
    with held() as (scheduler, runtime):
        futures = [scheduler.submit(said(text), "single") for text in ("a b", "a b c d", "c d")]
        runtime.thaw.set()
        assert all(future.result(30) for future in futures)
        assert [len(batch) for batch in runtime.batches] == [2, 1]


@pytest.mark.parametrize("poison", ["now explode", "now vanish"])
def test_a_bad_row_fails_only_its_own_request(poison):
    with held() as (scheduler, runtime):
        good, bad = (scheduler.submit(said(text), "single") for text in ("now then", poison))
        runtime.thaw.set()
        assert good.result(30)[0].probability is not None
        assert isinstance(bad.exception(30), InferenceError)
        assert len(runtime.batches[0]) == 2
        assert scheduler.fault() is None


def test_cancelled_work_is_never_run():
    with held() as (scheduler, runtime):
        scheduler.submit(said(*["a b c"] * 50), "batch").cancel()
        kept = scheduler.submit(said("a b"), "batch")
        runtime.thaw.set()
        kept.result(30)
        assert sum(map(len, runtime.batches)) == 1


def test_singles_go_first_and_neither_lane_starves():
    with held() as (scheduler, runtime):
        long = "word " * 40
        big = scheduler.submit(said(*[long + "batch"] * 200), "batch")
        small = scheduler.submit(said(long + "batch"), "batch")
        finished = []
        small.add_done_callback(lambda _: finished.append(big.done()))
        for _ in range(40):
            scheduler.submit(said(long), "single")
        runtime.thaw.set()
        big.result(120)
    width = len(runtime.batches[0][0])
    order = "".join("s" if len(row) == width else "b" for run in runtime.batches for row in run)
    assert order.count("s") == 40
    assert 4 <= order[: order.rindex("s")].count("b") <= 14
    assert finished == [False]


def test_a_full_lane_refuses_then_recovers():
    with held(max_queue_wait=1e-9) as (scheduler, runtime):
        waiting = scheduler.submit(said("a"), "single")
        with pytest.raises(OverloadedError):
            scheduler.submit(said("b"), "single")
        other_lane = scheduler.submit(said("c"), "batch")
        runtime.thaw.set()
        assert waiting.result(30) and other_lane.result(30)
        assert scheduler.submit(said("b"), "single").result(30)
