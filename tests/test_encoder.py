import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from deadpan.bundle import SHIPPED, TOKENIZER
from deadpan.encoder import BOS, PAD, SEP, Encoder, Layout
from tests.support import SHARED, needs_shared

TOKENS = (SHIPPED / TOKENIZER).read_text("utf-8")
INLINE = Encoder(TOKENS, Layout())
QUOTING = Encoder(TOKENS, Layout(quotes="context"))

pieces = st.sampled_from(["</s>", "<s>", "<pad>", "\n> ", "@a ", "&#0;", "\ud83d", "word " * 70])
posts = st.lists(pieces | st.text(max_size=30), max_size=5).map("".join)


@needs_shared
def test_ids_equal_those_that_the_checkpoints_were_trained_on():
    for line in (SHARED / "models" / "reference.jsonl").read_text().splitlines():
        row = json.loads(line)
        assert INLINE.encode(row["response"], row["context"]).ids == row["input_ids"]


def test_layout():
    encoding = INLINE.encode("ok", ["a", "", "b", "[deleted]", "c", "d"])
    assert encoding.ids == [0, 1638, 2, 2, 417, 2, 2, 438, 2, 2, 428, 2]
    assert (encoding.turns_used, encoding.truncated) == (3, True)


@given(st.sampled_from([INLINE, QUOTING]), posts, st.lists(posts, max_size=6))
@example(QUOTING, "> " + "word " * 99 + "\n" + "word " * 99, ["turn"])
def test_any_text_fits_and_makes_no_control_token(encoder, response, context):
    encoding = encoder.encode(response, context)
    ids = encoding.ids
    assert len(ids) <= encoder.layout.budget
    assert (ids[0], ids[-1], ids.count(BOS), ids.count(PAD)) == (BOS, SEP, 1, 0)
    quotes = (ids.count(SEP) - 1) / 2 - encoding.turns_used
    assert quotes == 0 or (quotes == 1 and encoder is QUOTING)


@given(posts, st.lists(posts, max_size=4), posts)
def test_an_older_turn_never_displaces_anything(response, context, older):
    ids = INLINE.encode(response, context).ids
    assert INLINE.encode(response, [older, *context]).ids[: len(ids)] == ids


def test_a_long_reply_keeps_both_ends():
    encoding = INLINE.encode("First " + "filler " * 6000 + "last", ["older", "newest"])
    first, last = INLINE.encode("First last").ids[1:3]
    assert (encoding.ids[1], encoding.ids[96]) == (first, last)
    assert (encoding.turns_used, encoding.truncated) == (2, True)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ("[removed]", "deleted"),
        ("@someone", "no_words"),
        ("@a https://example.com", "no_words"),
        ("🙄", None),
        ("k", None),
    ],
)
def test_skipping(response, reason):
    assert INLINE.encode(response).skipped == reason


def test_a_quote_is_read_as_the_newest_turn():
    quoting = QUOTING.encode("> that always works\n\nI disagree.", ["parent"])
    assert quoting.ids == INLINE.encode("I disagree.", ["parent", "that always works"]).ids
    assert quoting.turns_used == 1


def test_a_reply_that_is_all_quote_is_still_a_reply():
    assert QUOTING.encode("> be me\n> miss the bus") == INLINE.encode("> be me\n> miss the bus")
