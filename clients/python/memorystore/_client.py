"""The blocking client."""

import threading
from collections.abc import Generator
from typing import Self

import grpc

from memorystore._base_client import LIST_FEATURES, BaseClient, StreamCursor, finish
from memorystore._connection import CHANNEL_OPTIONS
from memorystore._pagers import Pager
from memorystore._plans import Call, Item, Listing, Page, Result, Stream, rpc_of
from memorystore._retry import Attempts, closed_error
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreStub


class Client(BaseClient):
    """A connection to a MemoryStore server. Make one and share it between threads."""

    def _open(self, credentials: grpc.ChannelCredentials | None) -> None:
        self._channel = (
            grpc.secure_channel(self._address, credentials, CHANNEL_OPTIONS)
            if credentials
            else grpc.insecure_channel(self._address, CHANNEL_OPTIONS)
        )
        self._stub = MemoryStoreStub(self._channel)
        self._closed = threading.Event()

    @property
    def stub(self) -> MemoryStoreStub:
        """The generated stub. It has no retries, deadline or typed errors; pass it `metadata`."""
        return self._stub

    def close(self) -> None:
        """Close the connection. Watches end, and other calls in flight fail."""
        self._closed.set()
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, call: Call[Result]) -> Result:
        attempts = Attempts(self._address, self._timeout)
        if self._features.unconfirmed(call.request):
            with self._features.confirming(call.request) as features:
                features.update(self._send(LIST_FEATURES, attempts))
        return self._send(call, attempts)

    def _send(self, call: Call[Result], attempts: Attempts) -> Result:
        rpc = rpc_of(self._stub, call.request)
        while True:
            try:
                response = rpc(call.request, metadata=self._metadata, **attempts.options())
            except grpc.RpcError as failure:
                pause = attempts.pause_after(failure, closed=self._closed.is_set())
            else:
                return finish(call, response)
            if self._closed.wait(pause):
                raise closed_error(self._address)

    def _list(self, listing: Listing[Page, Item]) -> Pager[Page, Item]:
        return Pager(listing, self._call)

    def _stream(self, stream: Stream[Item]) -> Generator[Item, None, None]:
        attempts = Attempts(self._address, self._timeout)
        self._send(stream.probe, attempts)
        rpc = rpc_of(self._stub, stream.request)
        cursor = StreamCursor(stream, self._address, attempts)
        while True:
            events = rpc(cursor.request, metadata=self._metadata, wait_for_ready=cursor.resumes)
            try:
                for event in events:
                    cursor.advance(event)
                    yield event
            except grpc.RpcError as failure:
                pause = cursor.pause_after(failure)
            else:
                if not cursor.resumes:
                    return
                pause = cursor.pause_after_end()
            finally:
                events.cancel()
            if self._closed.wait(pause):
                if cursor.resumes:
                    return
                raise closed_error(self._address)
