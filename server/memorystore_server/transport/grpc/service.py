"""The MemoryStore service. Its handlers are made from the descriptor, so all are guarded alike."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.auth import Credentials
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.operations.registry import OPERATIONS
from memorystore_server.store.store import Store
from memorystore_server.transport.grpc.statuses import abort, code_of, overloaded
from memorystore_server.transport.parsing import parser_of

SERVICE = api.DESCRIPTOR.services_by_name["MemoryStore"]
Context = grpc.aio.ServicerContext[bytes, bytes]
# Takes the RPC's name, the call, its outcome, and `time.perf_counter()` at its start.
Observer = Callable[[str, Context, grpc.StatusCode, float], None]

_ANYONE = Caller()
_OK, _CANCELLED = grpc.StatusCode.OK, grpc.StatusCode.CANCELLED


class Service:
    def __init__(self, store: Store, credentials: Credentials) -> None:
        self._store = store
        self._credentials = credentials
        self._calls = 0
        self._streams: set[asyncio.Task[Any] | None] = set()
        self._is_stopping = False
        # Each is called as a call ends. It must not raise.
        self.on_call: list[Observer] = []

    def handler(self) -> grpc.GenericRpcHandler:
        handlers = {
            method.name: self._stream(method) if method.server_streaming else self._unary(method)
            for method in SERVICE.methods
        }
        return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)

    def end_streams(self) -> None:
        """A watch never ends by itself, and would hold a shutdown up. Its client resumes it."""
        self._is_stopping = True
        for task in self._streams:
            if task:
                task.cancel()

    def _unary(self, method: MethodDescriptor) -> "grpc.RpcMethodHandler[bytes, bytes]":
        store, operation, max_calls = (
            self._store,
            OPERATIONS[method.name],
            self._store.config.max_calls,
        )
        parse, is_write = parser_of(method.input_type), _is_write(method)
        name, observers = method.name, self.on_call
        anyone = None if self._credentials.are_required else _ANYONE

        async def handle(data: bytes, context: Context) -> bytes:
            code, started = _CANCELLED, time.perf_counter() if observers else 0.0
            self._calls += 1
            store.pacer.calls += 1
            try:
                if self._calls > max_calls:
                    raise overloaded("calls", "--max-calls")
                caller = anyone or await self._admit(context, is_write)
                response = await operation(store, caller, parse(data))
                serialized: bytes = response.SerializeToString()
                code = _OK
                return serialized
            except Exception as error:
                code = code_of(error)
                await abort(context, error)
            finally:
                self._calls -= 1
                for observe in observers:
                    observe(name, context, code, started)

        return grpc.unary_unary_rpc_method_handler(handle)

    def _stream(self, method: MethodDescriptor) -> "grpc.RpcMethodHandler[bytes, bytes]":
        store, operation = self._store, OPERATIONS[method.name]
        parse, is_write = parser_of(method.input_type), _is_write(method)

        async def handle(data: bytes, context: Context) -> None:
            code, started = _CANCELLED, time.perf_counter()
            self._streams.add(task := asyncio.current_task())
            try:
                if len(self._streams) > store.config.max_streams:
                    raise overloaded("streams", "--max-streams")
                caller = await self._admit(context, is_write)
                async with aclosing(operation(store, caller, parse(data))) as events:
                    async for event in events:
                        # A key may have been revoked, or a token have expired, since the last.
                        await self._admit(context, is_write)
                        await context.write(event.SerializeToString())
                code = _OK
            except asyncio.CancelledError:
                if not self._is_stopping or context.done():
                    raise
                code = grpc.StatusCode.UNAVAILABLE
                await abort(
                    context, StoreError(Reason.STORAGE_UNAVAILABLE, "the server is stopping")
                )
            except Exception as error:
                code = code_of(error)
                await abort(context, error)
            finally:
                self._streams.discard(task)
                for observe in self.on_call:
                    observe(method.name, context, code, started)

        return grpc.unary_stream_rpc_method_handler(handle)

    async def _admit(self, context: Context, is_write: bool) -> Caller:
        if not self._credentials.are_required:
            return _ANYONE
        found = [v for name, v in context.invocation_metadata() or () if name == "authorization"]
        caller = await self._credentials.identify(str(found[0]) if len(found) == 1 else "")
        if is_write:
            caller.check_may_write()
        return caller


def _is_write(method: MethodDescriptor) -> bool:
    """An RPC counts as a write unless the contract says that it has no side effects."""
    return bool(method.GetOptions().idempotency_level != MethodOptions.NO_SIDE_EFFECTS)
