import json

import pytest

from deadpan.files.rows import read_rows
from tests.support import SHARED, needs_shared, run_cli

ROOT, CHILD, LEAF = "Trains are off", "Oh & good", "Lovely"


def listing(*things):
    return {"kind": "Listing", "data": {"children": [{"kind": k, "data": d} for k, d in things]}}


def skeet(uri, text, above=None, **links):
    record = {"text": text} | ({"reply": {"parent": {"uri": above}}} if above else {})
    return {"$type": "threadViewPost", "post": {"uri": uri, "record": record}, **links}


def tweet(own, text, parent=None):
    links = [{"type": "quoted", "id": "9"}, {"type": "replied_to", "id": parent}]
    return {"id": own, "text": text, "referenced_tweets": links if parent else []}


SUBMISSION = {"id": "a", "title": ROOT, "selftext": "[removed]"}
COMMENTS = [
    {"id": "b", "parent_id": "t3_a", "body": CHILD},
    {"id": "c", "parent_id": "t1_b", "body": LEAF},
]
REPLIES = listing(("t1", COMMENTS[1] | {"replies": ""}), ("more", {"id": "z"}))
DOCUMENTS = {
    "reddit": [listing(("t3", SUBMISSION)), listing(("t1", COMMENTS[0] | {"replies": REPLIES}))],
    "reddit dump": [SUBMISSION, *COMMENTS],
    "mastodon": {
        "ancestors": [{"id": "1", "in_reply_to_id": None, "content": f"<p>{ROOT}</p>"}],
        "descendants": [
            {"id": "2", "in_reply_to_id": "1", "content": "<p>Oh &amp; <b>good</b></p>"},
            {"id": "3", "in_reply_to_id": "2", "content": LEAF},
        ],
    },
    "bluesky": {
        "thread": skeet("b", CHILD, "a", parent=skeet("a", ROOT), replies=[skeet("c", LEAF, "b")])
    },
    "x": {"data": [tweet("1", ROOT), tweet("2", CHILD, "1"), tweet("3", LEAF, "2")]},
    "floats": [
        {"id": n, "parent_id": n - 1.0 or None, "text": text}
        for n, text in enumerate((ROOT, CHILD, LEAF), 1)
    ],
}


def threads_in(path):
    rows = read_rows(path, labelled=False)
    return [[*row.conversation.context, row.conversation.response] for row in rows]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("platform", DOCUMENTS)
def test_every_platform_gives_the_same_thread(tmp_path, platform, indent):
    (tmp_path / "a.json").write_text(json.dumps(DOCUMENTS[platform], indent=indent))
    assert threads_in(tmp_path / "a.json") == [[ROOT], [ROOT, CHILD], [ROOT, CHILD, LEAF]]


def test_included_tweets_are_context_only(tmp_path):
    lines = [
        {"data": tweet("3", LEAF, "2"), "includes": {"tweets": [tweet("2", CHILD, "1")]}},
        {"data": tweet("2", CHILD, "1"), "includes": {"tweets": [tweet("1", ROOT)]}},
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert threads_in(tmp_path / "a.jsonl") == [[ROOT, CHILD, LEAF], [ROOT, CHILD]]


@needs_shared
@pytest.mark.parametrize(
    ("name", "posts", "status"),
    [
        ("reddit_api_thread.json", 200, 0),
        ("reddit_dump_rows.json", 13, 0),
        ("mastodon_context.json", 3, 0),
        ("bluesky_getPostThread.json", None, 0),
        ("x_v2_stream.jsonl", None, 3),
    ],
)
def test_real_files_are_scored_whole(capsys, name, posts, status):
    path = SHARED / "samples" / name
    found, out, _ = run_cli(capsys, "classify", "--input", path)
    rows = [json.loads(line) for line in out.split("\n") if line]
    if name.startswith("bluesky"):
        posts = sum(path.read_text().count(f"#{node}Post") for node in ("threadView", "blocked"))
    assert (found, len(rows)) == (status, posts or len(path.read_text().splitlines()) - 1)
    assert all((row["probability"] is None) == ("skipped" in row) for row in rows)
