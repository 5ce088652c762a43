"""What goes in and what comes out, the same through every door."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_TURNS = 1000
MAX_BATCH_ITEMS = 1000
_MAX_FIELDS = 50

SkipReason = Literal["empty", "deleted", "no_words"]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]

EXAMPLE: dict[str, Any] = {
    "response": "Wow, thanks. Best news all week.",
    "context": ["Your flight has been cancelled."],
}


class _Request(BaseModel):
    # A dropped "contxt" would silently change the score, so unknown fields are errors.
    model_config = ConfigDict(extra="forbid", strict=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, data: Any) -> Any:
        # Building one error for each of 400,000 unknown fields would stall the server.
        if isinstance(data, dict) and len(data) > _MAX_FIELDS:
            raise ValueError(f"Too many fields; the known ones are {', '.join(cls.model_fields)}")
        return data


class Conversation(_Request):
    """A reply and the turns before it."""

    model_config = ConfigDict(json_schema_extra={"examples": [EXAMPLE]})

    response: str = Field(description="The reply to judge.")
    context: list[str] = Field(
        default_factory=list,
        max_length=MAX_TURNS,
        fail_fast=True,
        description="The turns before the reply, oldest first.",
    )
    id: Annotated[str, Field(max_length=256)] | int | None = Field(
        default=None, description="Echoed in the result."
    )
    threshold: Probability | None = Field(
        default=None, description="Replaces the model's threshold."
    )

    @field_validator("context", mode="before")
    @classmethod
    def _as_list(cls, context: Any) -> Any:
        # Clients in other languages send null for an empty list.
        return list(context or ()) if context is None or isinstance(context, tuple) else context


class Batch(_Request):
    """Many conversations in one request."""

    items: list[Conversation] = Field(max_length=MAX_BATCH_ITEMS, fail_fast=True)


class Result(BaseModel):
    """The verdict on one reply."""

    id: str | int | None = Field(default=None, exclude_if=lambda value: value is None)
    probability: Probability | None = Field(
        description="That the reply is sarcastic, at even prior odds. Null when skipped."
    )
    sarcastic: bool | None = Field(description="probability >= threshold. Null when skipped.")
    threshold: Probability
    turns_used: int = Field(description="How many prior turns the model read.")
    truncated: bool = Field(description="Whether any text or older turn was left out.")
    model: str = Field(description="The version of the model that answered.")
    skipped: SkipReason | None = Field(
        default=None,
        exclude_if=lambda value: value is None,
        description="Why the reply could not be judged.",
    )


class BatchResult(BaseModel):
    """One result for each item, in order."""

    results: list[Result]
