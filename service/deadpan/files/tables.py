"""Read CSV and TSV as spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice

from deadpan.errors import InputError
from deadpan.files.records import NOT_UTF8, UNDECODED, BadRow, Columns, Record, key

_HEADER_LINES = 20
_LONGEST_CELL = 2**24


def table_records(lines: Iterator[str], columns: Columns) -> Iterator[Record | BadRow]:
    csv.field_size_limit(_LONGEST_CELL)
    unread = deque(islice(lines, _HEADER_LINES))
    number, delimiter, names = _take_header(unread, columns)
    taken: list[str] = []

    def take() -> str:
        taken.append(unread.popleft() if unread else next(lines))
        return taken[-1]

    while True:
        place = f"line {number + 1}"
        try:
            # A reader for each row, since one that has met the end of the file cannot go on.
            cells = next(csv.reader(iter(take, None), delimiter=delimiter, strict=True), None)
        except csv.Error as error:
            # An open quote swallows the rows after it, so give those back.
            unread.extendleft(reversed(taken[1:]))
            del taken[1:]
            yield BadRow(place, f"a quote is not closed or not doubled ({error})")
        else:
            if cells is None:
                return
            if any(map(UNDECODED.search, taken)):
                yield BadRow(place, NOT_UTF8)
            elif any(cell.strip() for cell in cells[len(names) :]):
                yield BadRow(
                    place, f"more cells than the header; quote text that holds {delimiter!r}"
                )
            elif any(cell.strip() for cell in cells):
                yield Record(place, _named(names, cells), from_table=True)
        number += len(taken)
        taken.clear()


def _named(names: list[str], cells: list[str]) -> dict[str, str]:
    pairs = enumerate(zip(names, cells + [""] * len(names), strict=False), 1)
    return {name or f"column_{n}": cell for n, (name, cell) in pairs if name or cell}


def _take_header(lines: deque[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The header is the first line that names the reply's column. It gives the delimiter too."""
    for number in range(1, len(lines) + 1):
        line = lines.popleft()
        if UNDECODED.search(line):
            raise InputError(f"line {number}: {NOT_UTF8}")
        splits = {d: next(csv.reader([line], delimiter=d), []) for d in ",;\t|"}
        delimiter = max(splits, key=lambda d: len(splits[d]))
        keys = [key(cell) for cell in splits[delimiter]]
        if columns.reply(keys):
            if twice := next((name for name in keys if name and keys.count(name) > 1), None):
                raise InputError(f"line {number}: two columns are named {twice!r}")
            return number, delimiter, [cell.strip() for cell in splits[delimiter]]
    raise InputError(f"no header row: {columns.no_reply()}")
