"""The one path from a request, on any protocol, to its operation."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from grpc import StatusCode

from memorystore_server.auth import Credentials
from memorystore_server.contract import SERVICE, is_write
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.monitoring.calls import FinishedCall, ReadHeaders
from memorystore_server.operations.registry import OPERATIONS, Operation
from memorystore_server.store.store import Store
from memorystore_server.transport.failures import failure_of
from memorystore_server.transport.parsing import parser_of

# Sends one response of a streaming RPC to the caller.
Send = Callable[[Any], Awaitable[None]]

# Every caller of a server that requires no credentials.
_ANYONE = Caller()


@dataclass(slots=True)
class Call:
    """One request, as a protocol hands it to the dispatcher."""

    # "grpc" or "http".
    protocol: str
    # The RPC's name in the contract, such as "AppendMessages".
    rpc: str
    # Bytes are parsed only once the call is within the limits and its credential is accepted.
    request: bytes | Message
    read_headers: ReadHeaders
    # Demand an end user's JWT, even on a server that requires no credentials.
    end_users_only: bool = False


class _Rpc(NamedTuple):
    """What the dispatcher needs to know about one RPC of the contract."""

    operation: Operation
    parse: Callable[[bytes], Any]
    is_write: bool

    @classmethod
    def of(cls, method: MethodDescriptor) -> Self:
        return cls(OPERATIONS[method.name], parser_of(method.input_type), is_write(method))


@dataclass(slots=True)
class _Limit:
    """How many calls, or streams, may be in progress at once, and how many are."""

    # "calls" or "streams", as in the flags `--max-calls` and `--max-streams`.
    name: str
    most: int
    in_progress: int = 0

    def refusal(self) -> StoreError:
        return StoreError(
            Reason.OVERLOADED,
            f"too many {self.name} are in progress; try again later, or raise --max-{self.name}",
        )


class Dispatcher:
    """Runs calls, with the same guards whichever protocol carried them.

    For each call it checks the limit on calls in progress, identifies the caller, parses the
    request and runs the operation. It turns any error into a `CallFailed`, and reports the outcome
    to metrics and traces. All that is left to a protocol is to build a `Call`, and to encode the
    response or the failure.
    """

    def __init__(self, store: Store, credentials: Credentials) -> None:
        self._store = store
        self._credentials = credentials
        self._rpcs = {method.name: _Rpc.of(method) for method in SERVICE.methods}
        self._calls = _Limit("calls", store.config.max_calls)
        self._streams = _Limit("streams", store.config.max_streams)
        self._stream_tasks: set[asyncio.Task[Any]] = set()
        self._is_stopping = False
        # These are called as each call ends. They must not raise.
        self.on_call: list[Callable[[FinishedCall], None]] = []

    def unary(self, call: Call) -> Awaitable[Any]:
        """Run an RPC that has one response, and return that response."""
        return self._run(call, self._calls, None)

    async def stream(self, call: Call, send: Send) -> None:
        """Run a streaming RPC. It counts against `--max-streams`, and `end_streams` ends it."""
        task = asyncio.current_task()
        assert task is not None
        self._stream_tasks.add(task)
        try:
            await self._run(call, self._streams, send)
        finally:
            self._stream_tasks.discard(task)

    async def download(self, call: Call, send: Send) -> None:
        """Run a streaming RPC whose responses the caller receives as one file.

        A browser cannot resume such a file. So, like a unary call, a download may finish while the
        server is stopping, and it counts against `--max-calls`.
        """
        await self._run(call, self._calls, send)

    def end_streams(self) -> None:
        """End all streams with UNAVAILABLE, because the server is stopping.

        A watch never ends by itself, and would delay the shutdown. Its client will resume it.
        """
        self._is_stopping = True
        for task in self._stream_tasks:
            task.cancel()

    async def _run(self, call: Call, limit: _Limit, send: Send | None) -> Any:
        store, rpc = self._store, self._rpcs[call.rpc]
        code, started = StatusCode.CANCELLED, time.perf_counter()
        limit.in_progress += 1
        store.throttle.calls += 1
        try:
            if limit.in_progress > limit.most:
                raise limit.refusal()
            needs_credential = self._credentials.are_required or call.end_users_only
            caller = await self._identify(call, rpc) if needs_credential else _ANYONE
            request = rpc.parse(call.request) if isinstance(call.request, bytes) else call.request
            if send is None:
                response = await rpc.operation(store, caller, request)
                code = StatusCode.OK
                return response
            async with aclosing(rpc.operation(store, caller, request)) as responses:
                async for response in responses:
                    if needs_credential:
                        # A stream can outlive its credential: keys are revoked and tokens expire.
                        await self._identify(call, rpc)
                    await send(response)
                    del response  # A watch may be idle for hours, and should hold no messages.
            code = StatusCode.OK
        except asyncio.CancelledError:
            if not (self._is_stopping and limit is self._streams):
                raise  # The caller has hung up, or the call's deadline has passed.
            failure = failure_of(StoreError(Reason.STORAGE_UNAVAILABLE, "the server is stopping"))
            code = failure.code
            raise failure from None
        except Exception as error:
            failure = failure_of(error)
            code = failure.code
            raise failure from None
        finally:
            limit.in_progress -= 1
            for observe in self.on_call:
                observe(FinishedCall(call.protocol, call.rpc, code, started, call.read_headers))

    async def _identify(self, call: Call, rpc: _Rpc) -> Caller:
        """Return who is calling, provided that their credential allows this RPC."""
        found = [value for name, value in call.read_headers() or () if name == "authorization"]
        # With two such headers, a proxy in front might have checked one and we the other.
        caller = await self._credentials.identify(str(found[0]) if len(found) == 1 else "")
        if call.end_users_only and caller.user is None:
            raise StoreError(Reason.NOT_ALLOWED, "this route takes an end user's token, not a key")
        if rpc.is_write:
            caller.check_may_write()
        return caller
