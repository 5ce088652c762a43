"""Decide which language a reply is in. Whatever is doubtful counts as English."""

import json
import re
from functools import cache

import numpy as np
import pycld2

from deadpan import text
from deadpan.bundle import SHIPPED, TOKENIZER, sigmoid
from deadpan.lineup import Lineup
from deadpan.ngrams import hashed_ngrams
from deadpan.schema import ENGLISH, UNDETERMINED

_END_CHARS = 400
_NOT_LANGUAGE = re.compile(rf"{text.LINK}|{text.HANDLE}|#[A-Za-z0-9_]+|[\x00-\x1f\x7f-\x9f]")
_LATIN_WORD = re.compile(r"[a-z\xdf-\u024f\u1e00-\u1eff]+")
# Two letters in a row, since faces such as the shrug borrow single ones from any script.
_OTHER_SCRIPT = re.compile(
    r"[\u0370-\u1cff\u3040-\u9fff\uac00-\ud7af]{2,}(?: [\u0370-\u1cff\u3040-\u9fff\uac00-\ud7af]+)*"
)
_DENSE_SCRIPT = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]")  # one sign does the work of three
_NATIVE = {"ta": re.compile(r"[\u0b80-\u0bff]"), "ml": re.compile(r"[\u0d00-\u0d7f]")}
_OLD_CODES = {"iw": "he", "jw": "jv"}
# CLD2 gives these for English in dialect or full of names, far more often than for themselves.
_NOT_BELIEVED = ("un", "xx", "en", "sco", "ia", "ie", "la", "sa", "tlh", "vo", "zzp")

# Chosen on dev rows. The first two are shares of the words that are English ones.
_PLAINLY_ENGLISH = 0.87
_MOSTLY_ENGLISH = 0.7
_RECOGNISED = 0.6
_RECOGNISED_IN_ENGLISH = 0.9
_SURELY_RECOGNISED = 0.96
_HEAD_START = 2.5  # in log-odds, for "some other language", whose model has far fewer rows
_FEWEST_WORDS = 2
_FEWEST_WORDS_TO_REFUSE = 4
_FEWEST_SIGNS = 4


class Router:
    def __init__(self, models: Lineup) -> None:
        self._recognisers = models.recognisers
        self._english = _english_words()

    def detect(self, reply: str) -> str:
        own = text.split_quotes(text.clip(reply, 10 * _END_CHARS, 10 * _END_CHARS))[0]
        post = text.normalise(own if own.strip() else reply)
        plain = _NOT_LANGUAGE.sub(" ", text.clip(post, _END_CHARS, _END_CHARS))
        words = _LATIN_WORD.findall(plain.lower())
        known = [word for word in words if word in self._english]
        if not plain.isascii() and (language := _by_script(plain, sum(map(len, known)))):
            return language
        if len(words) < _FEWEST_WORDS or len(known) >= _PLAINLY_ENGLISH * len(words):
            return ENGLISH

        language, chance = self._recognise(post)
        mostly_english = len(known) >= _MOSTLY_ENGLISH * len(words)
        may_refuse = len(words) >= _FEWEST_WORDS_TO_REFUSE and not mostly_english
        if chance < _SURELY_RECOGNISED and len(words) >= _FEWEST_WORDS_TO_REFUSE:
            # Misspelt English would draw a guess too, but it has no accents.
            guess = may_refuse and not "".join(words).isascii()
            if (named := _named(plain, bestEffort=guess)) != UNDETERMINED:
                return named
        if language == UNDETERMINED:
            return language if may_refuse and chance >= _RECOGNISED else ENGLISH
        needed = _RECOGNISED_IN_ENGLISH if mostly_english else _RECOGNISED
        return language if chance >= needed else ENGLISH

    def _recognise(self, post: str) -> tuple[str, float]:
        """Our own likeliest language, for romanised text, and the chance that it is any of them."""
        ngrams = hashed_ngrams(post)
        odds = {code: model.recognise(ngrams) for code, model in self._recognisers.items()}
        chance = float(sigmoid(np.array([*odds.values()])).sum())
        # "Some other language" overlaps any that a user adds, so it gives way to them.
        if any(value > 0 for code, value in odds.items() if code not in (*_NATIVE, UNDETERMINED)):
            del odds[UNDETERMINED]
        else:
            odds[UNDETERMINED] += _HEAD_START
        return max(odds, key=odds.__getitem__), chance


def _by_script(post: str, english_letters: int) -> str | None:
    foreign = " ".join(_OTHER_SCRIPT.findall(post))
    signs = len(foreign) + 2 * len(_DENSE_SCRIPT.findall(foreign))
    for language, script in _NATIVE.items():  # these are freely mixed with English
        if 2 * len(script.findall(foreign)) > max(len(foreign), english_letters):
            return language
    outweighs = signs >= max(_FEWEST_SIGNS, english_letters) and len(set(foreign)) > 2
    if outweighs or (foreign and not _LATIN_WORD.search(post.lower())):
        return _named(foreign, bestEffort=True)
    return None


def _named(post: str, **options: bool) -> str:
    """What CLD2 is sure of, other than English."""
    try:
        reliable, _, ((_, code, percent, _), *_) = pycld2.detect(post, isPlainText=True, **options)
    except pycld2.error:  # it refuses code points that Unicode reserves
        return UNDETERMINED
    code = code.partition("-")[0]
    sure = reliable and percent > 70 and code not in _NOT_BELIEVED
    return _OLD_CODES.get(code, code) if sure else UNDETERMINED


@cache
def _english_words() -> frozenset[str]:
    """The words that were common enough in English to get a token of their own."""
    tokens = json.loads((SHIPPED / TOKENIZER).read_bytes())["model"]["vocab"]
    return frozenset(token[1:].lower() for token in tokens if token.startswith("Ġ"))
