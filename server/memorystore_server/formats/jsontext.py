"""JSON handled as text, so that what a caller wrote is passed on byte for byte."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from json.encoder import encode_basestring
from typing import Any, NoReturn

MAX_DEPTH = 100

Object = dict[str, Any]

# A string as JSON, without the set-up that `json.dumps` repeats on every call.
quote: Callable[[str], str] = encode_basestring


class FormatError(ValueError):
    """A message or a format's name cannot be accepted. The text never quotes the message."""


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_BRACKETS_AS_STEPS = bytes.maketrans(b"{[]}", b"\x01\x01\xff\xff")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"{[]}"))
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


def parse_object(text: str) -> Object:
    """Parse JSON from a caller. Whatever passes is safe for every other function here."""
    too_deep = f"is nested more than {MAX_DEPTH} levels deep"
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise FormatError(f"is not valid JSON (at character {error.pos})") from None
    except ValueError:
        raise FormatError("holds NaN, Infinity or an integer of over 4,300 digits") from None
    except RecursionError:
        raise FormatError(too_deep) from None
    if not isinstance(value, dict):
        raise FormatError("must be a JSON object")
    if text.count("{") + text.count("[") > MAX_DEPTH and _depth(text) > MAX_DEPTH:
        raise FormatError(too_deep)
    return value


def _depth(text: str) -> int:
    # Measured on the text: in the parsed value, a repeated key would hide its first value.
    steps = _STRING.sub(b"", text.encode()).translate(_BRACKETS_AS_STEPS, _ALL_BUT_BRACKETS)
    return max(accumulate(array("b", steps)))


def parse_stored(text: str) -> Object:
    """Parse what `parse_object` has accepted before."""
    value: Object = _DECODER.raw_decode(text.lstrip())[0]
    return value


def mend_surrogates(text: str) -> str:
    """Replace each escape of half a character, which UTF-8 cannot hold, by that of U+FFFD."""
    if "\\" not in text or not _SURROGATE.search(text):
        return text
    return _ESCAPES.sub(lambda match: match[1] or "\\ufffd", text)


def elements(text: str) -> Iterator[str]:
    """The text of each element of an array, or of each key and value of an object."""
    text = text.strip()
    end = 1
    while True:
        gap = _BETWEEN_VALUES.match(text, end)
        if gap is None or gap.end() == len(text) - 1:
            return
        end = _DECODER.raw_decode(text, gap.end())[1]
        yield text[gap.end() : end]


def members(text: str) -> dict[str, str]:
    """The text of each value of an object. Of a repeated key, the last counts."""
    texts = elements(text)
    return {_DECODER.decode(key): value for key, value in zip(texts, texts, strict=True)}


def edit(text: str, **changes: str | None) -> str:
    """An object with some members replaced by other JSON text, or removed by None."""
    merged = (members(text) | changes).items()
    pairs = (f"{json.dumps(key)}:{value}" for key, value in merged if value is not None)
    return "{" + ",".join(pairs) + "}"


def json_array(texts: Iterable[str]) -> str:
    return f"[{','.join(texts)}]"


def json_object(**texts: str | None) -> str:
    """An object from the JSON text of its values. None leaves a member out."""
    pairs = ",".join([f'"{key}":{text}' for key, text in texts.items() if text])
    return f"{{{pairs}}}"


def quote_if_set(text: str) -> str | None:
    return quote(text) if text else None


# Any JSON object is accepted as a message, so a value of the wrong type reads as an absent one.


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Object]:
    return [as_object(element) for element in value] if isinstance(value, list) else []
