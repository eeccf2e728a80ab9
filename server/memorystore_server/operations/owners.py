"""ExportOwner: a person's right to get a copy of their conversations."""

from collections.abc import AsyncIterator

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, HeadRecord, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.operations.pages import MAX_PAGE_SIZE, PAGE_BYTES, fill_page, fill_slots
from memorystore_server.store.removal import heads_oldest_first
from memorystore_server.store.store import Store


async def export_owner(
    store: Store, caller: Caller, request: api.ExportOwnerRequest
) -> AsyncIterator[api.ExportOwnerResponse]:
    owner = caller.required_owner(request.owner)
    exported_log_ids: set[bytes] = set()
    async for listed in heads_oldest_first(store, caller.tenant, owner):
        if listed.log not in exported_log_ids:
            exported_log_ids.add(listed.log)
            async for page in _pages_of(store, caller, listed):
                yield page


async def _pages_of(
    store: Store, caller: Caller, listed: HeadRecord
) -> AsyncIterator[api.ExportOwnerResponse]:
    """Yield one conversation in pages, and stop early if it is deleted or expires meanwhile."""
    after, is_first = 0, True
    while True:
        span = Span(after, MAX_SEQUENCE, MAX_PAGE_SIZE, PAGE_BYTES)
        record, rows, slots, _ = await store.engine.read(listed.key, span, slots=is_first)
        if record is None or record.log != listed.log:
            return
        if not (head := store.visible_head(caller, record)):
            return
        page = api.ExportOwnerResponse()
        describe(page.conversation, listed.key, head, store.defaults)
        fill_slots(page, slots)
        if taken := fill_page(page, rows, may_be_empty=bool(slots)):
            after, _ = rows[taken - 1]
        yield page
        if after >= head.data.last_sequence:
            return
        is_first = False
