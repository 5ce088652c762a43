"""`POST /predict`, in the format of Hugging Face's text-embeddings-inference."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag

from deadpan.schema import MAX_BATCH_ITEMS, Conversation, Request, Result


def _at_most_two(texts: list[str]) -> list[str]:
    # Not a max_length, which would be answered as too much work: this is a mistaken batch.
    if len(texts) > 2:
        raise ValueError("a list of strings is one [context, reply]; a batch is a list of lists")
    return texts


_Texts = Annotated[
    list[str],
    Field(min_length=1, fail_fast=True, json_schema_extra={"maxItems": 2}),
    AfterValidator(_at_most_two),
]


def _shape(inputs: Any) -> str:
    if not isinstance(inputs, list):
        return "text"
    return "batch" if inputs and isinstance(inputs[0], list) else "pair"


class PredictRequest(Request):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": "Oh, great."}]})

    inputs: Annotated[
        Annotated[str, Tag("text")]
        | Annotated[_Texts, Tag("pair")]
        | Annotated[list[_Texts], Field(max_length=MAX_BATCH_ITEMS, fail_fast=True), Tag("batch")],
        Discriminator(_shape),
    ] = Field(description="A reply, [context, reply], or a list of [reply] and [context, reply].")
    raw_scores: bool = Field(default=False, description="Give logits in place of probabilities.")
    truncate: bool | None = Field(default=None, description="Ignored: long text is always cut.")
    truncation_direction: Literal["Left", "Right", "left", "right"] | None = Field(
        default=None, description="Ignored: a long reply keeps both of its ends."
    )

    def is_batch(self) -> bool:
        return _shape(self.inputs) == "batch"

    def conversations(self) -> list[Conversation]:
        rows: list[Any] = list(self.inputs) if self.is_batch() else [self.inputs]
        pairs = ([row] if isinstance(row, str) else row for row in rows)
        return [Conversation(response=pair[-1], context=pair[:-1]) for pair in pairs]


class Prediction(BaseModel):
    label: Literal["sarcastic", "not_sarcastic", "skipped"]
    score: float


Answer = list[Prediction] | list[list[Prediction]]


def answer(request: PredictRequest, results: list[Result]) -> Answer:
    rows = [_predictions(result.probability, request.raw_scores) for result in results]
    return rows if request.is_batch() else rows[0]


def _predictions(probability: float | None, raw: bool) -> list[Prediction]:
    """Highest score first. The format has no null, so a skipped reply gets a label of its own."""
    if probability is None:
        return [Prediction(label="skipped", score=1)]
    yes, no = probability, 1 - probability
    if raw:  # logits whose softmax gives the probabilities again
        yes, no = (math.log(max(share, 1e-15)) for share in (yes, no))
    both = [Prediction(label="sarcastic", score=yes), Prediction(label="not_sarcastic", score=no)]
    return sorted(both, key=lambda prediction: -prediction.score)
