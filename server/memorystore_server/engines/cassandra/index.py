"""Finds heads by tenant, owner and expiry, which their partitions cannot do.

The index cannot join a commit, so it is a superset. Each version of a head has its own entries,
written before its commit and deleted once it is replaced. Since no version recurs, deleting the
entries of one that is gone is always safe. Readers trust only the heads, and prune what crashes
have left.
"""

import time
from typing import NamedTuple

from memorystore_server.engines._packing import digest, pack_position, position_of
from memorystore_server.engines.cassandra.connection import Connection, Step
from memorystore_server.engines.cassandra.partitions import Partitions
from memorystore_server.engines.protocol import HeadRecord, Position

EXPIRY = b"expiry"
# They sort before and after any position.
BEFORE_ALL, AFTER_ALL = b"\0", b"\xff" * 25
# An entry without its head may belong to a commit that is under way, but not for this long.
ABANDONED_SECONDS = 3600

_MIN_PAGE = 16


class _Entry(NamedTuple):
    position: bytes
    version: int
    conversation: bytes
    write_time: int


def scope_of(tenant: str, owner: str | None) -> bytes:
    return digest(tenant, owner) if owner else digest(tenant)


def _positions(head: HeadRecord) -> dict[bytes, bytes]:
    """Return a head's position in each scope that it belongs to."""
    tenant, position = head.key.tenant, position_of(head)
    positions = {scope_of(tenant, None): position}
    if head.owner:
        positions[scope_of(tenant, head.owner)] = position
    if head.expire_time:
        positions[EXPIRY] = pack_position(Position(head.expire_time, head.log))
    return positions


class Index:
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
        rest = head.version, digest(*head.key)
        steps = [Step(self._cql["insert"], (*entry, *rest)) for entry in _positions(head).items()]
        if is_new:
            steps.append(Step(self._cql["insert_tenant"], [head.key.tenant]))
        await self._connection.batch(steps)

    async def remove(self, head: HeadRecord) -> None:
        entries = _positions(head).items()
        await self._connection.batch(
            [Step(self._cql["delete"], (*entry, head.version)) for entry in entries]
        )

    async def tenants(self) -> list[str]:
        return [tenant for [tenant] in await self._connection.run(self._cql["tenants"])]

    async def heads(
        self, scope: bytes, low: bytes, high: bytes, *, downward: bool, limit: int
    ) -> list[HeadRecord]:
        """Return the first heads of a scope whose positions lie between `low` and `high`.

        A head may have moved since its entry was read. It then counts where it is now, once the
        scan has come that far: before that, heads that precede it may still be unknown.
        """
        cql = self._cql["downward" if downward else "upward"]
        count = max(limit, _MIN_PAGE)
        rest_low, rest_high = low, high
        found: dict[bytes, HeadRecord] = {}
        while True:
            rows = await self._connection.run(cql, scope, rest_low, rest_high, count)
            entries = [_Entry(*row) for row in rows]
            found |= await self._partitions.heads({entry.conversation for entry in entries})
            await self._prune(scope, entries, found)
            has_ended = len(entries) < count
            if has_ended:
                rest_low = rest_high
            elif downward:
                rest_high = entries[-1].position
            else:
                rest_low = entries[-1].position
            placed = {_positions(head).get(scope, b""): head for head in found.values()}
            passed = [p for p in placed if low < p < high and not rest_low < p < rest_high]
            if has_ended or len(passed) >= limit:
                return [placed[position] for position in sorted(passed, reverse=downward)[:limit]]

    async def _prune(
        self, scope: bytes, entries: list[_Entry], heads: dict[bytes, HeadRecord]
    ) -> None:
        abandoned_before = (time.time() - ABANDONED_SECONDS) * 1_000_000
        for position, version, conversation, write_time in entries:
            head = heads.get(conversation)
            if (
                write_time < abandoned_before
                and (head is None or head.version != version)
                and await self._partitions.settled_version(conversation) != version
            ):
                await self._connection.run(self._cql["delete"], scope, position, version)
