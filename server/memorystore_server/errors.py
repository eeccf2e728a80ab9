"""The errors that callers and operators see.

A message names the field, the limit and the way out. It never holds message text, a secret or a
driver's words.
"""

from enum import StrEnum


class Reason(StrEnum):
    """Why a call failed, as `ErrorInfo.reason` spells it."""

    INVALID_FIELD = "INVALID_FIELD"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    REQUEST_ID_REUSED = "REQUEST_ID_REUSED"
    ETAG_MISMATCH = "ETAG_MISMATCH"
    OWNER_MISMATCH = "OWNER_MISMATCH"
    OWNER_REQUIRED = "OWNER_REQUIRED"
    CONVERSATION_NOT_FOUND = "CONVERSATION_NOT_FOUND"
    MESSAGE_NOT_FOUND = "MESSAGE_NOT_FOUND"
    CONVERSATION_EXISTS = "CONVERSATION_EXISTS"
    INVALID_CREDENTIAL = "INVALID_CREDENTIAL"
    NOT_ALLOWED = "NOT_ALLOWED"
    STORAGE_FULL = "STORAGE_FULL"
    OVERLOADED = "OVERLOADED"
    STORAGE_UNAVAILABLE = "STORAGE_UNAVAILABLE"


class StoreError(Exception):
    """A call failed for a reason that its caller is told."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class StorageUnavailable(StoreError):
    """The database did not answer, so a commit may or may not have been applied."""

    def __init__(self, cause: str = "the database is unavailable") -> None:
        super().__init__(
            Reason.STORAGE_UNAVAILABLE,
            f"{cause}; the outcome of a write is unknown, so repeat it with the same request_id",
        )


class StorageFull(StoreError):
    """The database has no room, and nothing was changed."""

    def __init__(self) -> None:
        super().__init__(Reason.STORAGE_FULL, "the database is full; free some space and try again")


class SetupError(Exception):
    """The server or a command cannot start. The message is one line for the operator."""


def invalid(message: str) -> StoreError:
    return StoreError(Reason.INVALID_FIELD, message)


def too_large(message: str) -> StoreError:
    return StoreError(Reason.LIMIT_EXCEEDED, message)
