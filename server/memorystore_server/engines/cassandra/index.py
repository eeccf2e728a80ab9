"""The index by which the Cassandra engine lists heads, finds expired ones and lists tenants.

The `index` table has one partition for each scope: a tenant, an owner within a tenant, or EXPIRY.
An entry holds a head's position in that scope, its version, and its conversation's partition key.
The position is the active time (in EXPIRY, the expire time) followed by the log id.

The index cannot be updated atomically with a commit, because it is in other partitions. It is
therefore allowed to have stale entries, but never to lack one. A write from version 7 to version 9
takes three steps:

    1. Add the entries of 9.
    2. Commit.
    3. Delete the entries of 7 if the commit was applied, and those of 9 if it was refused.

Versions are random and never come back, so step 3 cannot delete an entry that is needed later. A
crash before step 3 leaves stale entries. Readers therefore look up the head behind every entry, and
delete the stale entries that they meet once those are old enough.
"""

import time
from typing import NamedTuple

from memorystore_server.engines._packing import digest, pack_position, packed_position_of
from memorystore_server.engines.cassandra.connection import Connection, Statement
from memorystore_server.engines.cassandra.partitions import Partitions
from memorystore_server.engines.protocol import HeadRecord, Position

# The scope of all heads that have an expire time, in every tenant.
EXPIRY = b"expiry"
# Bounds for a scan, which sort before and after every 24-byte position.
BEFORE_ALL, AFTER_ALL = b"\0", b"\xff" * 25
# An entry that matches no head may belong to a commit that is still in progress. Once the entry is
# this old, its writer is taken to have crashed, and it can be deleted.
ABANDONED_SECONDS = 3600

# Some entries may be stale, so a scan reads at least this many at a time, even for a small limit.
_MIN_PAGE = 16


class _Entry(NamedTuple):
    """One row of the `index` table. `write_time` is when it was written, in microseconds."""

    position: bytes
    version: int
    conversation: bytes
    write_time: int


def scope_of(tenant: str, owner: str | None) -> bytes:
    """Return the key of the partition that lists a tenant's heads, or one owner's among them."""
    return digest(tenant, owner) if owner else digest(tenant)


def _positions(head: HeadRecord) -> dict[bytes, bytes]:
    """Return a head's position in each scope that it belongs to, by scope."""
    tenant, position = head.key.tenant, packed_position_of(head)
    positions = {scope_of(tenant, None): position}
    if head.owner:
        positions[scope_of(tenant, head.owner)] = position
    if head.expire_time:
        positions[EXPIRY] = pack_position(Position(head.expire_time, head.log))
    return positions


class Index:
    """The queries on the `index` and `tenants` tables."""

    def __init__(
        self, connection: Connection, partitions: Partitions, table: str, tenants: str
    ) -> None:
        self._connection = connection
        self._partitions = partitions
        scan = (
            f"SELECT position, version, conversation, writetime(conversation) FROM {table} "
            "WHERE scope = ? AND position > ? AND position < ? ORDER BY position"
        )
        self._cql = {
            "downward": f"{scan} DESC LIMIT ?",
            "upward": f"{scan} ASC LIMIT ?",
            "insert": f"INSERT INTO {table} (scope, position, version, conversation) "
            "VALUES (?, ?, ?, ?)",
            "delete": f"DELETE FROM {table} WHERE scope = ? AND position = ? AND version = ?",
            "insert_tenant": f"INSERT INTO {tenants} (shelf, tenant) VALUES (0, ?)",
            "tenants": f"SELECT tenant FROM {tenants} WHERE shelf = 0",
        }

    async def prepare(self) -> None:
        await self._connection.prepare(self._cql.values())

    async def add(self, head: HeadRecord, *, is_new: bool) -> None:
        """Write the entries of one version of a head. For a new conversation, add its tenant."""
        rest = head.version, digest(*head.key)
        statements = [
            Statement(self._cql["insert"], (*entry, *rest)) for entry in _positions(head).items()
        ]
        if is_new:
            statements.append(Statement(self._cql["insert_tenant"], [head.key.tenant]))
        await self._connection.batch(statements)

    async def remove(self, head: HeadRecord) -> None:
        """Delete the entries of one version of a head."""
        entries = _positions(head).items()
        await self._connection.batch(
            [Statement(self._cql["delete"], (*entry, head.version)) for entry in entries]
        )

    async def tenants(self) -> list[str]:
        return [tenant for [tenant] in await self._connection.run(self._cql["tenants"])]

    async def heads(
        self, scope: bytes, low: bytes, high: bytes, *, downward: bool, limit: int
    ) -> list[HeadRecord]:
        """Return the first `limit` heads of a scope with positions strictly between two bounds.

        The scan runs from `high` to `low` if `downward`, and from `low` to `high` otherwise.

        An entry may be stale, so each head is ordered by the position that it has now, and is
        returned only once the scan has covered that position. For example, an upward scan that has
        reached 20 may find, through an old entry at 10, a head that is now at 50. Returning that
        head already could skip another at 30.
        """
        cql = self._cql["downward" if downward else "upward"]
        count = max(limit, _MIN_PAGE)
        unscanned_low, unscanned_high = low, high
        found: dict[bytes, HeadRecord] = {}
        while True:
            rows = await self._connection.run(cql, scope, unscanned_low, unscanned_high, count)
            entries = [_Entry(*row) for row in rows]
            found |= await self._partitions.heads({entry.conversation for entry in entries})
            await self._prune(scope, entries, found)
            has_ended = len(entries) < count
            if has_ended:
                unscanned_low = unscanned_high
            elif downward:
                unscanned_high = entries[-1].position
            else:
                unscanned_low = entries[-1].position
            by_position = {_positions(head).get(scope, b""): head for head in found.values()}
            scanned = [
                p for p in by_position if low < p < high and not unscanned_low < p < unscanned_high
            ]
            if has_ended or len(scanned) >= limit:
                return [
                    by_position[position] for position in sorted(scanned, reverse=downward)[:limit]
                ]

    async def _prune(
        self, scope: bytes, entries: list[_Entry], heads: dict[bytes, HeadRecord]
    ) -> None:
        """Delete those entries that are old and do not belong to their head's current version."""
        abandoned_before = (time.time() - ABANDONED_SECONDS) * 1_000_000
        for position, version, conversation, write_time in entries:
            head = heads.get(conversation)
            if (
                write_time < abandoned_before
                and (head is None or head.version != version)
                and await self._partitions.settled_version(conversation) != version
            ):
                await self._connection.run(self._cql["delete"], scope, position, version)
