"""Read conversations from JSON Lines, CSV and TSV files, compressed or not."""

import bz2
import csv
import difflib
import gzip
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from deadpan.errors import InputError, describe
from deadpan.schema import Conversation

Fields = dict[str, Any]

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_REPLY_NAMES = ("response", "text")
_HEADER_LINES = 20
_LONGEST_CELL = 2**24
_YES = ("1", "true", "yes", "sarcasm", "sarcastic")
_NO = ("0", "false", "no", "not_sarcasm", "not_sarcastic")


@dataclass(frozen=True, slots=True)
class Row:
    conversation: Conversation
    label: bool | None
    fields: Fields  # everything in the row, under lower-case names
    place: str  # the file and line, for messages


def read_rows(path: Path, *, labelled: bool = True) -> list[Row]:
    """Every row of a file. The first bad one stops the reading, with its line and cause."""
    rows = []
    for line, fields in _read_records(path):
        place = f"{path}, line {line}"
        try:
            label = _label(fields) if labelled else None
            rows.append(Row(_conversation(fields), label, fields, place))
        except ValueError as error:
            cause = describe(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{place}: {cause}") from None
    if not rows:
        raise InputError(f"{path} has no rows")
    return rows


def is_yes(value: Any) -> bool:
    return _word(value) in _YES


def _word(value: Any) -> str:
    try:
        return f"{float(str(value)):g}"  # spreadsheets write 1 as 1.00 or 1E+00
    except ValueError:
        return "_".join(str(value).lower().split())


def _label(fields: Fields) -> bool:
    value = fields.get("label")
    if value is None or value == "":
        raise ValueError("no label")
    if _word(value) not in _YES + _NO:
        raise ValueError(f"unknown label {value!r:.40}; use 1 or 0, or SARCASM or NOT_SARCASM")
    return is_yes(value)


def _conversation(fields: Fields) -> Conversation:
    reply = next((name for name in _REPLY_NAMES if name in fields), None)
    if reply is None:
        raise ValueError("no response or text field")
    if "context" not in fields and (near := _resembles_context(tuple(fields))):
        raise ValueError(f"the field {near!r} would be ignored; prior turns go in 'context'")
    context = fields.get("context")
    turns = [context] if isinstance(context, str) else context
    return Conversation.model_validate({"response": fields[reply], "context": turns})


@lru_cache(maxsize=64)
def _resembles_context(names: tuple[str, ...]) -> str | None:
    others = [name for name in names if name != "content"]
    return next(iter(difflib.get_close_matches("context", others, cutoff=0.8)), None)


def _read_records(path: Path) -> Iterator[tuple[int, Fields]]:
    opener = _OPENERS.get(path.suffix.lower(), open)
    kind = (path if opener is open else path.with_suffix("")).suffix.lower()
    read = _table_records if kind in (".csv", ".tsv") else _json_records
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield from read(file, path)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}") from None


def _json_records(file: TextIO, path: Path) -> Iterator[tuple[int, Fields]]:
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large or too deep")
            raise InputError(
                f"{path}, line {number}: not JSON ({cause}); each line must be one whole object"
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: each line must be one JSON object")
        yield number, {name.strip().lower(): value for name, value in record.items()}


def _table_records(file: TextIO, path: Path) -> Iterator[tuple[int, Fields]]:
    csv.field_size_limit(_LONGEST_CELL)
    opening = list(islice(file, _HEADER_LINES))
    above, delimiter, names = _find_header(opening, path)
    reader = csv.reader(chain(opening[above:], file), delimiter=delimiter, strict=True)
    line = above + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise csv.Error(
                    f"more cells than the header has; quote text that holds {delimiter!r}"
                )
            if any(cell.strip() for cell in cells):
                fields: Fields = dict(zip(names, cells, strict=False))
                if "context" in fields:
                    fields["context"] = _turns_in_cell(fields["context"])
                yield line, fields
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _find_header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """The header is the first line that names the reply's column. It gives the delimiter too."""
    for number, line in enumerate(lines, 1):
        splits = {d: next(csv.reader([line], delimiter=d), []) for d in ",;\t|"}
        delimiter = max(splits, key=lambda d: len(splits[d]))
        names = [cell.strip().lower() for cell in splits[delimiter]]
        if any(name in names for name in _REPLY_NAMES):
            if twice := next((name for name in names if name and names.count(name) > 1), None):
                raise InputError(f"{path}, line {number}: two columns are named {twice!r}")
            return number, delimiter, names
    raise InputError(f"{path} has no header row with a column named response or text")


def _turns_in_cell(cell: str) -> Any:
    """A cell holds one turn, or a JSON list of them."""
    opening = "".join(cell[:20].split())
    if opening != "[]" and not opening.startswith(('["', "['")):
        return cell
    try:
        return json.loads(cell)
    except ValueError:
        raise csv.Error('context must be plain text or a JSON list such as ["a", "b"]') from None
