"""Making text fit for a protobuf string, which must be valid Unicode."""

from collections.abc import Mapping
from typing import Any, TypeVar

Value = TypeVar("Value")


def well_formed(value: Value) -> Value:
    """Return a text, or a mapping of texts, with U+FFFD for each half of a surrogate pair.

    Such a half is left when a program that counts in UTF-16 cuts a text inside an emoji. Two halves
    that have met again, as in the joined chunks of a stream, become their character. Values of
    other types are returned as they are.
    """
    result: Any = value
    if isinstance(value, str) and not value.isascii():
        result = value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    elif isinstance(value, Mapping):
        result = {well_formed(key): well_formed(item) for key, item in value.items()}
    return result  # type: ignore[no-any-return]
