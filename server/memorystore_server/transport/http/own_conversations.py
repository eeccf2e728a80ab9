"""`/api/me/conversations`. The owner is the token's subject, and nothing else is read."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToDict

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.auth import Credentials
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.operations.owners import erase_owner, export_owner
from memorystore_server.store.store import Store
from memorystore_server.transport.grpc.statuses import overloaded

_DOWNLOAD_HEADERS = {
    "Content-Type": "application/json",
    "Content-Disposition": 'attachment; filename="conversations.json"',
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class OwnConversations:
    def __init__(self, store: Store, credentials: Credentials) -> None:
        self._store = store
        self._credentials = credentials
        self._calls = 0

    async def erase(self, request: web.Request) -> web.Response:
        caller = await self._end_user(request)
        with self._counted():
            erased = await erase_owner(self._store, caller, api.EraseOwnerRequest())
        return web.json_response({"deleted": erased.conversation_count})

    async def download(self, request: web.Request) -> web.StreamResponse:
        caller = await self._end_user(request)
        response = web.StreamResponse(headers=_DOWNLOAD_HEADERS)
        pages = export_owner(self._store, caller, api.ExportOwnerRequest())
        try:
            with self._counted():
                async with aclosing(_as_json(pages)) as pieces:
                    async for piece in pieces:
                        await self._end_user(request)  # The token may have expired meanwhile.
                        await response.prepare(request)
                        await response.write(piece.encode())
        except Exception:
            # It is too late for a status. A cut connection tells that the file is not whole.
            if response.prepared and request.transport:
                request.transport.abort()
            raise
        return response

    async def _end_user(self, request: web.Request) -> Caller:
        found = request.headers.getall("Authorization", [])
        caller = await self._credentials.identify(found[0] if len(found) == 1 else "")
        if caller.user is None:
            raise StoreError(Reason.NOT_ALLOWED, "this route takes an end user's token, not a key")
        return caller

    @contextmanager
    def _counted(self) -> Iterator[None]:
        if self._calls >= self._store.config.max_calls:
            raise overloaded("calls", "--max-calls")
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1


async def _as_json(pages: AsyncIterator[api.ExportOwnerResponse]) -> AsyncGenerator[str]:
    """Join the pages of each conversation into one object, holding only one page at a time."""
    current, has_messages = None, False
    async for page in pages:
        fields, messages = await asyncio.to_thread(_render, page)
        identity = page.conversation.id, page.conversation.create_time.ToMicroseconds()
        if identity != current:
            before = "]},\n" if current else '{"conversations": [\n'
            current, has_messages = identity, bool(messages)
            yield f'{before}{{{fields}, "messages": [{messages}'
        elif messages:
            yield f", {messages}" if has_messages else messages
            has_messages = True
    yield "]}\n]}\n" if current else '{"conversations": []}\n'


def _render(page: api.ExportOwnerResponse) -> tuple[str, str]:
    """Return the page's other fields and its messages, each without its brackets."""
    fields: dict[str, Any] = MessageToDict(page, preserving_proto_field_name=True)
    messages = json.dumps(fields.pop("messages", []), ensure_ascii=False)
    return json.dumps(fields, ensure_ascii=False)[1:-1], messages[1:-1]
