"""Check what Python callers pass, for the classifier and the clients alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from pydantic import BaseModel, ValidationError

from deadpan.errors import InputError, describe
from deadpan.schema import Conversation, Post, Thread

Item = Conversation | Mapping[str, Any] | str
Posts = Iterable[Post | Mapping[str, Any]]
_Request = TypeVar("_Request", bound=BaseModel)


class ThreadFields(TypedDict, total=False):
    threshold: float | None
    language: str | None
    explain: bool


class Fields(ThreadFields, total=False):
    id: str | int | None
    author_history: Sequence[str]


def conversation(response: str, context: Sequence[str], fields: Fields) -> Conversation:
    return _checked(Conversation, {"response": response, "context": context, **fields})


def conversations(items: Iterable[Item]) -> list[Conversation]:
    return [
        _checked(Conversation, {"response": item} if isinstance(item, str) else item, f"item {i}: ")
        for i, item in enumerate(_listed(items))
    ]


def thread(posts: Posts, fields: ThreadFields) -> Thread:
    checked = [_checked(Post, post, f"posts.{i}: ") for i, post in enumerate(_listed(posts))]
    # Set afterwards, since the limit on their number belongs to HTTP.
    return _checked(Thread, {"posts": [], **fields}).model_copy(update={"posts": checked})


def _listed(items: Iterable[Any]) -> Iterable[Any]:
    if isinstance(items, str | Mapping):
        raise InputError("This takes a list; use classify for one conversation")
    return items


def _checked(kind: type[_Request], fields: Any, where: str = "") -> _Request:
    try:
        return kind.model_validate(dict(fields) if isinstance(fields, Mapping) else fields)
    except ValidationError as error:
        raise InputError(where + describe(error)) from None
