"""The blocking client."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Generic, Self

import grpc

from memorystore._base_client import BaseClient, StreamPosition
from memorystore._connection import CHANNEL_OPTIONS
from memorystore._plans import Call, Item, Listing, Page, Result, Stream, rpc_of
from memorystore._retry import Attempts
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreStub


class Pager(Generic[Page, Item]):
    """The items of a listing, fetched a page at a time. Each page has its own deadline."""

    def __init__(self, listing: Listing[Page, Item], fetch: Callable[[Call[Page]], Page]) -> None:
        self._listing = listing
        self._fetch = fetch

    def pages(self) -> Iterator[Page]:
        """Iterate over the whole responses instead."""
        call: Call[Page] | None = self._listing.first()
        while call:
            page = self._fetch(call)
            call = self._listing.after(page)
            yield page

    def __iter__(self) -> Iterator[Item]:
        for page in self.pages():
            yield from self._listing.items(page)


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
        """The generated stub: no retries, deadline or typed errors, and `metadata` is yours."""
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
        rpc = rpc_of(self._stub, call.request)
        attempts = Attempts(self._address, self._timeout)
        while True:
            try:
                response = rpc(call.request, metadata=self._metadata, **attempts.options())
            except grpc.RpcError as failure:
                time.sleep(attempts.pause_after(failure, closed=self._closed.is_set()))
            else:
                return call.result(response)

    def _list(self, listing: Listing[Page, Item]) -> Pager[Page, Item]:
        return Pager(listing, self._call)

    def _stream(self, stream: Stream[Item]) -> Generator[Item, None, None]:
        self._call(stream.probe)
        rpc = rpc_of(self._stub, stream.request)
        position = StreamPosition(stream, self._address)
        while True:
            events = rpc(position.request, metadata=self._metadata, wait_for_ready=position.resumes)
            try:
                for event in events:
                    position.advance(event)
                    yield event
            except grpc.RpcError as failure:
                position.raise_unless_resumable(failure)
            finally:
                events.cancel()
            if not position.resumes or self._closed.wait(position.pause()):
                return
