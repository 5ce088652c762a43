"""Write rows as JSON Lines or CSV, so that a file is whole or absent."""

import csv
import json
import re
import secrets
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TextIO

from xopen import xopen

from deadpan.errors import InputError
from deadpan.files.records import Fields
from deadpan.files.source import STANDARD, without_compression

Format = Literal["jsonl", "csv"]

# Half an emoji cannot be UTF-8. Its backslash form is also its JSON form.
_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NUMBER = re.compile(r"-?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?")


def format_of(path: Path, asked: Format | None) -> Format:
    suffix = without_compression(path).suffix.lower()
    if asked is None and suffix in (".tsv", ".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"Results are written as .jsonl or .csv, not {suffix}")
    return asked or ("csv" if suffix == ".csv" else "jsonl")


def write(rows: Iterable[tuple[Fields, Fields]], path: Path, form: Format) -> None:
    """Each row is the user's columns and then the result's."""
    with _whole(path) as file:
        if form == "csv":
            return _write_table(rows, file)
        for own, result in rows:
            line = own | {_free(name, own): value for name, value in result.items()}
            file.write(_as_json(line) + "\n")


def _write_table(rows: Iterable[tuple[Fields, Fields]], file: TextIO) -> None:
    # Any row may bring a new column, and the header comes first, so the rows wait on disk.
    theirs: Fields = {}
    ours: Fields = {}
    with tempfile.TemporaryFile("w+", **_TEXT) as waiting:
        for own, result in rows:
            theirs |= dict.fromkeys(own)
            ours |= dict.fromkeys(result)
            waiting.write(_as_json([own, result]) + "\n")
        waiting.seek(0)
        # Quoted, or a spreadsheet that splits at semicolons would start a cell inside a post.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(map(_cell, [*theirs, *(_free(name, theirs) for name in ours)]))
        for own, result in map(json.loads, waiting):
            table.writerow(map(_cell, [*map(own.get, theirs), *map(result.get, ours)]))


def _free(name: str, taken: Fields) -> str:
    while name in taken:
        name = f"deadpan_{name}"
    return name


def _cell(value: Any) -> Any:
    if isinstance(value, bool | dict | list):
        return _as_json(value)
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


@contextmanager
def _whole(path: Path) -> Iterator[TextIO]:
    if path == STANDARD:
        sys.stdout.reconfigure(**_TEXT)  # type: ignore[union-attr]
        yield sys.stdout
        sys.stdout.flush()
    elif path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("w", **_TEXT) as file:
            yield file
    else:
        path = path.resolve()
        if not path.parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist")
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        packing: Any = None if without_compression(path) == path else path.suffix[1:].lower()
        try:
            partial.touch(path.stat().st_mode if path.exists() else 0o666)
            with xopen(partial, "wt", format=packing, threads=0, **_TEXT) as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
