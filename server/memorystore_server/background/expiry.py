"""Removing what has outlived its time: by ttl, by retention, and old receipts."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from memorystore_server.engines.protocol import RECEIPT_SECONDS, HeadRecord
from memorystore_server.model.clock import SECOND
from memorystore_server.model.head import State
from memorystore_server.model.storage_pb2 import Head
from memorystore_server.store.draft import Draft
from memorystore_server.store.removal import PURGE_SHARE, heads_oldest_first, purge, remove_if
from memorystore_server.store.store import Store

_EXPIRED_PER_READ = 200
# Replicas' clocks differ a little, and a receipt must last its hour on all of them.
_RECEIPT_MARGIN_SECONDS = 60


@dataclass
class Removed:
    conversations: int = 0
    messages: int = 0

    def add(self, head: HeadRecord) -> None:
        self.conversations += 1
        self.messages += Head.FromString(head.data).message_count


async def sweep_expired(store: Store) -> Removed:
    """Remove expired conversations, which no RPC has seen since their time came."""
    now = store.clock.now()
    removed = await _remove(store, _expired(store, now), lambda draft, _: draft.live is None)
    await _finish(store, removed)
    before = now - (RECEIPT_SECONDS + _RECEIPT_MARGIN_SECONDS) * SECOND
    await store.pacer.repeat(lambda: store.engine.drop_receipts(before), PURGE_SHARE)
    return removed


async def sweep_idle(store: Store, idle: int, *, dry_run: bool = False) -> Removed:
    """Remove the conversations that have had no message for `idle`, whatever their ttl."""
    cutoff = store.clock.now() - idle
    if dry_run:
        removed = Removed()
        async for head in _idle_since(store, cutoff):
            removed.add(head)
        return removed
    removed = await _remove(store, _idle_since(store, cutoff), lambda _, __: True)
    await _finish(store, removed)
    return removed


async def _idle_since(store: Store, cutoff: int) -> AsyncIterator[HeadRecord]:
    for tenant in await store.engine.tenants():
        async for head in heads_oldest_first(store, tenant):
            if head.active_time > cutoff:
                break
            yield head


async def _expired(store: Store, now: int) -> AsyncIterator[HeadRecord]:
    while True:
        heads = await store.engine.expired(now, _EXPIRED_PER_READ)
        for head in heads:
            yield head
        if len(heads) < _EXPIRED_PER_READ:
            break
    if store.defaults.ttl:
        async for head in _idle_since(store, now - store.defaults.ttl):
            if State.if_live(head, store.defaults, now) is None:
                yield head


async def _remove(
    store: Store, heads: AsyncIterator[HeadRecord], is_due: Callable[[Draft, HeadRecord], bool]
) -> Removed:
    """Remove those that are due and that nobody has written to since they were listed."""
    removed = Removed()

    async def remove_next() -> bool:
        if (listed := await anext(heads, None)) is None:
            return False
        if await remove_if(
            store, listed.key, lambda draft, head: head == listed and is_due(draft, head)
        ):
            removed.add(listed)
        return True

    await store.pacer.repeat(remove_next, PURGE_SHARE)
    return removed


async def _finish(store: Store, removed: Removed) -> None:
    await purge(store)
    if removed.conversations:
        await store.engine.scrub()
