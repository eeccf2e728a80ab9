"""ExportOwner: a person's right to get a copy of their conversations."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.operations.pages import (
    MAX_PAGE_SIZE,
    PAGE_BYTES,
    fill_entries,
    fill_page,
    fill_slots,
    stream_page_bytes,
)
from memorystore_server.store.allowance import memory_of_response
from memorystore_server.store.removal import heads_oldest_first
from memorystore_server.store.state_reader import is_cut_short, state_store_of, whole_state
from memorystore_server.store.store import Store
from memorystore_server.store.views import View, run_on_view


class _Page(NamedTuple):
    """An encoded response, which is empty if there turned out to be nothing to send."""

    data: bytes
    # Where the next page starts, or None if this page is the last. A conversation's messages come
    # first, and continue after a sequence. Its state follows, and continues at a name.
    continues_at: int | bytes | None


async def export_owner(
    store: Store, caller: Caller, request: api.ExportOwnerRequest
) -> AsyncIterator[bytes]:
    owner = caller.required_owner(request.owner)
    exported_log_ids: set[bytes] = set()
    async for listed in heads_oldest_first(store, caller.tenant, owner):
        if listed.log not in exported_log_ids:
            exported_log_ids.add(listed.log)
            async with aclosing(_pages_of(store, caller, listed.key, listed.log)) as pages:
                async for page in pages:
                    yield page
                    del page


async def _pages_of(
    store: Store, caller: Caller, key: Key, log_id: bytes
) -> AsyncGenerator[bytes, None]:
    """Yield one conversation in pages, and stop early if it is deleted or expires meanwhile."""
    place: int | bytes | None = None
    while True:
        size = stream_page_bytes(store, caller)
        if isinstance(place, bytes):
            read = partial(_read_state_page, store, caller, key, log_id, place, size)
        else:
            read = partial(run_on_view, store, caller, _read_page, key, log_id, place, size)
        page = await store.stream_memory.take_for(caller, read, _memory_of)
        try:
            if page.data:
                yield page.data
        finally:
            store.stream_memory.give_back(caller, _memory_of(page))
        if (place := page.continues_at) is None:
            return
        del page


def _memory_of(page: _Page) -> int:
    return memory_of_response(page.data)


async def _read_page(view: View, key: Key, log_id: bytes, after: int | None, size: int) -> _Page:
    """Read the page after a sequence or, given None, the first page, which holds the slots."""
    span = Span(after or 0, MAX_SEQUENCE, MAX_PAGE_SIZE, size)
    # The id may have passed to another owner's conversation, which is no reason to fail the export.
    as_tenant = view._replace(caller=Caller(key.tenant))
    head, (_, rows, slots, _) = await as_tenant.read(key, span, slots=after is None)
    if head is None or head.log_id != log_id:
        return _Page(b"", None)
    view.caller.check_may_touch(head.owner)
    page = api.ExportOwnerResponse()
    describe(page.conversation, key, head, view.defaults)
    fill_slots(page, slots)
    taken = fill_page(page, rows, may_be_empty=bool(slots))
    last = rows[taken - 1][0] if taken else span.after
    if last < head.data.last_sequence:
        return _Page(page.SerializeToString(), last)
    has_state = head.data.state_revision and view.caller.reaches_state
    return _Page(page.SerializeToString(), b"" if has_state else None)


async def _read_state_page(
    store: Store, caller: Caller, key: Key, log_id: bytes, start: bytes, size: int
) -> _Page:
    span = whole_state(MAX_PAGE_SIZE, size)._replace(start=start)
    record, records = await state_store_of(store.engine).scan(key, span)
    is_same_log = record is not None and record.log == log_id
    if not (is_same_log and records and (head := store.visible_head(caller, record))):
        return _Page(b"", None)
    page = api.ExportOwnerResponse()
    describe(page.conversation, key, head, store.defaults)
    taken = await fill_entries(page.state, records, PAGE_BYTES - page.ByteSize())
    has_more = taken < len(records) or is_cut_short(span, records)
    following = span.beyond(records[taken - 1].name).start if has_more else None
    return _Page(page.SerializeToString(), following)
