"""What a credential may name as its tenant or its user."""

from typing import TypeGuard

from memorystore_server.model.validation import MAX_ID_BYTES

NAME_RULE = f"text of 1 to {MAX_ID_BYTES} bytes"


def is_name(value: object) -> TypeGuard[str]:
    try:
        return isinstance(value, str) and 0 < len(value.encode()) <= MAX_ID_BYTES
    except UnicodeEncodeError:  # JSON can spell half a surrogate pair.
        return False
