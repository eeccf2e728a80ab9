"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Generic, Self, cast

import grpc

from memorystore._base_client import BaseClient, StreamPosition
from memorystore._connection import CHANNEL_OPTIONS
from memorystore._plans import Call, Item, Listing, Page, Result, Stream, rpc_of
from memorystore._retry import Attempts
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreStub

if TYPE_CHECKING:
    from memorystore.v1.memory_store_pb2_grpc import MemoryStoreAsyncStub


class AsyncPager(Generic[Page, Item]):
    """The items of a listing, fetched a page at a time. Each page has its own deadline."""

    def __init__(
        self, listing: Listing[Page, Item], fetch: Callable[[Call[Page]], Awaitable[Page]]
    ) -> None:
        self._listing = listing
        self._fetch = fetch

    async def pages(self) -> AsyncIterator[Page]:
        """Iterate over the whole responses instead."""
        call: Call[Page] | None = self._listing.first()
        while call:
            page = await self._fetch(call)
            call = self._listing.after(page)
            yield page

    async def __aiter__(self) -> AsyncIterator[Item]:
        async for page in self.pages():
            for item in self._listing.items(page):
                yield item


class _Link:
    """A channel, its stub and its open streams."""

    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None) -> None:
        self._channel = (
            grpc.aio.secure_channel(address, credentials, CHANNEL_OPTIONS)
            if credentials
            else grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self.stub = MemoryStoreStub(self._channel)
        self.streams: set[grpc.aio.Call] = set()

    async def close(self) -> None:
        for stream in self.streams:  # grpcio 1.70 leaves them waiting when the channel closes.
            stream.cancel()
        await self._channel.close()


class _Links:
    """A link for each event loop, since a gRPC channel works only on the loop that made it.

    So a client can be made at import time, and used under one `asyncio.run` after another.
    """

    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None) -> None:
        self.closed = False
        self._address = address
        self._credentials = credentials
        self._by_loop: dict[asyncio.AbstractEventLoop, _Link] = {}

    def current(self) -> _Link:
        if self.closed:
            raise ValueError("the client is closed")
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            for other in list(self._by_loop):
                if other.is_closed():
                    self._by_loop.pop(other, None)
            self._by_loop[loop] = _Link(self._address, self._credentials)
        return self._by_loop[loop]

    async def close(self) -> None:
        self.closed = True
        links, self._by_loop = self._by_loop, {}
        for loop, link in links.items():
            if loop is asyncio.get_running_loop():
                await link.close()
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(link.close(), loop)


class AsyncClient(BaseClient):
    """A connection to a MemoryStore server, for asyncio. Make one and share it between tasks."""

    def _open(self, credentials: grpc.ChannelCredentials | None) -> None:
        self._links = _Links(self._address, credentials)

    @property
    def stub(self) -> MemoryStoreAsyncStub:
        """The generated stub: no retries, deadline or typed errors, and `metadata` is yours."""
        return cast("MemoryStoreAsyncStub", self._links.current().stub)

    async def close(self) -> None:
        """Close the connection. Watches end, and other calls in flight are cancelled."""
        await self._links.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _call(self, call: Call[Result]) -> Result:
        attempts = Attempts(self._address, self._timeout)
        while True:
            rpc = rpc_of(self.stub, call.request)
            try:
                response = await rpc(call.request, metadata=self._metadata, **attempts.options())
            except grpc.RpcError as failure:
                await asyncio.sleep(attempts.pause_after(failure, closed=self._links.closed))
            else:
                return call.result(response)

    def _list(self, listing: Listing[Page, Item]) -> AsyncPager[Page, Item]:
        return AsyncPager(listing, self._call)

    async def _stream(self, stream: Stream[Item]) -> AsyncGenerator[Item, None]:
        await self._call(stream.probe)
        position = StreamPosition(stream, self._address)
        while True:
            link = self._links.current()
            rpc = rpc_of(link.stub, stream.request)
            events = rpc(position.request, metadata=self._metadata, wait_for_ready=position.resumes)
            link.streams.add(events)
            try:
                while (event := await events.read()) is not grpc.aio.EOF:
                    position.advance(event)
                    yield event
            except grpc.RpcError as failure:
                position.raise_unless_resumable(failure)
            except asyncio.CancelledError:
                # gRPC reports a cancelled stream as if this task had been cancelled.
                task = asyncio.current_task()
                if not (position.resumes and self._links.closed) or (task and task.cancelling()):
                    raise
            finally:
                link.streams.discard(events)
                events.cancel()
            if not position.resumes:
                return
            await asyncio.sleep(position.pause())
            if self._links.closed:
                return
