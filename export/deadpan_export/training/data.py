"""Read, check and split a recipe's rows. It needs no torch, so bad data fails at once."""

import random
from collections import defaultdict
from dataclasses import dataclass

from deadpan.errors import InputError
from deadpan.files.cells import is_yes
from deadpan.files.rows import Row, read_rows
from deadpan.text import normalise
from deadpan_export.calibrate import check_both_classes
from deadpan_export.training.recipe import Recipe, Source

UNKNOWN = -1.0
_KINDS = {"irony": 1.0, "sarcasm": 0.0}
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 2000


@dataclass(frozen=True, slots=True)
class Example:
    response: str
    context: list[str]
    sarcastic: float = UNKNOWN
    irony: float = UNKNOWN
    anchor: float = 0
    needs_context: bool = False
    file: int = 0  # which validation file a held-out row is from


@dataclass(frozen=True)
class Data:
    sources: list[tuple[list[Example], float]]  # with how often each is seen in an epoch
    validation: list[list[Row]]  # the held-out rows, file by file
    labelled: list[Row]  # the rest of those with a label
    others: list[tuple[list[Example], float]]  # rows of another language or community

    @property
    def held_out(self) -> list[Row]:
        return [row for rows in self.validation for row in rows]

    def teaches_irony(self) -> bool:
        return any(row.irony != UNKNOWN for rows, _ in self.sources for row in rows)


def load(recipe: Recipe, *, labelled: bool) -> Data:
    """With `labelled`, the held-out rows and the rest must each have both classes."""
    read = [
        (s, read_rows(s.file, labelled=s.labels == "sarcasm", columns=s.columns))
        for s in recipe.data
    ]
    files = [(source, rows) for source, rows in read if source.labels != "other"]
    others = [(list(map(example, rows)), s.repeat) for s, rows in read if s.labels == "other"]
    pool = [row for s, rows in files if s.labels == "sarcasm" or not labelled for row in rows]
    names = ", ".join(str(source.file) for source in recipe.data)
    if labelled:
        check_both_classes(pool, names)

    if recipe.validation:
        validation = [
            read_rows(path, labelled=labelled, columns=recipe.columns) for path in recipe.validation
        ]
        where = ", ".join(map(str, recipe.validation))
    else:
        validation = [hold_out(pool, recipe.seed)]
        where = f"{names} has too few rows or threads to hold some out; the held-out part"
    held_out = [row for rows in validation for row in rows]
    set_aside = {id(row) for row in held_out}
    rest = [row for row in pool if id(row) not in set_aside]
    if labelled:
        check_both_classes(held_out, where)
        check_both_classes(rest, f"The rest of {names}")
    elif not held_out:
        raise InputError(f"{where} is empty")
    sources = [
        ([example(row, source) for row in rows if id(row) not in set_aside], source.repeat)
        for source, rows in files
    ]
    return Data(sources, validation, rest, others)


def hold_out(rows: list[Row], seed: int) -> list[Row]:
    """Whole threads, so that no held-out row was seen in training as its neighbour's context."""
    threads = defaultdict(list)
    for row in rows:
        opening = [*row.conversation.context, row.conversation.response][0]
        # An author's history would give their other rows away.
        named = row.fields.get("author" if row.conversation.author_history else "thread")
        threads[normalise(opening).lower() if named in (None, "") else str(named)].append(row)
    groups = list(threads.values())
    random.Random(seed).shuffle(groups)
    wanted = min(_HELD_OUT_SHARE * len(rows), _MOST_HELD_OUT)
    held_out: list[Row] = []
    for group in groups:
        if len(held_out) < wanted and len(group) <= 2 * wanted:
            held_out += group
    return held_out


def example(row: Row, source: Source | None = None) -> Example:
    irony = UNKNOWN
    if source and source.labels == "kind":
        kind = row.fields.get("kind")
        if kind not in (*_KINDS, "regular"):
            raise InputError(f"{row.place}: kind must be irony, sarcasm or regular")
        irony = _KINDS.get(kind, UNKNOWN)
    return Example(
        row.conversation.response,
        row.conversation.context,
        sarcastic=UNKNOWN if row.label is None else float(row.label),
        irony=irony,
        anchor=source.anchor if source else 0,
        needs_context=is_yes(row.fields.get("needs_context")),
    )
