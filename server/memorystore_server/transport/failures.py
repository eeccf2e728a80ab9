"""What a caller is told when a call fails, in terms that every protocol can pass on."""

import logging
import traceback

from grpc import StatusCode

from memorystore_server.errors import Reason, StoreError

logger = logging.getLogger(__name__)

_CODES = {
    Reason.INVALID_FIELD: StatusCode.INVALID_ARGUMENT,
    Reason.LIMIT_EXCEEDED: StatusCode.INVALID_ARGUMENT,
    Reason.REQUEST_ID_REUSED: StatusCode.INVALID_ARGUMENT,
    Reason.ETAG_MISMATCH: StatusCode.ABORTED,
    Reason.OWNER_MISMATCH: StatusCode.FAILED_PRECONDITION,
    Reason.OWNER_REQUIRED: StatusCode.FAILED_PRECONDITION,
    Reason.CONVERSATION_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.MESSAGE_NOT_FOUND: StatusCode.NOT_FOUND,
    Reason.CONVERSATION_EXISTS: StatusCode.ALREADY_EXISTS,
    Reason.INVALID_CREDENTIAL: StatusCode.UNAUTHENTICATED,
    Reason.NOT_ALLOWED: StatusCode.PERMISSION_DENIED,
    Reason.STORAGE_FULL: StatusCode.RESOURCE_EXHAUSTED,
    Reason.OVERLOADED: StatusCode.RESOURCE_EXHAUSTED,
    Reason.STORAGE_UNAVAILABLE: StatusCode.UNAVAILABLE,
    Reason.DATA_DAMAGED: StatusCode.DATA_LOSS,
}


class CallFailed(Exception):
    """The only error that leaves the dispatcher. Its message is safe to show to the caller.

    `code` is one of gRPC's status codes, which metrics and traces use for every protocol. `reason`
    is None if the call failed through a bug in the server, or because the caller hung up.
    """

    def __init__(self, code: StatusCode, message: str, reason: Reason | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


def failure_of(error: Exception) -> CallFailed:
    """Return what to tell the caller about an exception, and log it if it was unexpected."""
    if isinstance(error, CallFailed):
        return error
    if isinstance(error, StoreError):
        return CallFailed(_CODES[error.reason], str(error), error.reason)
    # An unexpected exception's text may quote a stored message. So only its type and its traceback
    # are logged, and the caller gets neither.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("a call failed with %s\n%s", type(error).__name__, frames)
    return CallFailed(StatusCode.INTERNAL, "the server failed; its log says where")
