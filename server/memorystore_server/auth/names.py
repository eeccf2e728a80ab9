"""The rule for the tenant and user names that an API key or a JWT carries."""

from typing import TypeGuard

from memorystore_server.model.validation import MAX_ID_BYTES

NAME_RULE = f"text of 1 to {MAX_ID_BYTES} bytes"


def is_name(value: object) -> TypeGuard[str]:
    """Tell whether a value from a key file, a token or a flag is a valid tenant or user name."""
    try:
        return isinstance(value, str) and 0 < len(value.encode()) <= MAX_ID_BYTES
    except UnicodeEncodeError:  # A lone surrogate, which JSON can spell but UTF-8 cannot.
        return False
