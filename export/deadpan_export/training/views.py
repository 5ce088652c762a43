"""Vary a training row, so that the model meets the forms that real traffic takes."""

import random
from dataclasses import replace

from deadpan_export.training.data import Example

_TURNS, _TURN_ODDS = (0, 1, 2, 3), (15, 25, 25, 35)
# Corpora that were collected by these markers have had them removed.
_MARKERS = (" /s", " /s", " /s", " /S", " #sarcasm", " #sarcastic", " (sarcasm)", " </s>")


def vary(row: Example, rng: random.Random) -> Example:
    response, context = row.response, row.context
    if not row.needs_context:
        [turns] = rng.choices(_TURNS, _TURN_ODDS)
        context = context[-turns:] if turns else []
    if rng.random() < 0.08:
        response, context = response.lower(), [turn.lower() for turn in context]
    if rng.random() < 0.08:
        response = response.rstrip(".") or response
    row = replace(row, response=response, context=context)
    if rng.random() < 0.006:
        return replace(row, response=response + rng.choice(_MARKERS), sarcastic=1.0, anchor=0)
    return row


def remix(row: Example, other: Example, rng: random.Random) -> Example:
    """Sometimes splice two rows. That changes the meaning, so only a teacher can label it."""
    response, context, dice = row.response, row.context, rng.random()
    if dice < 0.10:
        context = other.context
    elif dice < 0.16:
        response = f"{response} {other.response}"
    elif dice < 0.28:
        head, tail = response.split(), other.response.split()
        response = " ".join(
            head[: rng.randint(1, len(head) + 1)] + tail[rng.randint(0, len(tail)) :]
        )
    else:
        return row
    return Example(response, context)
