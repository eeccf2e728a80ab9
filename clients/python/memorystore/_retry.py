"""Turning gRPC failures into typed errors, and deciding when to try again."""

import time
from typing import Any

import grpc
from google.protobuf.message import Message
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status

from memorystore import errors
from memorystore._backoff import Backoff, fits

_ERROR_TYPES: dict[grpc.StatusCode, type[errors.MemoryStoreError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidArgumentError,
    grpc.StatusCode.ABORTED: errors.AbortedError,
    grpc.StatusCode.FAILED_PRECONDITION: errors.FailedPreconditionError,
    grpc.StatusCode.NOT_FOUND: errors.NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: errors.AlreadyExistsError,
    grpc.StatusCode.UNAUTHENTICATED: errors.UnauthenticatedError,
    grpc.StatusCode.PERMISSION_DENIED: errors.PermissionDeniedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.ResourceExhaustedError,
    grpc.StatusCode.UNIMPLEMENTED: errors.UnimplementedError,
    grpc.StatusCode.UNAVAILABLE: errors.UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.DeadlineExceededError,
    grpc.StatusCode.DATA_LOSS: errors.DataLossError,
}


def translate(failure: grpc.RpcError, address: str) -> errors.MemoryStoreError:
    """Return the typed error for a failed gRPC call."""
    code, info, retry = failure.code(), ErrorInfo(), RetryInfo()
    _read_detail(failure, info)
    message = f"MemoryStore at {address}: {info.reason or code.name}: {failure.details()}"
    error = _ERROR_TYPES.get(code, errors.MemoryStoreError)(message, code, info.reason)
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and _read_detail(failure, retry):
        error.retry_after = max(retry.retry_delay.ToNanoseconds() / 1e9, 0.0)
    return error


def _read_detail(failure: grpc.RpcError, detail: Message) -> bool:
    """Fill `detail` from the failure's detail of the same type, and return whether it has one."""
    trailers: dict[str, bytes] = dict(tuple(failure.trailing_metadata() or ()))  # type: ignore[arg-type]
    status = Status.FromString(trailers.get("grpc-status-details-bin", b""))
    return any(packed.Unpack(detail) for packed in status.details)


def closed_error(address: str) -> errors.MemoryStoreError:
    """Return the error of a call that was waiting to try again when its client was closed."""
    message = f"MemoryStore at {address}: CANCELLED: the client is closed"
    return errors.MemoryStoreError(message, grpc.StatusCode.CANCELLED)


class Attempts:
    """The retry policy of one call.

    Until its deadline, a call is repeated while the server is unavailable, or refuses it and says
    when to try again.
    """

    def __init__(self, address: str, timeout: float) -> None:
        self._address = address
        self._deadline = time.monotonic() + timeout
        self._backoff = Backoff()
        self._outage: errors.MemoryStoreError | None = None

    def options(self) -> dict[str, Any]:
        """Return the gRPC call options for the next attempt.

        If the server is down, the first attempt fails at once, with an error that says why. Later
        attempts wait for the connection, because grpcio 1.70 completes a reconnect only while some
        call is waiting for it.
        """
        return {"timeout": self._time_left(), "wait_for_ready": self._outage is not None}

    def pause_after(self, failure: grpc.RpcError, *, closed: bool) -> float:
        """Return the seconds to wait before the next attempt, or raise the call's final error."""
        error = translate(failure, self._address)
        if error.code == grpc.StatusCode.CANCELLED and not closed:
            # gRPC cancels a call that reaches a server just as it stops.
            message = f"MemoryStore at {self._address}: UNAVAILABLE: the server cancelled the call"
            error = errors.UnavailableError(message, grpc.StatusCode.UNAVAILABLE, error.reason)
        if (delay := error.retry_after) is not None:
            if fits(delay, time_left := self._time_left()):
                return self._backoff.after_refusal(delay, time_left)
            if self._outage:
                # A refusal says that nothing changed, but an earlier attempt may have been applied.
                error = self._outage
                error.retry_after = delay
        elif isinstance(error, errors.UnavailableError):
            self._outage = error
            if (pause := self._backoff.after_outage()) < self._time_left():
                return pause
        elif isinstance(error, errors.DeadlineExceededError) and self._outage:
            # The time ran out during an outage, whose cause is more useful than the timeout.
            error = self._outage
        raise error from None

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()
