"""Clean a post into the form that the models were trained on."""

import html
import re
import unicodedata
from html.entities import html5

LINK = "URL"
HANDLE = "@user"
DELETED = "[deleted]"

# Only the ends of a long post are cleaned: far more than a model reads, and little enough that
# NFKC, which is quadratic in combining marks, stays cheap. Blank space is dropped between the cuts.
_SCANNED_CHARS = 25_000
_CLEANED_CHARS = 1500

# Zero-width characters, and halves of emoji (lone surrogates), which no tokenizer accepts.
_INVISIBLE = re.compile("[\u200b\ufeff\ufe0f\ud800-\udfff]+")
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|([A-Za-z][A-Za-z0-9]{1,30}));")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u00b4\u201c\u201d", "'''\"\"")
_NO_WORDS = re.compile(rf"(?:{LINK}|{HANDLE}|[ ,])*")
_DELETED = re.compile(r"\[(?:deleted|removed)\]", re.IGNORECASE)
# Not quotes: a face (>_< >:( >w<), a comparison (>50% >=3 >$5) or a Reddit spoiler (>!).
_QUOTED_LINE = re.compile(
    r"^ {0,3}(?:(?:>|&gt;) ?)++(?!\S(?:<|&lt;))"
    r"(?:(?<= )|(?=[^\W\d_]|[\"'\u201c\u2018*(\[@]|\r?$))(.*)",
    re.MULTILINE,
)

# A link may hold brackets in pairs, and does not end in the sentence's punctuation.
_ADDRESS = r"(?:[^\s()\[\]]|\([^\s()]*\)|\[[^\s\[\]]*\])+(?<![.,;:!?'\"*>])"
# A leading handle before one of these verbs is the subject, unless they open a question.
_SUBJECT_OF = (
    r"(?:'s\b| (?:is|are|was|were|has|have|does|did)(?:n't)?\b"
    r"(?! (?:i|you|u|he|she|it|we|they|there|this|that|these|those|your|any\w*)\b)(?![^.!?]*\?))"
)
_STEPS = [
    (re.compile(rf"(?i:https?://|(?<![\w.])www\.(?=\w)){_ADDRESS}|<URL>"), LINK),
    (re.compile(r"(?<![\w/])(?:@\w+(?:[.@-]\w+)*|/?u/[\w-]+)"), HANDLE),
    (re.compile(r"\s+"), " "),
    (re.compile(rf"^ ?(?:{HANDLE}(?!{_SUBJECT_OF}) ?)+"), ""),
    # Undo the spacing of corpora that were published already split into words.
    (re.compile(r"(?<=\w) ' (?=(?:s|t|re|ve|ll|d|m)\b)", re.IGNORECASE), "'"),
    (re.compile(r" (?=[.,!?%])| (?=[;:](?: |$))"), ""),
]


def normalise(text: str) -> str:
    """Decode entities, mask links and handles, and tidy quotes and spaces."""
    text = _INVISIBLE.sub("", clip(text, _SCANNED_CHARS, _SCANNED_CHARS))
    text = clip(" ".join(text.split()), _CLEANED_CHARS, _CLEANED_CHARS)
    text = _ENTITY.sub(_decode_entity, text)
    if not text.isascii():
        # Quotes go first, because NFKC splits an acute accent into a space and a mark.
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text).translate(_PLAIN_QUOTES))
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    return text.strip()


def split_quotes(text: str) -> tuple[str, str]:
    """A post's own words, and the words that it quotes on `>` lines."""
    if ">" not in text and "&gt;" not in text:
        return text, ""
    parts = _QUOTED_LINE.split(clip(text, _SCANNED_CHARS, _SCANNED_CHARS))
    return " ".join(parts[::2]), " ".join(parts[1::2])


def clip(text: str, head: int, tail: int) -> str:
    """Keep at most `head` characters from the start and `tail` from the end."""
    if len(text) <= head + tail:
        return text
    return f"{text[:head]} {text[len(text) - tail :]}".rstrip()


def is_deleted(normalised: str) -> bool:
    """Whether this is the placeholder that a platform leaves for a removed post."""
    return _DELETED.fullmatch(normalised) is not None


def has_words(normalised: str) -> bool:
    """Whether anything is left besides links and handles."""
    return _NO_WORDS.fullmatch(normalised) is None


def _decode_entity(match: re.Match[str]) -> str:
    # html.unescape would take the "&not" out of an unknown "&notice;".
    name = match[1]
    return html5.get(f"{name};", match[0]) if name else html.unescape(match[0])
