"""What goes in and what comes out, the same through every door."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

MAX_TURNS = 1000
MAX_HISTORY_POSTS = 1000
MAX_BATCH_ITEMS = 1000
MAX_THREAD_POSTS = 10_000
_MAX_FIELDS = 50

ENGLISH = "en"
UNDETERMINED = "und"

SkipReason = Literal["empty", "deleted", "no_words", "unsupported_language"]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Id = Annotated[str, Field(max_length=256)] | int


def _as_list(texts: Any) -> Any:
    # Clients in other languages send null for an empty list.
    return list(texts or ()) if texts is None or isinstance(texts, tuple) else texts


def language_code(tag: str) -> str:
    found = re.fullmatch(r"([A-Za-z]{2,3})(?:[-_][A-Za-z0-9]{1,8}){0,4}", tag)
    if not found:
        raise ValueError("Must be a language code such as en, ta or ml")
    return found[1].lower()


def _absent(value: Any) -> bool:
    return value is None


Language = Annotated[str, AfterValidator(language_code)]
_NullIsEmpty = BeforeValidator(_as_list)

EXAMPLE: dict[str, Any] = {
    "response": "Wow, thanks. Best news all week.",
    "context": ["Your flight has been cancelled."],
}


class Request(BaseModel):
    # A dropped "contxt" would silently change the score, so unknown fields are errors.
    model_config = ConfigDict(extra="forbid", strict=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, data: Any) -> Any:
        # Building one error for each of 400,000 unknown fields would stall the server.
        if isinstance(data, dict) and len(data) > _MAX_FIELDS:
            raise ValueError(f"Too many fields; the known ones are {', '.join(cls.model_fields)}")
        return data


class Options(Request):
    """How to judge a reply."""

    threshold: Probability | None = Field(
        default=None, description="Replaces the model's threshold."
    )
    language: Language | None = Field(
        default=None, description="The reply's language, such as en or ta. Detected if left out."
    )
    explain: bool = Field(default=False, description="Say which words and turns moved the score.")


class _Authored(Options):
    author_history: Annotated[
        list[str], Field(max_length=MAX_HISTORY_POSTS, fail_fast=True), _NullIsEmpty
    ] = Field(default_factory=list, description="The author's earlier posts, oldest first.")


class Conversation(_Authored):
    """A reply and the turns before it."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE]})

    response: str = Field(description="The reply to judge.")
    context: Annotated[list[str], Field(max_length=MAX_TURNS, fail_fast=True), _NullIsEmpty] = (
        Field(default_factory=list, description="The turns before the reply, oldest first.")
    )
    id: Id | None = Field(default=None, description="Echoed in the result.")


class Post(_Authored):
    """One post of a thread."""

    id: Id
    parent_id: Id | None = Field(default=None, description="The post that this one answers.")
    text: str | None = Field(description="Null for a deleted post.")


class Thread(Options):
    """Posts in any order. The options here apply to each post that does not set its own."""

    posts: list[Post] = Field(max_length=MAX_THREAD_POSTS, fail_fast=True)


class Batch(Request):
    """Many conversations in one request."""

    items: list[Conversation] = Field(max_length=MAX_BATCH_ITEMS, fail_fast=True)


class Span(BaseModel):
    """Words of the reply: `response[start:end]`, counted in Unicode code points."""

    start: int
    end: int
    effect: float = Field(description="The probability, less the probability without these words.")


class TurnEffect(BaseModel):
    index: int = Field(description="The turn's place in `context`.")
    effect: float = Field(description="The probability, less the probability without this turn.")


class Explanation(BaseModel):
    spans: list[Span] = Field(description="The words that moved the score most, strongest first.")
    turns: list[TurnEffect] = Field(description="Each turn that the model read, oldest first.")


class Result(BaseModel):
    """The verdict on one reply."""

    id: str | int | None = Field(default=None, exclude_if=_absent)
    probability: Probability | None = Field(
        description="That the reply is sarcastic, at even prior odds. Null when skipped."
    )
    sarcastic: bool | None = Field(description="probability >= threshold. Null when skipped.")
    threshold: Probability
    turns_used: int = Field(description="How many prior turns the model read.")
    truncated: bool = Field(description="Whether any text or older turn was left out.")
    model: str = Field(description="The version of the model that answered.")
    language: str = Field(description="The language that the reply was taken to be in.")
    skipped: SkipReason | None = Field(
        default=None, exclude_if=_absent, description="Why the reply could not be judged."
    )
    kind: Literal["sarcasm", "irony"] | None = Field(
        default=None, exclude_if=_absent, description="For a flagged reply: a barb, or wry."
    )
    kind_probability: Probability | None = Field(
        default=None, exclude_if=_absent, description="That `kind` is the right one of the two."
    )
    explanation: Explanation | None = Field(default=None, exclude_if=_absent)


class BatchResult(BaseModel):
    """One result for each item, in order."""

    results: list[Result]
