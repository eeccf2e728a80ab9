"""The RPCs that list what is stored, page by page: a log's messages, and conversations."""

import asyncio
from typing import NamedTuple

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server import formats
from memorystore_server.engines.protocol import MAX_SEQUENCE, Position, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.model.rows import size_of
from memorystore_server.model.validation import check_at_least, check_format
from memorystore_server.operations.pages import (
    DEFAULT_PAGE_SIZE,
    PAGE_BYTES,
    PageTokens,
    fill_page,
    fill_slots,
    page_size,
)
from memorystore_server.store.store import Store
from memorystore_server.store.views import View, run_on_view

# What protobuf adds, at most, around each element of a repeated field.
_FRAMING_BYTES = 8
# A page of the default size takes one read. A head may hold 100 KiB, so no read fetches more.
_HEADS_PER_READ = DEFAULT_PAGE_SIZE + 1
# Other calls get to run before each head that is larger than this.
_SMALL_HEAD_BYTES = 2 << 10


class _LogCursor(NamedTuple):
    """The messages that are still to be listed: those with `after < sequence <= through`."""

    # None on the first page. Later pages list nothing if the conversation was deleted and another
    # took its id, since that one has another log id.
    log_id: bytes | None
    after: int
    through: int


_LOG_CURSOR_LAYOUT = "<16sQQ"
_POSITION_LAYOUT = "<q16s"


async def list_messages(store: Store, caller: Caller, request: api.ListMessagesRequest) -> bytes:
    return await run_on_view(store, caller, _page_of_messages, request)


async def _page_of_messages(view: View, request: api.ListMessagesRequest) -> bytes:
    key = view.caller.key(request.conversation_id)
    check_at_least("after_sequence", request.after_sequence, 0)
    check_format("format", request.format)
    size, newest_first = page_size(request.page_size), request.newest_first
    tokens = PageTokens(_LOG_CURSOR_LAYOUT, key.id, request.after_sequence, newest_first)
    cursor = _LogCursor(None, request.after_sequence, MAX_SEQUENCE)
    if request.page_token:
        cursor = _LogCursor(*tokens.read(request.page_token))

    after, through = min(cursor.after, MAX_SEQUENCE), min(cursor.through, MAX_SEQUENCE)
    # Reading one row more than the page holds shows whether another page follows.
    span = Span(after, through, size + 1, PAGE_BYTES, newest_first)
    head, (_, rows, slots, _) = await view.read(key, span, slots=cursor.log_id is None)
    response = api.ListMessagesResponse()
    describe(response.conversation, key, head, view.defaults)
    if head is None or cursor.log_id not in (None, head.log_id):
        rows, slots = [], b""
    fill_slots(response, slots)
    fill_page(response, rows[:size], may_be_empty=bool(slots))
    if request.format:
        _render(response, request.format, newest_first)

    if taken := len(response.messages):
        last, _ = rows[taken - 1]
        after, through = (after, last - 1) if newest_first else (last, through)
    may_have_more = taken < len(rows) or size_of(rows) >= PAGE_BYTES
    if head and may_have_more and max(after + 1, head.floor) <= min(through, head.etag.sequence):
        response.next_page_token = tokens.make(*_LogCursor(head.log_id, after, through))
    return response.SerializeToString()


def _render(page: api.ListMessagesResponse, format: str, newest_first: bool) -> None:
    """Add the page's messages as a provider's JSON. If that makes it too large, halve the page."""
    while True:
        messages = page.messages[::-1] if newest_first else page.messages
        page.rendered_json = formats.render_log(format, messages)
        if len(messages) <= 1 or page.ByteSize() < PAGE_BYTES:
            return
        del page.messages[len(messages) // 2 :]


async def list_conversations(
    store: Store, caller: Caller, request: api.ListConversationsRequest
) -> api.ListConversationsResponse:
    owner = caller.owner(request.owner)
    size = page_size(request.page_size)
    tokens = PageTokens(_POSITION_LAYOUT, owner)
    after = Position(*tokens.read(request.page_token)) if request.page_token else None
    response = api.ListConversationsResponse()
    room = PAGE_BYTES
    limit = min(size + 1, _HEADS_PER_READ)
    # Expired conversations are skipped, so even a short page may take several reads.
    while True:
        records = await store.engine.list_heads(
            caller.tenant, owner or None, after=after, newest_first=True, limit=limit
        )
        for record in records:
            if len(record.data) > _SMALL_HEAD_BYTES:
                await asyncio.sleep(0)
            if head := store.live_head(record):  # A damaged one too, so that it can be deleted.
                caller.check_may_touch(head.owner)
                describe(added := response.conversations.add(), record.key, head, store.defaults)
                room -= added.ByteSize() + _FRAMING_BYTES
                if after and (len(response.conversations) > size or room < 0):
                    # This conversation does not fit, so the next page starts with it.
                    del response.conversations[-1]
                    response.next_page_token = tokens.make(*after)
                    return response
            after = Position(record.active_time, record.log)
        if len(records) < limit:
            return response
        limit = _HEADS_PER_READ
