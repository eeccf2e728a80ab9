"""Tells which kind of Claude's thinking a signature belongs to.

Reasoning without text was either redacted, or is ordinary thinking whose text was withheld.
Anthropic refuses a signature in the wrong type of block. The parts do not show the type, but the
stored JSON does, in any format: by the name of the field that holds the signature.
"""

from memorystore.v1.message_pb2 import Reasoning

from .history import Entry

_IS_REDACTED_BY_FIELD = {"signature": False, "data": True, "redactedData": True}


def is_redacted(reasoning: Reasoning, entry: Entry) -> bool | None:
    """Tell whether some reasoning of an entry was redacted, or return None if that is not known."""
    if reasoning.text:
        return False
    if entry.redactions is None:
        entry.redactions = {}
        _collect(entry.source, entry.redactions)
    return entry.redactions.get(reasoning.signature)


def _collect(value: object, found: dict[str, bool]) -> None:
    if isinstance(value, list):
        for each in value:
            _collect(each, found)
    elif isinstance(value, dict):
        for key, each in value.items():
            if isinstance(each, str) and key in _IS_REDACTED_BY_FIELD:
                found.setdefault(each, _IS_REDACTED_BY_FIELD[key])
            _collect(each, found)
