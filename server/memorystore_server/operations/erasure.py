"""EraseOwner: a person's right to have their conversations erased."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import Key
from memorystore_server.model.access import Caller
from memorystore_server.model.head import data_of
from memorystore_server.store.removal import (
    heads_oldest_first,
    purge_owner,
    remove_each,
    remove_log,
)
from memorystore_server.store.store import Store


class _Owned(NamedTuple):
    """A conversation that an erasure has found."""

    key: Key
    log_id: bytes
    # What a fork of this conversation would have as its `origin`.
    origin: bytes


async def erase_owner(
    store: Store, caller: Caller, request: api.EraseOwnerRequest
) -> api.EraseOwnerResponse:
    """Remove the owner's conversations, and answer once their text has left the database."""
    owner = caller.required_owner(request.owner)
    try:
        count = await _remove_heads(store, caller.tenant, owner)
        await purge_owner(store, caller.tenant, owner)
        await store.engine.scrub()
    except BaseException:
        # The caller may never try again, so the next sweep cleans up after what was removed.
        store.owes_scrub = True
        raise
    return api.EraseOwnerResponse(conversation_count=count)


async def _remove_heads(store: Store, tenant: str, owner: str) -> int:
    """Remove every head of the owner, live or not, and return how many there were.

    While the first pass runs, somebody may fork a conversation that it has not reached yet. So
    further passes look for forks of what was erased, until they find none. They leave other new
    conversations alone; otherwise an owner who keeps writing would keep the erasure from ending.
    """
    count = 0

    async def remove(owned: _Owned) -> None:
        nonlocal count
        if await remove_log(store, owned.key, owned.log_id):
            count += 1

    origins: set[bytes] | None = None
    while found := await _owned(store, tenant, owner, forked_from=origins):
        origins = (origins or set()) | {each.origin for each in found}
        await remove_each(store, _newest_first(found), remove)
    return count


async def _owned(
    store: Store, tenant: str, owner: str, forked_from: set[bytes] | None
) -> list[_Owned]:
    """Return all of an owner's conversations or, given `forked_from`, only forks of those."""
    found = {}
    async for record in heads_oldest_first(store, tenant, owner):
        origin = data_of(record).origin
        if forked_from is None or origin in forked_from:
            found[record.log] = _Owned(record.key, record.log, origin or record.log)
    return list(found.values())


async def _newest_first(found: list[_Owned]) -> AsyncIterator[_Owned]:
    for owned in reversed(found):
        yield owned
