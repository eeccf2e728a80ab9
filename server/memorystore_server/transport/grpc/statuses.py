"""Errors as gRPC statuses."""

import logging
import traceback
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from memorystore_server.errors import Reason, StoreError

log = logging.getLogger(__name__)

CODES = {
    Reason.INVALID_FIELD: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.LIMIT_EXCEEDED: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.REQUEST_ID_REUSED: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.ETAG_MISMATCH: grpc.StatusCode.ABORTED,
    Reason.OWNER_MISMATCH: grpc.StatusCode.FAILED_PRECONDITION,
    Reason.OWNER_REQUIRED: grpc.StatusCode.FAILED_PRECONDITION,
    Reason.CONVERSATION_NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Reason.MESSAGE_NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Reason.CONVERSATION_EXISTS: grpc.StatusCode.ALREADY_EXISTS,
    Reason.INVALID_CREDENTIAL: grpc.StatusCode.UNAUTHENTICATED,
    Reason.NOT_ALLOWED: grpc.StatusCode.PERMISSION_DENIED,
    Reason.STORAGE_FULL: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.OVERLOADED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.STORAGE_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
}


def code_of(error: Exception) -> grpc.StatusCode:
    return CODES[error.reason] if isinstance(error, StoreError) else grpc.StatusCode.INTERNAL


def overloaded(what: str, flag: str) -> StoreError:
    return StoreError(
        Reason.OVERLOADED, f"too many {what} are in progress; try again later, or raise {flag}"
    )


def log_fault(error: Exception) -> None:
    # An unforeseen error's own text may quote a message, so neither caller nor log gets it.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("a call failed with %s\n%s", type(error).__name__, frames)


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: Exception) -> NoReturn:
    if not isinstance(error, StoreError):
        log_fault(error)
        await context.abort(grpc.StatusCode.INTERNAL, "the server failed; its log says where")
    status = status_pb2.Status(code=CODES[error.reason].value[0], message=str(error))
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.reason, domain="memorystore")
    )
    rich = rpc_status.to_status(status)
    await context.abort(rich.code, rich.details, rich.trailing_metadata)
