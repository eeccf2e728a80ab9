"""An owner's rights: to a copy of their conversations, and to have them erased."""

from collections.abc import AsyncIterator

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, HeadRecord, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.head import describe
from memorystore_server.model.storage_pb2 import Head
from memorystore_server.operations.pages import PAGE_BYTES, PAGE_MOST, fill_page, fill_slots
from memorystore_server.store.removal import PURGE_SHARE, heads_oldest_first, purge, remove_log
from memorystore_server.store.store import Store


async def export_owner(
    store: Store, caller: Caller, request: api.ExportOwnerRequest
) -> AsyncIterator[api.ExportOwnerResponse]:
    exported: set[bytes] = set()
    async for head in heads_oldest_first(
        store, caller.tenant, caller.required_owner(request.owner)
    ):
        if head.log not in exported:
            exported.add(head.log)
            async for response in _export(store, caller, head):
                yield response


async def _export(
    store: Store, caller: Caller, listed: HeadRecord
) -> AsyncIterator[api.ExportOwnerResponse]:
    after, is_first = 0, True
    while True:
        span = Span(after, MAX_SEQUENCE, PAGE_MOST, PAGE_BYTES)
        head, rows, slots, _ = await store.engine.read(listed.key, span, slots=is_first)
        if head is None or head.log != listed.log or not (state := store.visible(caller, head)):
            return
        response = api.ExportOwnerResponse()
        describe(response.conversation, listed.key, state, store.defaults)
        fill_slots(response, slots)
        if taken := fill_page(response, rows, may_be_empty=bool(slots)):
            after = rows[taken - 1][0]
        yield response
        if after >= state.head.last_sequence:
            return
        is_first = False


async def erase_owner(
    store: Store, caller: Caller, request: api.EraseOwnerRequest
) -> api.EraseOwnerResponse:
    owner = caller.required_owner(request.owner)
    count = 0
    families: set[bytes] | None = None
    # After the first pass, further ones take only forks that were made while it ran.
    while found := await _owned_logs(store, caller.tenant, owner, families):
        families = (families or set()) | {family for _, family in found.values()}
        count += await _remove_all(store, [(key, log) for log, (key, _) in found.items()])
    await purge(store)
    await store.engine.scrub()
    return api.EraseOwnerResponse(conversation_count=count)


async def _owned_logs(
    store: Store, tenant: str, owner: str, forked_from: set[bytes] | None
) -> dict[bytes, tuple[Key, bytes]]:
    """Return the key and the family of each log."""
    found = {}
    async for head in heads_oldest_first(store, tenant, owner):
        origin = Head.FromString(head.data).origin
        if forked_from is None or origin in forked_from:
            found[head.log] = head.key, origin or head.log
    return found


async def _remove_all(store: Store, logs: list[tuple[Key, bytes]]) -> int:
    count = 0

    async def remove_one() -> bool:
        nonlocal count
        count += await remove_log(store, *logs.pop())
        return bool(logs)

    await store.pacer.repeat(remove_one, PURGE_SHARE)
    return count
