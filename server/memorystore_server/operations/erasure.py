"""EraseOwner: a person's right to have their conversations erased."""

from typing import NamedTuple

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import Key
from memorystore_server.model.access import Caller
from memorystore_server.model.storage_pb2 import HeadData
from memorystore_server.store.removal import PURGE_SHARE, heads_oldest_first, purge, remove_log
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
    """Remove the owner's conversations, and answer once their text has left the database.

    While the first pass runs, somebody may fork a conversation that it has not reached yet. So
    further passes look for forks of what was erased, until they find none. They leave other new
    conversations alone; otherwise an owner who keeps writing would keep the erasure from ending.
    """
    owner = caller.required_owner(request.owner)
    count = 0
    origins: set[bytes] | None = None
    while found := await _owned(store, caller.tenant, owner, forked_from=origins):
        origins = (origins or set()) | {each.origin for each in found}
        count += await _remove_all(store, found)
    await purge(store)
    await store.engine.scrub()
    return api.EraseOwnerResponse(conversation_count=count)


async def _owned(
    store: Store, tenant: str, owner: str, forked_from: set[bytes] | None
) -> list[_Owned]:
    """Return all of an owner's conversations or, given `forked_from`, only forks of those."""
    found = {}
    async for record in heads_oldest_first(store, tenant, owner):
        origin = HeadData.FromString(record.data).origin
        if forked_from is None or origin in forked_from:
            found[record.log] = _Owned(record.key, record.log, origin or record.log)
    return list(found.values())


async def _remove_all(store: Store, remaining: list[_Owned]) -> int:
    count = 0

    async def remove_one() -> bool:
        nonlocal count
        key, log_id, _ = remaining.pop()
        count += await remove_log(store, key, log_id)
        return bool(remaining)

    await store.throttle.repeat(remove_one, PURGE_SHARE)
    return count
