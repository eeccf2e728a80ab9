"""What a search compares: a message's text, folded and split into words."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from memorystore.v1.message_pb2 import ChatMessage, Part

# Accents that a writer may leave out. Indic, Thai and kana marks change the word, and stay.
_OPTIONAL_MARKS = regex.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7"
    "\u0640\u064b-\u065f\u0670\u00ad\u200c\u200d\ufe0e\ufe0f]+"
)
_STROKED_LETTERS = str.maketrans("øłđħı", "oldhi")
# Scripts whose words are not set apart by spaces (or, in Korean, from their particles), and emoji.
_UNSPACED = (
    r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}]&&[\p{L}\p{M}\p{N}]]\p{Emoji_Presentation}\p{Extended_Pictographic}"
)
_UNSPACED_RUN = regex.compile(rf"[{_UNSPACED}]+", regex.V1)
_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.V1)
_ASCII_WORDS = bytes(ord(chr(c).lower()) if chr(c).isalnum() else 32 for c in range(128)).ljust(256)
_JSON_ESCAPES = regex.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SNIPPET_BEFORE, _SNIPPET_LENGTH, _STRIDE = 60, 200, 16


class Words(NamedTuple):
    # Matched whole.
    spaced: set[bytes]
    # Matched anywhere within.
    unspaced: list[str]

    def contain(self, query: "Words") -> bool:
        return query.spaced <= self.spaced and all(
            any(wanted in run for run in self.unspaced) for wanted in query.unspaced
        )


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", text)).translate(_STROKED_LETTERS)


def words_of(text: str) -> Words:
    if text.isascii():
        return Words(set(text.encode().translate(_ASCII_WORDS).split()), [])
    text = fold(text)
    return Words({word.encode() for word in _WORD.findall(text)}, _UNSPACED_RUN.findall(text))


def searchable_text(message: ChatMessage) -> str:
    return "\n".join(_texts(message.parts))


def _texts(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part.WhichOneof("kind"):
            case "text":
                yield part.text
            case "tool_call":
                yield _unescaped(part.tool_call.arguments)
            case "tool_result":
                yield from map(_unescaped, _texts(part.tool_result.parts))


def _unescaped(text: str) -> str:
    """Show JSON's strings as their text, so that `caf\\u00e9` is found as a word."""
    if "\\" not in text or not text.lstrip().startswith(("{", "[", '"')):
        return text
    text = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    return text.encode(errors="replace").decode()  # An escape may be half of a surrogate pair.


def snippet(text: str, query: Words) -> str:
    """Return the text around the first match."""
    folded = fold(text)
    places = [folded.find(run) for run in query.unspaced]
    if query.spaced:
        words = _WORD.finditer(folded)
        places.append(next((w.start() for w in words if w[0].encode() in query.spaced), 0))
    start = max(0, _unfolded(text, min(places)) - _SNIPPET_BEFORE)
    end = start + _SNIPPET_LENGTH
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def _unfolded(text: str, place: int) -> int:
    """Return about where in a text its folded form reaches a place."""
    if text.isascii():
        return place
    for start in range(0, len(text), _STRIDE):
        place -= len(fold(text[start : start + _STRIDE]))
        if place < 0:
            return start
    return len(text)
