"""Finding and removing whole conversations, for erasure, expiry and retention."""

from collections.abc import AsyncIterator, Callable

from memorystore_server.engines.protocol import HeadRecord, Key, Position
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store

_HEADS_PER_READ = 200
# The share of a busy server's time that removing data may take.
PURGE_SHARE = 0.3


async def heads_oldest_first(
    store: Store, tenant: str, owner: str | None = None
) -> AsyncIterator[HeadRecord]:
    """Yield the heads of a tenant or an owner, expired ones too, the least recently active first.

    Adding messages moves a conversation to the end of this order, and nothing moves it back. So a
    conversation that is written to during the walk may come twice, but none is missed.
    """
    after = None
    while True:
        records = await store.engine.list_heads(
            tenant, owner, after=after, newest_first=False, limit=_HEADS_PER_READ
        )
        for record in records:
            yield record
        if len(records) < _HEADS_PER_READ:
            return
        after = Position(records[-1].active_time, records[-1].log)


async def remove_if(store: Store, key: Key, is_due: Callable[[Draft, HeadRecord], bool]) -> bool:
    """Remove a conversation if `is_due` holds, and tell whether it did.

    `is_due` is asked inside the write, about the head that the commit will replace. So a message
    that arrives just before the removal is taken into account.
    """

    async def edit(draft: Draft, _receipts: object) -> bool:
        if draft.before is None or not is_due(draft, draft.before):
            return False
        draft.delete()
        return True

    return await store.writes.submit(key, edit)


async def remove_log(store: Store, key: Key, log_id: bytes) -> bool:
    """Remove the conversation with this log id, but not a new one that has reused its key."""
    return await remove_if(store, key, lambda _, record: record.log == log_id)


async def purge(store: Store) -> None:
    """Delete the dead rows that large deletions and trims have left in the database."""
    await store.throttle.repeat(store.engine.purge, PURGE_SHARE)
