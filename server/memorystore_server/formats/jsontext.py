"""Reads and builds JSON as text, so that what a caller wrote is passed on byte for byte.

Parsing and serialising again would change details such as spacing, escapes and `1.10`. So values
are cut out of the original text (`elements`, `members`), and output is put together from pieces
that are JSON already (`json_object`, `json_array`, `edit`).
"""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from json.encoder import encode_basestring
from typing import Any, NoReturn

MAX_DEPTH = 100

Object = dict[str, Any]

# Returns a string as a JSON literal. It skips the set-up that `json.dumps` repeats on every call.
quote: Callable[[str], str] = encode_basestring


class FormatError(ValueError):
    """Native JSON or a format name is invalid. The error's text never quotes message content."""


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
# Maps an opening bracket to 1 and a closing bracket to -1, as signed bytes.
_BRACKETS_TO_DEPTH_STEPS = bytes.maketrans(b"{[]}", b"\x01\x01\xff\xff")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"{[]}"))
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Group 1 matches what must be kept: an escaped backslash, or a complete surrogate pair. A match
# without group 1 is a lone surrogate.
_KEPT_OR_LONE_SURROGATE = re.compile(
    r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
)


def parse_object(text: str) -> Object:
    """Parse and validate a JSON object from a caller, or raise `FormatError`.

    The functions here that take JSON text apart assume that it has passed this check.
    """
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
    """Return how deeply valid JSON text is nested.

    This drops the strings and keeps a running total over the brackets. The parsed value cannot be
    measured instead: if a key is repeated, its first value is gone there but still in the text.
    """
    steps = _STRING.sub(b"", text.encode()).translate(_BRACKETS_TO_DEPTH_STEPS, _ALL_BUT_BRACKETS)
    return max(accumulate(array("b", steps)))


def parse_stored(text: str) -> Object:
    """Parse JSON that passed `parse_object` when it was stored, without repeating the checks."""
    value: Object = _DECODER.raw_decode(text.lstrip())[0]
    return value


def mend_surrogates(text: str) -> str:
    r"""Replace each lone surrogate escape in JSON text, such as `\ud83d`, with `\ufffd`.

    A lone surrogate appears when a UTF-16 string is cut in the middle of an emoji. JSON can spell
    it, but UTF-8 cannot, so neither protobuf nor the providers' SDKs could send it.
    """
    if "\\" not in text or not _SURROGATE_ESCAPE.search(text):
        return text
    return _KEPT_OR_LONE_SURROGATE.sub(lambda match: match[1] or "\\ufffd", text)


def elements(text: str) -> Iterator[str]:
    """Yield the JSON text of each element of an array, or each key and value of an object."""
    text = text.strip()
    end = 1
    while True:
        gap = _BETWEEN_VALUES.match(text, end)
        if gap is None or gap.end() == len(text) - 1:
            return
        end = _DECODER.raw_decode(text, gap.end())[1]
        yield text[gap.end() : end]


def members(text: str) -> dict[str, str]:
    """Return the JSON text of an object's values, by key. If a key is repeated, the last wins."""
    texts = elements(text)
    return {_DECODER.decode(key): value for key, value in zip(texts, texts, strict=True)}


def edit(text: str, /, **changes: str | None) -> str:
    """Return an object's JSON with some members set to new JSON text, or removed if given None."""
    merged = (members(text) | changes).items()
    pairs = (f"{json.dumps(key)}:{value}" for key, value in merged if value is not None)
    return "{" + ",".join(pairs) + "}"


def json_array(texts: Iterable[str]) -> str:
    return f"[{','.join(texts)}]"


def json_object(**texts: str | None) -> str:
    """Build an object from values that are JSON text already. None or "" omits the member."""
    pairs = ",".join([f'"{key}":{text}' for key, text in texts.items() if text])
    return f"{{{pairs}}}"


def quote_if_set(text: str) -> str | None:
    return quote(text) if text else None


# Any JSON object can be stored as a message, so a field may have any type. These three functions
# let a format treat a value of the wrong type as if it were absent.
def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Object]:
    return [as_object(element) for element in value] if isinstance(value, list) else []
