import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deadpan import Conversation
from loadtests.servers import metric
from tests.support import CANCELLED, UPGRADED

pieces = st.sampled_from(["great ", "🙄 ", "\n> ", "@a ", "&amp; ", "\ud83d", "so very long " * 40])
texts = st.lists(pieces | st.text(max_size=12), max_size=6).map("".join)


def test_an_effect_is_what_leaving_that_out_does(classifier):
    reply, context = "🙄  That went well /s", ["Any news?", "", "The roof fell in."]
    result = classifier.classify(reply, context, explain=True)
    assert result.probability == pytest.approx(classifier.classify(reply, context).probability)
    for span in result.explanation.spans:
        assert reply[span.start : span.end] in reply.split()
        without = classifier.classify(reply[: span.start] + reply[span.end :], context)
        assert span.effect == pytest.approx(result.probability - without.probability, abs=1e-5)
    older, newer = result.explanation.turns
    assert (older.index, newer.index) == (0, 2)
    without = classifier.classify(reply, context[:2])
    assert newer.effect == pytest.approx(result.probability - without.probability, abs=1e-5)


def test_the_marker_and_the_news_get_the_credit(classifier):
    reply = "The meeting is on Tuesday /s"
    top = classifier.classify(reply, explain=True).explanation.spans[0]
    assert reply[top.start : top.end] == "/s"
    bad, good = (classifier.classify(**c, explain=True).explanation for c in (CANCELLED, UPGRADED))
    assert bad.turns[0].effect > good.turns[0].effect


@settings(max_examples=40)
@given(texts, st.lists(texts, max_size=5), st.sampled_from(["en", "ta"]))
def test_passes_are_bounded_and_spans_do_not_overlap(classifier, reply, context, language):
    asked = Conversation(response=reply, context=context, explain=True, language=language)
    [task] = classifier.score([asked])
    assert len(task.passes) <= classifier.most_passes(asked) <= 20
    if explanation := task.result().explanation:
        edges = [
            edge for span in sorted((s.start, s.end) for s in explanation.spans) for edge in span
        ]
        assert edges == sorted(edges) and all(0 <= edge <= len(reply) for edge in edges)


def test_the_server_explains_alike_and_counts_the_passes(client, server, classifier):
    before = metric(server.url, "deadpan_batch_size_sum")
    answer = client.post("/classify", json=CANCELLED | {"explain": True}).json()
    assert metric(server.url, "deadpan_batch_size_sum") - before == 1 + 6 + 1
    assert metric(server.url, "deadpan_queue_depth") == 0
    expected = classifier.classify(**CANCELLED, explain=True).explanation.spans
    assert [s["start"] for s in answer["explanation"]["spans"]] == [s.start for s in expected]

    items = [{"response": "word " * 20, "explain": True}] * 1000
    refused = client.post("/classify/batch", json={"items": items})
    assert refused.status_code == 413 and "model passes" in refused.text


def test_only_a_flagged_english_reply_has_a_kind(classifier):
    wry = classifier.classify("The fire station burned down during safety week", threshold=0)
    barb = classifier.classify("Wow, thanks for ignoring me all day, you're the best", threshold=0)
    assert (wry.kind, barb.kind) == ("irony", "sarcasm")
    assert min(wry.kind_probability, barb.kind_probability) >= 0.5
    assert classifier.classify("Oh great.", threshold=1).kind is None
    assert classifier.classify("vera level", threshold=0, language="ta").kind is None
