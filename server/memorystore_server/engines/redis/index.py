"""Listings, expiry times and tenants: one sorted set, in the order of its members' bytes.

In a cluster it cannot join a conversation's commit, so it is a superset, and readers check it
against the heads. Each entry belongs to one version of one head. A writer announces its intent
with the new version's entries, commits, and then settles: it removes the intent, and the entries
of whichever version is not stored. Versions never recur, so that cannot hide a head. An intent
that a crash left behind is settled by a sweep, once its commit has been fenced off.
"""

import secrets
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

from memorystore_server.engines._packing import digest, position_of
from memorystore_server.engines.protocol import HeadRecord
from memorystore_server.engines.redis import scripts
from memorystore_server.engines.redis.connection import Connection

# An entry is a scope (16 bytes), a place in it (24), a conversation's tag (16) and a version (8).
_ENTRY_BYTES = 64
# Sorts after whatever may follow a prefix. Tenants' names, in UTF-8, have no such byte.
LAST = b"\xff" * _ENTRY_BYTES
EXPIRY = b"expiry".ljust(16, b"\0")
TENANTS = b"tenants".ljust(16, b"\0")
ABANDONED_SECONDS = 300


def scope_of(tenant: str, owner: str | None) -> bytes:
    return (digest(tenant) if owner is None else digest(tenant, owner))[:16]


def tag_in(entry: bytes) -> bytes:
    return entry[40:56]


class Intent(NamedTuple):
    attempt: bytes
    old: list[bytes]
    new: list[bytes]

    @classmethod
    def of(cls, tag: bytes, before: HeadRecord | None, after: HeadRecord | None) -> Self:
        return cls(secrets.token_bytes(8), [*_entries(tag, before)], [*_entries(tag, after)])

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        starts = range(8, len(packed), _ENTRY_BYTES)
        return cls(packed[:8], [packed[at : at + _ENTRY_BYTES] for at in starts], [])

    def pack(self) -> bytes:
        return b"".join([self.attempt, *self.old, *self.new])


def _entries(tag: bytes, head: HeadRecord | None) -> Iterator[bytes]:
    if head:
        suffix = tag + head.version.to_bytes(8)
        yield scope_of(head.key.tenant, None) + position_of(head) + suffix
        if head.owner:
            yield scope_of(head.key.tenant, head.owner) + position_of(head) + suffix
        if head.expire_time > 0:
            yield EXPIRY + head.expire_time.to_bytes(8) + head.log + suffix


class Index:
    def __init__(self, connection: Connection, table_name: str) -> None:
        self._connection = connection
        self._entries = f"{table_name}:{{{table_name}}}:index"
        self._intents = f"{table_name}:{{{table_name}}}:intents"
        self._keys = self._entries, self._intents

    async def announce(self, intent: Intent, tenant: str) -> None:
        entries = *intent.new, TENANTS + tenant.encode()
        now = int(time.time())
        await self._connection.run(scripts.ANNOUNCE, self._keys, now, intent.pack(), *entries)

    async def settle(self, intent: Intent, stored_version: int) -> None:
        """The intent's commit must be over, and the version must have been read since."""
        stored = stored_version.to_bytes(8)
        dead = [entry for entry in intent.old + intent.new if not entry.endswith(stored)]
        await self._connection.run(scripts.SETTLE, self._keys, intent.pack(), *dead)

    async def abandoned(self, limit: int) -> list[Intent]:
        before = int(time.time()) - ABANDONED_SECONDS
        found = await self._connection.call(
            "ZRANGEBYSCORE", self._intents, 0, before, "LIMIT", 0, limit
        )
        return [Intent.unpack(packed) for packed in found]

    async def between(self, start: bytes, end: bytes, limit: int) -> list[bytes]:
        """Return entries from `start` towards `end`, which may lie before it, without either."""
        command = "ZRANGEBYLEX" if start <= end else "ZREVRANGEBYLEX"
        bounds = b"(" + start, b"(" + end
        return list(await self._connection.call(command, self._entries, *bounds, "LIMIT", 0, limit))

    async def tenants(self) -> list[str]:
        entries = await self.between(TENANTS, TENANTS + LAST, -1)
        return [entry.removeprefix(TENANTS).decode() for entry in entries]
