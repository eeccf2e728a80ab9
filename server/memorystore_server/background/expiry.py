"""Sweeps: removing conversations past their ttl or the retention time, and old receipts."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from memorystore_server.engines.protocol import RECEIPT_SECONDS, HeadRecord
from memorystore_server.model.clock import SECOND
from memorystore_server.model.head import Head
from memorystore_server.model.storage_pb2 import HeadData
from memorystore_server.store.draft import Draft
from memorystore_server.store.removal import PURGE_SHARE, heads_oldest_first, purge, remove_if
from memorystore_server.store.store import Store

_EXPIRED_PER_READ = 200
# A receipt must last an hour by every replica's clock, and their clocks differ a little.
_RECEIPT_MARGIN_SECONDS = 60


@dataclass
class Removed:
    """How much a sweep has removed."""

    conversations: int = 0
    messages: int = 0

    def add(self, record: HeadRecord) -> None:
        self.conversations += 1
        self.messages += HeadData.FromString(record.data).message_count


async def sweep_expired(store: Store) -> Removed:
    """Remove expired conversations and old receipts.

    A conversation is hidden from every RPC as soon as it expires. This only frees its storage.
    """
    now = store.clock.now()
    removed = await _remove(store, _expired(store, now), lambda draft, _: draft.live is None)
    await _purge_and_scrub(store, removed)
    before = now - (RECEIPT_SECONDS + _RECEIPT_MARGIN_SECONDS) * SECOND
    await store.throttle.repeat(lambda: store.engine.drop_receipts(before), PURGE_SHARE)
    return removed


async def sweep_idle(store: Store, idle: int, *, dry_run: bool = False) -> Removed:
    """Remove the conversations that got no message for `idle` microseconds, whatever their ttl."""
    cutoff = store.clock.now() - idle
    if dry_run:
        removed = Removed()
        async for record in _idle_since(store, cutoff):
            removed.add(record)
        return removed
    removed = await _remove(store, _idle_since(store, cutoff), lambda _, __: True)
    await _purge_and_scrub(store, removed)
    return removed


async def _idle_since(store: Store, cutoff: int) -> AsyncIterator[HeadRecord]:
    for tenant in await store.engine.tenants():
        async for record in heads_oldest_first(store, tenant):
            if record.active_time > cutoff:
                break
            yield record


async def _expired(store: Store, now: int) -> AsyncIterator[HeadRecord]:
    # The engine knows the expiry times that come from a conversation's own ttl. The sweep removes
    # each head that is yielded, so every read returns the next ones.
    while True:
        records = await store.engine.expired(now, _EXPIRED_PER_READ)
        for record in records:
            yield record
        if len(records) < _EXPIRED_PER_READ:
            break
    # Those that expire by the server's default ttl are found by their last activity.
    if store.defaults.ttl:
        async for record in _idle_since(store, now - store.defaults.ttl):
            if Head.if_live(record, store.defaults, now) is None:
                yield record


async def _remove(
    store: Store, records: AsyncIterator[HeadRecord], is_due: Callable[[Draft, HeadRecord], bool]
) -> Removed:
    """Remove each listed conversation that is due, unless somebody has written to it since."""
    removed = Removed()

    async def remove_next() -> bool:
        if (listed := await anext(records, None)) is None:
            return False
        if await remove_if(
            store, listed.key, lambda draft, record: record == listed and is_due(draft, record)
        ):
            removed.add(listed)
        return True

    await store.throttle.repeat(remove_next, PURGE_SHARE)
    return removed


async def _purge_and_scrub(store: Store, removed: Removed) -> None:
    await purge(store)
    if removed.conversations:
        await store.engine.scrub()
