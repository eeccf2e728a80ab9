"""`/api/me/conversations`, where end users download or erase their own conversations.

The two routes are ExportOwner and EraseOwner with an empty request. So the owner is always the
subject of the caller's JWT, and nothing in the URL or the body can name another.
"""

import json
from typing import Any, NamedTuple

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from grpc import StatusCode

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.transport.dispatch import Call, Dispatcher
from memorystore_server.transport.failures import CallFailed

_DOWNLOAD_HEADERS = {
    "Content-Type": "application/json",
    "Content-Disposition": 'attachment; filename="conversations.json"',
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


class OwnConversations:
    """The handlers of the two routes."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def erase(self, request: web.Request) -> web.Response:
        answer = await self._dispatcher.unary(_call(request, "EraseOwner"))
        erased = api.EraseOwnerResponse.FromString(answer)
        return web.json_response({"deleted": erased.conversation_count})

    async def download(self, request: web.Request) -> web.StreamResponse:
        response, document = web.StreamResponse(headers=_DOWNLOAD_HEADERS), _JsonDocument()

        async def write(text: bytes) -> None:
            try:
                await response.prepare(request)
                await response.write(text)
            except ConnectionError:
                raise CallFailed(StatusCode.CANCELLED, "the caller has hung up") from None

        async def send(page: _JsonPage) -> None:
            if text := document.add(page):
                await write(text)

        try:
            call = _call(request, "ExportOwner")
            call.convert = _json_of
            await self._dispatcher.download(call, send)
            await write(document.end())
        except CallFailed:
            # Once the status 200 has been sent, only a cut connection can tell the caller that the
            # file is incomplete.
            if response.prepared and request.transport:
                request.transport.abort()
            raise
        return response


def _call(request: web.Request, rpc: str) -> Call:
    async def empty_request() -> bytes:
        return b""

    def read_headers() -> list[tuple[str, str]]:
        return [(name.lower(), value) for name, value in request.headers.items()]

    return Call("http", rpc, empty_request, read_headers, end_users_only=True)


class _JsonPage(NamedTuple):
    """A page of an export, as pieces of JSON that lack their outer brackets."""

    # The conversation's id and creation time, which tell it from the one before.
    conversation: tuple[str, int]
    heading: bytes
    messages: bytes
    state: bytes


def _json_of(data: bytes) -> _JsonPage:
    page = api.ExportOwnerResponse.FromString(data)
    fields: dict[str, Any] = MessageToDict(page, preserving_proto_field_name=True)
    messages = _without_brackets(fields.pop("messages", []))
    state = _without_brackets(fields.pop("state", []))
    conversation = page.conversation.id, page.conversation.create_time.ToMicroseconds()
    return _JsonPage(conversation, _without_brackets(fields), messages, state)


class _JsonDocument:
    """Writes the pages of an export as one JSON document, without holding more than one page.

        {"conversations": [
        {"conversation": {...}, "system_message": {...}, "messages": [...], "state": [...]},
        ...
        ]}

    A long conversation comes in several pages, which are joined into one object here. "state" is
    left out if there is none.
    """

    def __init__(self) -> None:
        # The id and the creation time of the conversation whose object is still open.
        self._current: tuple[str, int] | None = None
        # Which of its lists is open, and whether that has an element yet.
        self._is_in_state = self._has_elements = False

    def add(self, page: _JsonPage) -> bytes:
        """Return the text that this page adds to the document."""
        text = b""
        if page.conversation != self._current:
            before = b"]},\n" if self._current else b'{"conversations": [\n'
            text = b'%s{%s, "messages": [' % (before, page.heading)
            self._current = page.conversation
            self._is_in_state = self._has_elements = False
        if page.state and not self._is_in_state:
            text += b'], "state": ['
            self._is_in_state, self._has_elements = True, False
        if elements := page.messages or page.state:
            text += b", " + elements if self._has_elements else elements
            self._has_elements = True
        return text

    def end(self) -> bytes:
        return b"]}\n]}\n" if self._current else b'{"conversations": []}\n'


def _without_brackets(value: list[Any] | dict[str, Any]) -> bytes:
    return json.dumps(value, ensure_ascii=False)[1:-1].encode()
