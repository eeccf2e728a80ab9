"""Finding and removing whole conversations, for erasure, expiry and retention."""

from collections.abc import AsyncIterator, Callable

from memorystore_server.engines.protocol import HeadRecord, Key, Position
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store

_HEADS_PER_READ = 200
# On a busy server, the share of time that removing data may take.
PURGE_SHARE = 0.3


async def heads_oldest_first(
    store: Store, tenant: str, owner: str | None = None
) -> AsyncIterator[HeadRecord]:
    """Yield every head, expired ones too. One that is written to meanwhile may come again."""
    after = None
    while True:
        heads = await store.engine.list_heads(
            tenant, owner, after=after, newest_first=False, limit=_HEADS_PER_READ
        )
        for head in heads:
            yield head
        if len(heads) < _HEADS_PER_READ:
            return
        after = Position(heads[-1].active_time, heads[-1].log)


async def remove_if(store: Store, key: Key, is_due: Callable[[Draft, HeadRecord], bool]) -> bool:
    """Remove a conversation if, at the moment of the commit, it is still due."""

    async def decide(draft: Draft, _receipts: object) -> bool:
        if draft.before is None or not is_due(draft, draft.before):
            return False
        draft.delete()
        return True

    return await store.writer.submit(key, decide)


async def remove_log(store: Store, key: Key, log: bytes) -> bool:
    """Remove a conversation, but not one that has taken its id since."""
    return await remove_if(store, key, lambda _, head: head.log == log)


async def purge(store: Store) -> None:
    """Remove the rows that deletions and trims have left behind."""
    await store.pacer.repeat(store.engine.purge, PURGE_SHARE)
