"""Read the values that people put in cells: labels, yes and no, and lists of texts."""

import json
from typing import Any

_YES = ("1", "true", "yes", "sarcasm", "sarcastic")
_NO = ("0", "false", "no", "not_sarcasm", "not_sarcastic")


def is_yes(value: Any) -> bool:
    return _word(value) in _YES


def label(value: Any) -> bool:
    if value is None or value == "":
        raise ValueError("no label")
    if _word(value) not in _YES + _NO:
        raise ValueError(f"unknown label {value!r:.40}; use 1 or 0, or SARCASM or NOT_SARCASM")
    return is_yes(value)


def number(value: Any, name: str) -> Any:
    try:
        return float(value.replace(",", ".")) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"{name} must be a number") from None


def texts(value: Any, name: str, *, from_table: bool) -> list[Any]:
    """One text or a list of them, which a table's cell holds as JSON."""
    if not (from_table and is_list(value)):
        return value if isinstance(value, list) else [] if value in (None, "") else [value]
    try:
        return list(json.loads(value))
    except (ValueError, RecursionError):
        raise ValueError(f'{name} must be plain text or a JSON list such as ["a", "b"]') from None


def is_list(value: Any) -> bool:
    opening = "".join(value[:20].split()) if isinstance(value, str) else ""
    return isinstance(value, list) or opening == "[]" or opening.startswith(('["', "['"))


def _word(value: Any) -> str:
    try:
        return f"{float(str(value)):g}"  # spreadsheets write 1 as 1.00 or 1E+00
    except ValueError:
        return "_".join(str(value).lower().split())
