"""Read JSON Lines and whole JSON documents."""

import json
from collections.abc import Iterator
from typing import Any

from deadpan.errors import InputError
from deadpan.files import platforms
from deadpan.files.records import NOT_UTF8, UNDECODED, BadRow, Record


def line_records(lines: Iterator[str]) -> Iterator[Record | BadRow]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = _parse(line)
            except ValueError as error:
                yield BadRow(f"line {number}", _cause(error))
            else:
                yield from _records(value, f"line {number}")


def document_records(lines: Iterator[str]) -> Iterator[Record | BadRow]:
    try:
        value = _parse("".join(lines))
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: {_cause(error)}") from None
    except ValueError as error:
        raise InputError(_cause(error)) from None
    return _records(value, "")


def is_whole(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _parse(source: str) -> Any:
    if UNDECODED.search(source):
        raise ValueError(NOT_UTF8)
    try:
        return json.loads(source)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _cause(error: ValueError) -> str:
    return f"not JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else str(error)


def _records(value: Any, place: str) -> Iterator[Record | BadRow]:
    """The rows of one JSON value: itself, a list's items, a request's, or a platform's posts."""
    if isinstance(value, dict) and not {"response", "text"} & value.keys():
        value = next(
            (value[k] for k in ("posts", "items") if isinstance(value.get(k), list)), value
        )
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _object_records(item, f"{place}, item {number}".removeprefix(", "))
    else:
        yield from _object_records(value, place or "line 1")


def _object_records(value: Any, place: str) -> Iterator[Record | BadRow]:
    if not isinstance(value, dict):
        yield BadRow(place, "each row must be a JSON object")
        return
    try:
        found = platforms.posts_in(value)
    except (KeyError, TypeError, AttributeError) as error:
        yield BadRow(place, f"it looks like a platform's JSON, but is not whole ({error!r:.60})")
        return
    posts, parents = found or ([value], [])
    for number, post in enumerate(posts, 1):
        yield Record(f"{place}, post {number}" if len(posts) > 1 else place, post)
    yield from (Record(place, post, context_only=True) for post in parents)
