"""What the stand-ins for the providers share."""

import base64
import json
import re
from collections.abc import Iterator

PNG = b"\x89PNG\r\n\x1a\n\xfb\xff"
PNG_BASE64 = base64.b64encode(PNG).decode()
PNG_URL = f"data:image/png;base64,{PNG_BASE64}"
NAME = re.compile(r"[a-zA-Z0-9_-]+")


class BaseSpeaker:
    """The base of the classes that generate one format's items.

    Each has three methods that return a list of items: `user` for the start of a turn, `step` for
    tool calls with the given ids and their results, and `answer` for the final response.
    """

    def __init__(self, author):
        self.text, self.maybe, self.rng = author.text, author.maybe, author.rng
        self.numbers = author.numbers

    def arguments(self):
        return self.rng.choice([lambda: json.dumps({"q": self.text()}), self.text, lambda: "[1]"])()


def materialized(value):
    """Turn nested iterators into lists, because pydantic validates an Iterable only when read."""
    if isinstance(value, dict):
        return {key: materialized(each) for key, each in value.items()}
    if isinstance(value, list | Iterator):
        return [materialized(each) for each in value]
    return value


def check_type(adapter, value):
    # Validation drops unknown keys, so an equal result also proves that the value has none.
    assert materialized(adapter.validate_python(value)) == value
