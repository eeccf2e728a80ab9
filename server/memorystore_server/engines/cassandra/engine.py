"""The engine protocol on Cassandra. A commit is one conditional batch in one partition."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from cassandra.cluster import Session

from memorystore_server.engines._packing import digest, pack_position
from memorystore_server.engines._urls import Address
from memorystore_server.engines.cassandra import schema
from memorystore_server.engines.cassandra.connection import Connection, address_of, connect
from memorystore_server.engines.cassandra.index import (
    AFTER_ALL,
    BEFORE_ALL,
    EXPIRY,
    Index,
    scope_of,
)
from memorystore_server.engines.cassandra.partitions import Partitions
from memorystore_server.engines.protocol import (
    Change,
    EngineOptions,
    HeadRecord,
    Key,
    Position,
    Reading,
    Span,
    TextIndex,
)
from memorystore_server.errors import StorageUnavailable


class CassandraEngine:
    """Keeps the store in the session's keyspace, or else in one named `memorystore`.

    `consistency` is `quorum`, or `local_quorum` if every server uses the same datacenter.
    """

    text_index: TextIndex | None = None

    def __init__(
        self,
        session: Session | Address,
        options: EngineOptions | None = None,
        *,
        consistency: str = "quorum",
    ) -> None:
        self._options = options or EngineOptions()
        # The driver cannot make a session without connecting, so `open` makes it from an address.
        self._source = session
        self._own_session: Session | None = None
        named = session.path if isinstance(session, Address) else session.keyspace
        self._keyspace: str = named or "memorystore"
        self._connection = Connection(consistency, self._options.connection_timeout)
        data, index, tenants = (
            schema.table_name(self._keyspace, self._options.table_name, suffix)
            for suffix in ("data", "index", "tenants")
        )
        self._partitions = Partitions(self._connection, data)
        self._index = Index(self._connection, self._partitions, index, tenants)
        self._tidying: set[asyncio.Task[None]] = set()

    @classmethod
    def from_url(cls, url: str, options: EngineOptions) -> Self:
        address = address_of(url, options)
        return cls(address, options, consistency=address.query.get("consistency", "quorum"))

    def schema(self) -> str:
        return schema.script(self._keyspace, self._options.table_name)

    async def open(self) -> None:
        source = self._source
        where = str(source) if isinstance(source, Address) else "the session's address"
        try:
            async with self._connection.starting(where):
                if isinstance(source, Address) and not self._own_session:
                    self._own_session = await asyncio.to_thread(connect, source, self._options)
                self._connection.session = self._own_session or source
                await self._connection.check_server()
                await schema.ensure(self._connection, self._keyspace, self._options)
                await self._partitions.prepare()
                await self._index.prepare()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await asyncio.gather(*self._tidying)
        if session := self._own_session:
            self._own_session = None
            await asyncio.to_thread(session.cluster.shutdown)

    async def ping(self) -> None:
        async with self._connection.calling():
            await self._partitions.versions([digest()])

    async def read(
        self,
        key: Key,
        span: Span | None = None,
        *,
        slots: bool = False,
        receipts: Sequence[bytes] = (),
    ) -> Reading:
        async with self._connection.calling():
            return await self._partitions.read(key, span, slots, receipts)

    async def commit(self, change: Change) -> bool:
        before, after = change.before, change.after
        batch = self._partitions.batch_for(change)
        async with self._connection.calling():
            if after and after != before:
                await self._index.add(after, is_new=before is None)
            [[applied, *_], *_] = await self._connection.batch(batch)
        if before != after and (obsolete := before if applied else after):
            task = asyncio.create_task(self._unindex(obsolete, is_gone=applied))
            self._tidying.add(task)
            task.add_done_callback(self._tidying.discard)
        return bool(applied)

    async def versions(self, keys: Sequence[Key]) -> dict[Key, int]:
        by_id = {digest(*key): key for key in keys}
        async with self._connection.calling():
            found = await self._partitions.versions(by_id)
        return {by_id[conversation]: version for conversation, version in found.items()}

    async def tenants(self) -> list[str]:
        async with self._connection.calling():
            return await self._index.tenants()

    async def list_heads(
        self,
        tenant: str,
        owner: str | None,
        *,
        after: Position | None,
        newest_first: bool,
        limit: int,
    ) -> list[HeadRecord]:
        start = after and pack_position(after)
        ends = (
            (BEFORE_ALL, start or AFTER_ALL) if newest_first else (start or BEFORE_ALL, AFTER_ALL)
        )
        scope = scope_of(tenant, owner)
        async with self._connection.calling():
            return await self._index.heads(scope, *ends, downward=newest_first, limit=limit)

    async def expired(self, now: int, limit: int) -> list[HeadRecord]:
        end = pack_position(Position(now + 1, b""))
        async with self._connection.calling():
            return await self._index.heads(EXPIRY, BEFORE_ALL, end, downward=False, limit=limit)

    async def purge(self) -> bool:
        """A commit removes discarded rows itself, with one range tombstone."""
        return False

    async def drop_receipts(self, before: int) -> bool:
        """Receipts have a time to live."""
        return False

    async def scrub(self) -> None:
        """Only compaction removes deleted data from Cassandra's files."""

    async def _unindex(self, head: HeadRecord, *, is_gone: bool) -> None:
        """Delete a version's entries. If this fails, a later listing prunes them."""
        with suppress(StorageUnavailable):
            async with self._connection.calling():
                # A change is also refused when it is a repeat of the one that made the head.
                if is_gone or await self.versions([head.key]) != {head.key: head.version}:
                    await self._index.remove(head)
