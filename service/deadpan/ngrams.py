"""Turn a post into hashed n-grams, for training and serving alike.

Every script is first spelt in Latin letters, so that a word is much the same feature whether it
was typed in Tamil letters or romanised.
"""

import re
import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from anyascii import anyascii

from deadpan import text
from deadpan.encoder import Encoding, reason_to_skip

_END_CHARS = 400  # read from each end of a long post
_LONGEST = 6
_MIXER = np.uint32(0x9E3779B1)
_STRETCHED = re.compile(r"(.)\1\1+")
_TOKEN = re.compile(r"\w+|[^\w\s]+")
_DOUBLED = re.compile(r"(.)\1+")
# Romanised spelling varies most in these: thala, thalaa and tala are one word.
_SOUNDS = str.maketrans("dgbwzjy", "tkpvlci", "h")


class NgramEncoder:
    """Reads the reply alone: the data for these languages has no threads."""

    def remembering(self) -> Self:
        return self

    def encode(self, response: str, context: Sequence[str] = ()) -> Encoding:
        reply = text.normalise(response)
        if reason := reason_to_skip(response, reply):
            return Encoding([], skipped=reason)
        left_out = len(reply) > 2 * _END_CHARS or any(turn.strip() for turn in context)
        return Encoding(hashed_ngrams(reply), truncated=left_out)


def hashed_ngrams(post: str) -> list[int]:
    """The distinct features of a normalised post, as 32-bit hashes."""
    typed = _STRETCHED.sub(r"\1\1\1", text.clip(post, _END_CHARS, _END_CHARS))
    latin = anyascii(typed).lower()
    sounds = _DOUBLED.sub(r"\1", latin.translate(_SOUNDS))
    words = ["<", *_TOKEN.findall(latin), ">"]
    whole = [*words, *map(" ".join, pairwise(words)), f"length {len(words).bit_length()}"]
    hashes = [
        np.array([zlib.crc32(word.encode()) for word in whole], np.uint32),
        *_character_hashes(typed, 1, 4),
        *_character_hashes(sounds, 2, _LONGEST),
    ]
    return np.unique(np.concatenate(hashes)).tolist()  # type: ignore[no-any-return]


def _character_hashes(post: str, seed: int, longest: int) -> list[np.ndarray]:
    letters = np.frombuffer(f" {post} ".encode("utf-32-le"), np.uint32)
    hashes, found = np.full(len(letters), seed << 24, np.uint32), []
    for size in range(min(longest, len(letters))):
        hashes = (hashes[: len(letters) - size] ^ letters[size:]) * _MIXER
        hashes ^= hashes >> 15
        found.append(hashes)
    return found
