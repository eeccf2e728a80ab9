"""Tells quickly whether a value has been encoded before.

Serializing a long thread at every step would be slow, and an encrypting serializer gives other
bytes each time. So a value is first looked up by its fingerprint, which is made from its pickle.
Unlike an object's identity, that notices a message that was changed in place. Pickles never leave
the process.
"""

import io
import pickle
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from langchain_core import messages as lc

# A subclass of these may validate its content or have private attributes, so it is left out.
MESSAGES = (lc.AIMessage, lc.HumanMessage, lc.SystemMessage, lc.ToolMessage, lc.ChatMessage)
_NUMBERS: dict[type, int] = {kind: number for number, kind in enumerate(MESSAGES)}
# A value is small if its fingerprint is no longer than this.
SMALL_BYTES = 150


def of(value: Any) -> bytes:
    """Return bytes that only equal values share, or none if the value cannot be pickled."""
    if type(value) in _NUMBERS:
        return _pickled((_NUMBERS[type(value)], value.__dict__, value.__pydantic_extra__))
    if len(data := _pickled([value])) <= SMALL_BYTES:
        return data
    # Each version of a growing value is remembered, and must not take its whole size.
    return data[:SMALL_BYTES] + blake2b(data, digest_size=16).digest()


def of_messages(values: list[Any]) -> bytes:
    """Return one fingerprint for several messages, which is far quicker than one for each."""
    with suppress(KeyError):
        return _pickled([(_NUMBERS[type(v)], v.__dict__, v.__pydantic_extra__) for v in values])
    return b""


def message_from(fingerprint: bytes) -> lc.BaseMessage:
    """Return a new copy of the message that has this fingerprint, without validating it again."""
    number, fields, extra = pickle.loads(fingerprint)
    message: lc.BaseMessage = object.__new__(MESSAGES[number])
    message.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_extra__": extra,
            "__pydantic_fields_set__": set(fields),
            "__pydantic_private__": None,
        }
    )
    return message


def _pickled(value: Any) -> bytes:
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # Otherwise the bytes would depend on which strings are the same object.
    try:
        pickler.dump(value)
    except Exception:
        return b""
    return buffer.getvalue()
