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


class _Channels:
    """A channel for each event loop, since a gRPC channel works only on the loop that made it.

    So a client can be made at import time, and used under one `asyncio.run` after another.
    """

    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None) -> None:
        self.closed = False
        self._address = address
        self._credentials = credentials
        self._open: dict[asyncio.AbstractEventLoop, tuple[grpc.aio.Channel, MemoryStoreStub]] = {}

    def stub(self) -> MemoryStoreStub:
        if self.closed:
            raise ValueError("the client is closed")
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            for other in list(self._open):
                if other.is_closed():
                    self._open.pop(other, None)
            channel = (
                grpc.aio.secure_channel(self._address, self._credentials, CHANNEL_OPTIONS)
                if self._credentials
                else grpc.aio.insecure_channel(self._address, CHANNEL_OPTIONS)
            )
            self._open[loop] = channel, MemoryStoreStub(channel)
        return self._open[loop][1]

    async def close(self) -> None:
        self.closed = True
        here = self._open.get(asyncio.get_running_loop())
        self._open.clear()  # Those of other loops close as they are collected.
        if here:
            await here[0].close()


class AsyncClient(BaseClient):
    """A connection to a MemoryStore server, for asyncio. Make one and share it between tasks."""

    def _open(self, credentials: grpc.ChannelCredentials | None) -> None:
        self._channels = _Channels(self._address, credentials)

    @property
    def stub(self) -> MemoryStoreAsyncStub:
        """The generated stub: no retries, deadline or typed errors, and `metadata` is yours."""
        return cast("MemoryStoreAsyncStub", self._channels.stub())

    async def close(self) -> None:
        """Close the connection. Watches end, and other calls in flight are cancelled."""
        await self._channels.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _call(self, call: Call[Result]) -> Result:
        attempts = Attempts(self._address, self._timeout)
        while True:
            rpc = rpc_of(self.stub, call.request)
            try:
                response = await rpc(
                    call.request, timeout=attempts.time_left, metadata=self._metadata
                )
            except grpc.RpcError as failure:
                await asyncio.sleep(attempts.pause_after(failure))
            else:
                return call.result(response)

    def _list(self, listing: Listing[Page, Item]) -> AsyncPager[Page, Item]:
        return AsyncPager(listing, self._call)

    async def _stream(self, stream: Stream[Item]) -> AsyncGenerator[Item, None]:
        await self._call(stream.probe)
        position = StreamPosition(stream, self._address)
        while True:
            events = rpc_of(self.stub, stream.request)(position.request, metadata=self._metadata)
            try:
                while (event := await events.read()) is not grpc.aio.EOF:
                    position.advance(event)
                    yield event
            except grpc.RpcError as failure:
                position.raise_unless_resumable(failure)
            except asyncio.CancelledError:
                # gRPC reports a closed channel as if this task had been cancelled.
                task = asyncio.current_task()
                if not (position.resumes and self._channels.closed) or (task and task.cancelling()):
                    raise
            finally:
                events.cancel()
            if not position.resumes:
                return
            await asyncio.sleep(position.pause())
            if self._channels.closed:
                return
