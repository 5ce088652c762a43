"""What a file's readers produce, before anything is known about conversations."""

import re
from dataclasses import dataclass
from typing import Any

Fields = dict[str, Any]

NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
# What surrogateescape makes of a bad byte, and the padding of UTF-16.
UNDECODED = re.compile("[\udc80-\udcff\x00]")


@dataclass(frozen=True, slots=True)
class Record:
    place: str  # such as "line 4"
    fields: Fields
    from_table: bool = False  # so every value is text
    context_only: bool = False  # a post that the file holds only as another's parent


@dataclass(frozen=True, slots=True)
class BadRow:
    place: str
    cause: str


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns, where they are not the usual ones."""

    text: str | None = None
    context: tuple[str, ...] = ()
    label: str | None = None
    id: str | None = None
    parent: str | None = None

    def named(self) -> list[str]:
        names = (self.text, *self.context, self.label, self.id, self.parent)
        return [key(name) for name in names if name]

    def reply(self, names: "Fields | list[str]") -> str | None:
        """Which of these names holds the reply. Reddit calls it `body`."""
        usual = ("response", "text", "body") if "parent_id" in names else ("response", "text")
        return next((n for n in ([key(self.text)] if self.text else usual) if n in names), None)

    def no_reply(self) -> str:
        if self.text:
            return f"no column is named {self.text!r}"
        return "no column is named response or text; name it with --text-column"


def key(name: str) -> str:
    """Letter case and stray spaces do not matter in a column's name."""
    return "_".join(name.lower().split())
