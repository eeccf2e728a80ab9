"""The RPCs that show conversations and logs as they are stored."""

import asyncio

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server import formats
from memorystore_server.engines.protocol import MAX_SEQUENCE, Position, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.model.validation import check_at_least, check_format
from memorystore_server.operations.pages import (
    PAGE_BYTES,
    PageTokens,
    fill_page,
    fill_slots,
    page_size,
)
from memorystore_server.store.store import Store


async def get_conversation(
    store: Store, caller: Caller, request: api.GetConversationRequest
) -> api.GetConversationResponse:
    key = caller.key(request.conversation_id)
    state = store.visible(caller, (await store.engine.read(key)).head)
    response = api.GetConversationResponse()
    describe(response.conversation, key, state, store.defaults)
    return response


async def list_messages(
    store: Store, caller: Caller, request: api.ListMessagesRequest
) -> api.ListMessagesResponse:
    key = caller.key(request.conversation_id)
    check_at_least("after_sequence", request.after_sequence, 0)
    check_format("format", request.format)
    size, newest_first = page_size(request.page_size), request.newest_first
    tokens = PageTokens("<16sQQ", key.id, request.after_sequence, newest_first)
    log, after, through = None, request.after_sequence, MAX_SEQUENCE
    if request.page_token:
        log, after, through = tokens.read(request.page_token)

    # One row more than the page tells whether another page follows.
    after, through = min(after, MAX_SEQUENCE), min(through, MAX_SEQUENCE)
    span = Span(after, through, size + 1, PAGE_BYTES, newest_first)
    head, rows, slots, _ = await store.engine.read(key, span, slots=log is None)
    state = store.visible(caller, head)
    response = api.ListMessagesResponse()
    describe(response.conversation, key, state, store.defaults)
    if state is None or log not in (None, state.log):
        rows, slots = [], b""
    fill_slots(response, slots)
    fill_page(response, rows[:size], may_be_empty=bool(slots))
    if request.format:
        await asyncio.to_thread(_render, response, request.format, newest_first)

    if taken := len(response.messages):
        last = rows[taken - 1][0]
        after, through = (after, last - 1) if newest_first else (last, through)
    may_have_more = taken < len(rows) or sum(len(data) for _, data in rows) >= PAGE_BYTES
    if state and may_have_more and max(after + 1, state.floor) <= min(through, state.etag.sequence):
        response.next_page_token = tokens.make(state.log, after, through)
    return response


def _render(page: api.ListMessagesResponse, format: str, newest_first: bool) -> None:
    """Render a page, with as many fewer messages as it takes to stay within its bytes."""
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
    tokens = PageTokens("<q16s", owner)
    after = Position(*tokens.read(request.page_token)) if request.page_token else None
    response = api.ListConversationsResponse()
    room = PAGE_BYTES
    while True:
        heads = await store.engine.list_heads(
            caller.tenant, owner or None, after=after, newest_first=True, limit=size + 1
        )
        for head in heads:
            if state := store.visible(caller, head):
                describe(added := response.conversations.add(), head.key, state, store.defaults)
                room -= added.ByteSize() + 8
                if after and (len(response.conversations) > size or room < 0):
                    del response.conversations[-1]
                    response.next_page_token = tokens.make(*after)
                    return response
            after = Position(head.active_time, head.log)
        if len(heads) <= size:
            return response
