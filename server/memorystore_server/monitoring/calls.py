"""What the dispatcher tells metrics and traces about each call."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from grpc import StatusCode

# Returns a request's headers as pairs, with the names in lower case. It is a function because
# building the pairs takes time, and most calls never need them.
ReadHeaders = Callable[[], Iterable[tuple[str, str | bytes]] | None]


class FinishedCall(NamedTuple):
    """A call that has just ended. It holds nothing of the request or the response."""

    protocol: str
    rpc: str
    code: StatusCode
    # The value of `time.perf_counter()` when the call began.
    started: float
    read_headers: ReadHeaders
