"""Turn a conversation into token ids, for training and serving alike."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from tokenizers import Tokenizer

from deadpan import text
from deadpan.schema import SkipReason

BOS, PAD, SEP = 0, 1, 2

# English averages four characters a token, so text past ten a token would be cut anyway.
_CHARS_PER_TOKEN = 10
_SHORTEST_USEFUL_TURN = 4


class Layout(BaseModel):
    """How much of a conversation a model reads."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    turns: int = Field(default=3, ge=0)
    budget: int = Field(default=128, le=512)
    response_tokens: int = Field(default=96, ge=2)
    turn_tokens: int = Field(default=64, ge=_SHORTEST_USEFUL_TURN)
    # Whether a reply's `>` lines stay in it, or are read as the newest turn.
    quotes: Literal["inline", "context"] = "inline"

    @model_validator(mode="after")
    def _response_fits(self) -> Self:
        if self.response_tokens + 2 > self.budget:
            raise ValueError("budget must exceed response_tokens by at least 2")
        return self


@dataclass(frozen=True, slots=True)
class Encoding:
    ids: list[int]
    turns: tuple[int, ...] = ()  # the places in the context of the turns that were read
    truncated: bool = False
    skipped: SkipReason | None = None

    @property
    def turns_used(self) -> int:
        return len(self.turns)


class Encoder:
    """Builds `<s> response </s>`, then `</s> turn </s>` for each prior turn, newest first."""

    def __init__(self, tokenizer_json: str, layout: Layout) -> None:
        self.layout = layout
        # Threads share the tokenizer, so it is configured here and never changed again.
        self._tokenizer = Tokenizer.from_str(tokenizer_json)
        self._tokenizer.encode_special_tokens = True  # a typed "</s>" is text
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def remembering(self) -> Self:
        """A copy for one request, which cleans and tokenises each distinct post once."""
        other = copy(self)
        vars(other).update(_clean=cache(self._clean), _tokenise=cache(self._tokenise))
        return other

    def encode(self, response: str, context: Sequence[str] = ()) -> Encoding:
        reply, quote = self._separate(response)
        if reason := reason_to_skip(response, reply):
            return Encoding([BOS, SEP], skipped=reason)

        # A reply keeps both of its ends: the sting is often in the last words.
        head = self.layout.response_tokens // 2
        tokens, truncated = self._ends(reply, head, self.layout.response_tokens - head)
        ids, used = [BOS, *tokens, SEP], tuple[int, ...]()
        if quote:
            # Half of what is left, so that a long quote does not push out the parent.
            room = min(self.layout.turn_tokens, max(0, self.layout.budget - len(ids) - 2) // 2)
            tokens, cut = self._ends(quote, room, 0)
            ids += [SEP, *tokens, SEP] if tokens else []
            truncated = truncated or cut
        for place in reversed(range(len(context))):
            turn = self._clean(context[place])
            if not turn or text.is_deleted(turn):
                continue
            room = min(self.layout.turn_tokens, self.layout.budget - len(ids) - 2)
            if len(used) == self.layout.turns or room < _SHORTEST_USEFUL_TURN:
                return Encoding(ids, used, truncated=True)
            tokens, cut = self._ends(turn, room, 0)
            ids += [SEP, *tokens, SEP]
            used, truncated = (place, *used), truncated or cut
        return Encoding(ids, used, truncated)

    def _separate(self, response: str) -> tuple[str, str]:
        """The normalised reply and what it quotes. A reply that is all quote is still a reply."""
        if self.layout.quotes == "context":
            own, quote = text.split_quotes(response)
            if quote and text.has_words(reply := self._clean(own)):
                return reply, self._clean(quote)
        return self._clean(response), ""

    def _ends(self, post: str, head: int, tail: int) -> tuple[list[int], bool]:
        """The first `head` and last `tail` tokens, and whether any were left out."""
        ids, clipped = self._tokenise(post)
        if len(ids) <= head + tail:
            return ids, clipped
        return ids[:head] + ids[len(ids) - tail :], True

    def _clean(self, post: str) -> str:
        return text.normalise(post)

    def _tokenise(self, post: str) -> tuple[list[int], bool]:
        """As much of a post as it can need, as a reply or as a turn, and whether it was clipped."""
        end = self.layout.response_tokens // 2 + 1
        head = max(end, self.layout.turn_tokens)
        kept = text.clip(post, head * _CHARS_PER_TOKEN, end * _CHARS_PER_TOKEN)
        return self._tokenizer.encode(kept, add_special_tokens=False).ids, kept != post


def reason_to_skip(response: str, normalised: str) -> SkipReason | None:
    if text.is_deleted(normalised):
        return "deleted"
    if text.has_words(normalised):
        return None
    return "no_words" if response.strip() else "empty"
