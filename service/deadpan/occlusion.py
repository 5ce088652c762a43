"""Explain a score by leaving out one thing at a time: some words, or a prior turn."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

from deadpan.encoder import Encoding
from deadpan.model import TextEncoder
from deadpan.schema import Conversation, Explanation, Span, TurnEffect

MOST_SPANS = 16  # passes for the reply; a longer one is left out a few words at a time
_SPANS_SHOWN = 5
_END_WORDS = 48  # no model reads further into a reply from either end
_END_CHARS = 5000
_WORD = re.compile(r"\S+")


@dataclass(frozen=True, slots=True)
class Occlusion:
    encoding: Encoding
    span: tuple[int, int] | None = None
    turn: int | None = None


def most_passes(conversation: Conversation, turns: int) -> int:
    """How many model passes a conversation can take, without tokenising it."""
    if not conversation.explain:
        return 1
    words = len(conversation.response.split(maxsplit=MOST_SPANS)[:MOST_SPANS])
    return 1 + words + min(turns, len(conversation.context))


def occlusions(
    conversation: Conversation, whole: Encoding, encoder: TextEncoder
) -> Iterator[Occlusion]:
    # Only the turns that were read, or an older one would take the place of what is left out.
    reply, read = conversation.response, {i: conversation.context[i] for i in whole.turns}
    for start, end in _spans(reply):
        without = encoder.encode(reply[:start] + reply[end:], list(read.values()))
        if without.skipped:  # those were its only words
            without = encoder.encode("...", list(read.values()))
        if without.ids != whole.ids:
            yield Occlusion(without, span=(start, end))
    for place in read:
        others = [turn for index, turn in read.items() if index != place]
        yield Occlusion(encoder.encode(reply, others), turn=place)


def explanation(effects: list[tuple[Occlusion, float]]) -> Explanation:
    spans = [Span(start=o.span[0], end=o.span[1], effect=e) for o, e in effects if o.span]
    turns = [TurnEffect(index=o.turn, effect=e) for o, e in effects if o.turn is not None]
    spans.sort(key=lambda span: -abs(span.effect))
    return Explanation(spans=spans[:_SPANS_SHOWN], turns=turns)


def _spans(reply: str) -> list[tuple[int, int]]:
    head = [word.span() for word in islice(_WORD.finditer(reply), _END_WORDS)]
    rest = max(head[-1][1], len(reply) - _END_CHARS)
    tail = [word.span() for word in _WORD.finditer(reply, rest)]
    if len(tail) <= _END_WORDS and rest == head[-1][1]:
        return _grouped(head + tail, MOST_SPANS)
    return _grouped(head, MOST_SPANS // 2) + _grouped(tail[-_END_WORDS:], MOST_SPANS // 2)


def _grouped(words: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    cuts = sorted({len(words) * step // most for step in range(most + 1)})
    return [(words[first][0], words[last - 1][1]) for first, last in pairwise(cuts)]
