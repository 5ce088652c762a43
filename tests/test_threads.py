import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan import Classifier, Post, threads

POSTS = [
    {"id": 4, "parent_id": "3", "text": "Wow, thanks. Best news all week."},
    {"id": "3", "parent_id": 2, "text": None},
    {"id": 1, "text": "Any news on my flight?"},
    {"id": 2, "parent_id": 1, "text": "It has been cancelled."},
    {"id": "orphan", "parent_id": "gone", "text": "Lovely.", "threshold": 0},
    {"id": "blank", "parent_id": 1, "text": ""},
]


def test_each_post_scores_as_it_would_after_its_ancestors(client, classifier):
    results = client.post("/classify/thread", json={"posts": POSTS, "threshold": 1}).json()[
        "results"
    ]
    assert [result["id"] for result in results] == [post["id"] for post in POSTS]
    assert [r.get("skipped") for r in results] == [None, "deleted", None, None, None, "empty"]
    assert [result["turns_used"] for result in results] == [2, 0, 0, 1, 0, 0]
    assert [result["threshold"] for result in results] == [1, 1, 1, 1, 0, 1]
    alone = classifier.classify(POSTS[0]["text"], [POSTS[2]["text"], POSTS[3]["text"]])
    for probability in (
        results[0]["probability"],
        classifier.classify_thread(POSTS)[0].probability,
    ):
        assert probability == pytest.approx(alone.probability, abs=1e-5)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([(1, None), ("1", None)], "posts.1: an earlier post has the same id"),
        ([(1, 1)], "posts.0: parent_id leads round in a cycle"),
        ([(0, 1), (1, 2), (2, 1)], "posts.1: parent_id leads round in a cycle"),
    ],
)
def test_a_broken_thread_is_refused(client, links, message):
    posts = [{"id": own, "parent_id": parent, "text": "a"} for own, parent in links]
    answer = client.post("/classify/thread", json={"posts": posts})
    assert answer.status_code == 422 and message in answer.json()["error"]["message"]


@given(st.lists(st.integers(0, 14), max_size=12))
def test_linking_agrees_with_walking_up(parents):
    posts = [Post(id=own, parent_id=parent, text=f"p{own}") for own, parent in enumerate(parents)]
    for own, found in enumerate(threads.link(posts)):
        path = [own]
        while path[-1] < len(parents) and len(path) < 30:
            path.append(parents[path[-1]])
        if own in path[1:]:
            assert "cycle" in str(found)
        elif len(path) < 30:
            assert found.context == [f"p{above}" for above in reversed(path[1:-1])]


def test_a_deep_chain_keeps_only_the_nearest_ancestors():
    posts = [Post(id=n, parent_id=n - 1, text=f"p{n}") for n in reversed(range(5000))]
    deepest = threads.link(posts)[0].context
    assert deepest[-1] == "p4998" and len(deepest) == 32


def test_each_post_is_tokenised_once():
    classifier, seen = Classifier(), []
    real = classifier.english.encoder._tokenizer

    class Counting:
        def encode(self, text, **options):
            seen.append(text)
            return real.encode(text, **options)

    classifier.english.encoder._tokenizer = Counting()
    classifier.classify_thread(
        {"id": n, "parent_id": n // 2 - 1, "text": str(n)} for n in range(300)
    )
    assert sorted(seen) == sorted(map(str, range(300)))
