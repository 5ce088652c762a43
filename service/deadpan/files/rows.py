"""Turn a file's records into conversations. Every command that reads a file reads it here."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from deadpan import threads
from deadpan.errors import InputError, describe
from deadpan.files import cells
from deadpan.files.platforms import bare
from deadpan.files.records import BadRow, Columns, Fields, Record, key
from deadpan.files.source import Source
from deadpan.schema import Conversation, Post

_ROWS_TO_JUDGE_BY = 1000  # whether a file is flat or holds threads
_USUAL = Columns()


@dataclass(frozen=True, slots=True)
class Row:
    conversation: Conversation
    label: bool | None
    fields: Fields  # everything in the row, under lower-case names
    original: Fields  # the same, under the user's own names
    place: str  # the file and line, for messages


def read_rows(path: Path, *, labelled: bool = True, columns: Columns = _USUAL) -> list[Row]:
    """Every row of a file. The first bad one stops the reading, with its line and cause."""
    rows = []
    for row in Rows(Source(path, columns), labelled=labelled):
        if isinstance(row, BadRow):
            raise InputError(f"{row.place}: {row.cause}")
        rows.append(row)
    if not rows:
        raise InputError(f"{path} has no rows")
    return rows


class Rows:
    """A file's rows in order. A flat file streams; threads are held, as parents can come last."""

    def __init__(self, source: Source, *, labelled: bool = False) -> None:
        self._source, self._columns, self._labelled = source, source.columns, labelled
        self._parent = key(self._columns.parent or "parent_id")
        self._turns = [key(name) for name in self._columns.context] or ["context"]
        self._named = set(self._columns.named())
        self._records = source.records()
        self._opening = list(islice(self._records, _ROWS_TO_JUDGE_BY))
        seen = [_keyed(record) for record in self._opening if isinstance(record, Record)]
        self.threaded = any(map(self._has_parent, seen))
        if seen and (absent := self._named.difference(*seen)):
            raise InputError(f"{source.name}: no column is named {min(absent)!r}")
        if seen and not any(map(self._columns.reply, seen)):
            raise InputError(f"{source.name}: {self._columns.no_reply()}")

    def __iter__(self) -> Iterator[Row | BadRow]:
        records = chain(self._opening, self._records)
        return self._linked(records) if self.threaded else map(self._flat, records)

    def _has_parent(self, fields: Fields) -> bool:
        return self._parent in fields and not any(name in fields for name in self._turns)

    def _flat(self, record: Record | BadRow) -> Row | BadRow:
        if isinstance(record, BadRow):
            return self._bad(record, record.cause)
        fields = _keyed(record)
        try:
            if self._has_parent(fields):
                raise ValueError(f"it has {self._parent}, so the file's first row needs one too")
            reply = self._reply(fields)
            self._check_no_turn_is_ignored(fields)
            table = record.from_table
            turns = [cells.texts(fields.get(n), n, from_table=table) for n in self._turns]
            given = {"response": "" if reply is None else reply, "context": list(chain(*turns))}
            conversation = Conversation.model_validate(given | _options(fields, table))
            return self._row(record, fields, conversation)
        except ValueError as error:
            return self._bad(record, error)

    def _linked(self, stream: Iterable[Record | BadRow]) -> Iterator[Row | BadRow]:
        entries = [(record, self._post(record)) for record in stream]
        posts = [(r, p) for r, p in entries if isinstance(r, Record) and isinstance(p, Post)]
        posts.sort(key=lambda entry: entry[0].context_only)  # a post's own row claims its id
        outcomes = threads.link([post for _, post in posts])
        linked = {id(record): found for (record, _), found in zip(posts, outcomes, strict=True)}
        for record, post in entries:
            if isinstance(record, Record) and record.context_only:
                continue
            if isinstance(post, BadRow):
                yield post
            elif isinstance(found := linked[id(record)], InputError):
                yield self._bad(record, found)
            elif isinstance(record, Record):
                try:
                    yield self._row(record, _keyed(record), found)
                except ValueError as error:
                    yield self._bad(record, error)

    def _post(self, record: Record | BadRow) -> Post | BadRow:
        if isinstance(record, BadRow):
            return self._bad(record, record.cause)
        fields, name = _keyed(record), key(self._columns.id or "id")
        try:
            if (own := _identifier(fields.get(name))) is None:
                raise ValueError(f"no {name}, which a post in a thread needs; see --id-column")
            given = {"id": own, "parent_id": _identifier(fields.get(self._parent))}
            options = _options(fields, record.from_table)
            return Post.model_validate(given | {"text": self._reply(fields)} | options)
        except ValueError as error:
            return self._bad(record, error)

    def _reply(self, fields: Fields) -> Any:
        if name := self._columns.reply(fields):
            return fields[name]
        raise ValueError(self._columns.no_reply())

    def _check_no_turn_is_ignored(self, fields: Fields) -> None:
        if self._columns.context or "context" in fields:
            return
        if near := _resembles_context(tuple(name for name in fields if name not in self._named)):
            raise ValueError(f"{near!r} would be ignored; if it holds turns, see --context-column")

    def _row(self, record: Record, fields: Fields, conversation: Conversation) -> Row:
        name = key(self._columns.label or "label")
        label = cells.label(fields.get(name)) if self._labelled else None
        place = f"{self._source.name}, {record.place}"
        return Row(conversation, label, fields, record.fields, place)

    def _bad(self, record: Record | BadRow, cause: object) -> BadRow:
        cause = describe(cause) if isinstance(cause, ValidationError) else cause
        return BadRow(f"{self._source.name}, {record.place}", str(cause))


def _keyed(record: Record) -> Fields:
    return {key(name): value for name, value in record.fields.items()}


def _identifier(value: Any) -> Any:
    # A column of whole numbers with blanks in it, such as parent_id, is often saved as floats.
    text = "" if value is None or value != value else str(value).strip()
    whole, _, fraction = text.partition(".")
    return (whole if whole.isdecimal() and fraction == "0" else bare(text)) or None


def _options(fields: Fields, from_table: bool) -> Fields:
    """The request's optional fields, where the row has them."""
    history = fields.get("author_history")
    if history is None and cells.is_list(fields.get("history")):
        history = fields["history"]
    return {
        "author_history": cells.texts(history, "author_history", from_table=from_table),
        "language": fields.get("language") or None,
        "threshold": cells.number(fields.get("threshold"), "threshold")
        if fields.get("threshold") != ""
        else None,
        "explain": "explain" in fields and cells.is_yes(fields["explain"]),
    }


@lru_cache(maxsize=64)
def _resembles_context(names: tuple[str, ...]) -> str | None:
    others = [name for name in names if name != "content"]
    return next(iter(difflib.get_close_matches("context", others, cutoff=0.8)), None)
