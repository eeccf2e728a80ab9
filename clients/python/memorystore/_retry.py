"""Turning gRPC failures into typed errors, and deciding when to try again."""

import random
import time
from collections.abc import Iterator
from typing import Any

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status

from memorystore import errors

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
}
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0


def translate(failure: grpc.RpcError, address: str) -> errors.MemoryStoreError:
    """Return the typed error for a failed gRPC call."""
    code, reason = failure.code(), _reason(failure)
    message = f"MemoryStore at {address}: {reason or code.name}: {failure.details()}"
    return _ERROR_TYPES.get(code, errors.MemoryStoreError)(message, code, reason)


def _reason(failure: grpc.RpcError) -> str:
    """Return the reason in the failure's `ErrorInfo` detail, or "" if there is no such detail."""
    trailers: dict[str, bytes] = dict(tuple(failure.trailing_metadata() or ()))  # type: ignore[arg-type]
    info = ErrorInfo()
    for detail in Status.FromString(trailers.get("grpc-status-details-bin", b"")).details:
        if detail.Unpack(info):
            break
    return str(info.reason)


def pauses() -> Iterator[float]:
    """Yield backoff delays in seconds: exponential, with jitter so clients retry out of step."""
    ceiling = _FIRST_PAUSE
    while True:
        yield random.uniform(ceiling / 2, ceiling)
        ceiling = min(2 * ceiling, _LONGEST_PAUSE)


class Attempts:
    """The retry policy of one call: repeat it while the server is unavailable, until a deadline."""

    def __init__(self, address: str, timeout: float) -> None:
        self._address = address
        self._deadline = time.monotonic() + timeout
        self._pauses = pauses()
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
        if isinstance(error, errors.UnavailableError):
            self._outage = error
            if (pause := next(self._pauses)) < self._time_left():
                return pause
        elif isinstance(error, errors.DeadlineExceededError) and self._outage:
            # The time ran out during an outage, whose cause is more useful than the timeout.
            error = self._outage
        raise error from None

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()
