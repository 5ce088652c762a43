"""Describe a reply against its author's earlier posts.

The families follow SCUBA (Rajadesingan, Zafarani and Liu 2015). The past enters only as a mean
over distinct posts, so their number is not a feature.
"""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from vaderSentiment.vaderSentiment import BOOSTER_DICT, NEGATE, SentimentIntensityAnalyzer

from deadpan import text

POSTS_READ = 30
_END_CHARS = 200

_WORD = re.compile(r"[a-z]+(?:'[a-z]+)?")
_NOT_WORDS = re.compile(r"https?://\S+|@\w+|^RT\b")
_SIGNS = {
    "capitals": r"\b[A-Z]{3}",
    "exclaims": r"!",
    "asks": r"\?",
    "trails off": r"\.\.",
    "quotes": r"[\"\u201c*]",
    "emoji": r"[\u2600-\u27bf\U0001f300-\U0001faff]",
    "stretches": r"([a-z])\1\1",
    "hashtag": r"#\w",
}
_STYLE = {name: re.compile(pattern) for name, pattern in _SIGNS.items()}
_MARKER = re.compile(r"#(?:sarcas\w+|irony|not\b)|\s/s\b|sarcas|yeah,? right|\U0001f644|\U0001f643")
_WORD_LISTS = {
    "swears": "fuck fucking fucked shit shitty damn crap bitch ass asshole wtf hell bloody",
    "laughs": "lol lmao lmfao haha hahaha rofl",
    "interjects": "oh wow yeah yay gee ah well sure",
    "first person": "i i'm i've i'll me my",
    "grammar": "the a of to that it is was but and so just if not",
}
_WORDS = {name: frozenset(words.split()) for name, words in _WORD_LISTS.items()}
_WORDS |= {"intensifies": frozenset(BOOSTER_DICT), "negates": frozenset(NEGATE)}

# For each family: the measures of the author's habit, and those compared with the reply.
FAMILIES = {
    "contrast": ((), ("positive", "negative", "mixed", "sentiment")),
    "complexity": (("length", "word length"), ("length", "word length")),
    "mood": (("positive", "negative", "mixed", "swears", "laughs"), ("swears",)),
    "familiarity": (("grammar", "first person", "negates", "link", "reply", "repost"), ()),
    "style": ((*_SIGNS, "interjects", "intensifies"), ("capitals", "exclaims", "interjects")),
    "markers": (("marker",), ()),
}


def features(response: str, history: Sequence[str]) -> list[float] | None:
    """None if the history holds no posts."""
    clipped = (text.clip(post, _END_CHARS, _END_CHARS).strip() for post in reversed(history))
    posts = [post for post in dict.fromkeys(clipped) if post and not text.is_deleted(post)]
    if not posts:
        return None
    now = _measure(text.clip(response, _END_CHARS, _END_CHARS))
    means = np.mean([list(_measure(post).values()) for post in posts[:POSTS_READ]], axis=0)
    habit = dict(zip(now, means.tolist(), strict=True))
    found = []
    for usual, compared in FAMILIES.values():
        found += [habit[name] for name in usual]
        for name in compared:
            found += [now[name] - habit[name], abs(now[name] - habit[name])]
    return found


def family_of_each_feature() -> list[str]:
    return [name for name, (a, b) in FAMILIES.items() for _ in range(len(a) + 2 * len(b))]


@cache
def lexicon() -> dict[str, float]:
    # Its word list alone: VADER's rules would take longer over thirty posts than the model does.
    return SentimentIntensityAnalyzer().lexicon  # type: ignore[no-any-return]


def _measure(post: str) -> dict[str, float]:
    own = _NOT_WORDS.sub("", post)
    lower, valence = own.lower().replace("\u2019", "'"), lexicon()
    words = _WORD.findall(lower)
    feelings = [valence[word] for word in words if word in valence]
    positive = math.tanh(sum(value for value in feelings if value > 0) / 3)
    negative = math.tanh(-sum(value for value in feelings if value < 0) / 3)
    return {
        "positive": positive,
        "negative": negative,
        "mixed": min(positive, negative),
        "sentiment": positive - negative,
        "length": math.log1p(len(words)),
        "word length": min(8, sum(map(len, words)) / len(words)) if words else 4,
        "link": "http" in post,
        "reply": post.startswith("@"),
        "repost": post.startswith("RT "),
        "marker": _MARKER.search(lower) is not None,
        **{name: pattern.search(own) is not None for name, pattern in _STYLE.items()},
        **{name: not known.isdisjoint(words) for name, known in _WORDS.items()},
    }
