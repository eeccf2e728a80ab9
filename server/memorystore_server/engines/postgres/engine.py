"""The engine protocol on PostgreSQL. Concurrent reads share a statement, and so do commits."""

import asyncio
from collections.abc import Sequence
from typing import Self

import asyncpg

from memorystore_server.engines.batching import Batcher
from memorystore_server.engines.postgres import schema
from memorystore_server.engines.postgres.connection import Database, Pool
from memorystore_server.engines.postgres.records import (
    HEAD_COLUMNS,
    Composite,
    composite_of,
    head_from,
    query_of,
    reading_from,
)
from memorystore_server.engines.postgres.text_index import PostgresTextIndex
from memorystore_server.engines.postgres.urls import dsn_of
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
from memorystore_server.errors import StoreError

_CHUNK = 1000
_BATCH = 64
# A larger change takes a connection of its own, so that small ones do not wait behind it.
_SHARED_BYTES = 256 << 10
_SHARED_ROWS = 500
# The classes of SQLSTATE by which the server rolls back for one change's sake: bad data, a
# constraint, a deadlock, no room, a limit, a trigger.
_REFUSALS = "22", "23", "40", "53100", "54", "P0"


class PostgresEngine:
    """Keeps the store in the first schema of the search path. `pool` may also be a URL."""

    def __init__(self, pool: Pool | str, options: EngineOptions | None = None) -> None:
        self._options = options or EngineOptions()
        self._name = self._options.table_name
        self._database = Database(dsn_of(pool) if isinstance(pool, str) else pool, self._options)
        self._reads = Batcher(self._read_all, _BATCH)
        self._commits = Batcher(self._commit_all, _BATCH)
        self.text_index: TextIndex | None = PostgresTextIndex(self._database, self._name)

    @classmethod
    def from_url(cls, url: str, options: EngineOptions) -> Self:
        return cls(url, options)

    def schema(self) -> str:
        return f"BEGIN;\n\n{schema.script(self._name)}\nCOMMIT;\n"

    async def open(self) -> None:
        async with self._database.opening() as connection:
            await schema.ensure(connection, self._options)

    async def close(self) -> None:
        await self._database.close()

    async def ping(self) -> None:
        await self._database.fetch("SELECT")

    async def read(
        self,
        key: Key,
        span: Span | None = None,
        *,
        slots: bool = False,
        receipts: Sequence[bytes] = (),
    ) -> Reading:
        return reading_from(key, await self._reads.submit(query_of(key, span, slots, receipts)))

    async def _read_all(self, queries: list[Composite]) -> list[asyncpg.Record]:
        return await self._database.fetch(f"SELECT * FROM {self._name}_read($1)", queries)

    async def commit(self, change: Change) -> bool:
        if _is_small(change):
            outcome = await self._commits.submit(composite_of(change))
        else:
            [outcome] = await self._commit_all([composite_of(change)])
        if isinstance(outcome, StoreError):
            raise outcome
        return outcome

    async def _commit_all(self, changes: list[Composite]) -> Sequence[bool | StoreError]:
        try:
            records = await self._database.fetch(f"SELECT {self._name}_commit($1)", changes)
        except StoreError as error:
            cause = error.__cause__
            if len(changes) > 1 and getattr(cause, "sqlstate", "").startswith(_REFUSALS):
                alone = await asyncio.gather(*(self._commit_all([each]) for each in changes))
                return [outcome for [outcome] in alone]
            # Another process wrote the receipt between our look for it and our insert.
            is_repeat = (
                isinstance(cause, asyncpg.UniqueViolationError)
                and cause.as_dict().get("table_name") == f"{self._name.lower()}_receipts"
            )
            return [False if is_repeat else error] * len(changes)
        applied = {position for (position,) in records}
        return [position in applied for position in range(1, len(changes) + 1)]

    async def versions(self, keys: Sequence[Key]) -> dict[Key, int]:
        records = await self._database.fetch(
            f"SELECT (SELECT version FROM {self._name}_conversations c"
            "  WHERE c.id = k.id AND c.tenant = k.tenant)"
            " FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY k (tenant, id, n) ORDER BY n",
            [key.tenant.encode() for key in keys],
            [key.id.encode() for key in keys],
        )
        return {key: version for key, (version,) in zip(keys, records, strict=True) if version}

    async def tenants(self) -> list[str]:
        # One step down the index for each tenant, where DISTINCT would read every head.
        first = f"SELECT tenant FROM {self._name}_conversations {{}} ORDER BY tenant LIMIT 1"
        records = await self._database.fetch(
            f"WITH RECURSIVE t (name) AS (({first.format('')}) UNION ALL"
            f" SELECT ({first.format('WHERE tenant > name')}) FROM t WHERE name IS NOT NULL)"
            " SELECT name FROM t WHERE name IS NOT NULL"
        )
        return [name.decode() for (name,) in records]

    async def list_heads(
        self,
        tenant: str,
        owner: str | None,
        *,
        after: Position | None,
        newest_first: bool,
        limit: int,
    ) -> list[HeadRecord]:
        beyond, order, start = ("<", "DESC", 2**63 - 1) if newest_first else (">", "", -(2**63))
        arguments = [tenant.encode(), *(after or (start, b"")), limit]
        where = f"tenant = $1 AND (active_time, log) {beyond} ($2, $3)"
        if owner is not None:
            arguments.append(owner.encode())
            # The second condition is that of the partial index.
            where += " AND owner = $5" + (" AND owner <> ''" if owner else "")
        return await self._heads(
            f"{where} ORDER BY active_time {order}, log {order} LIMIT $4", *arguments
        )

    async def expired(self, now: int, limit: int) -> list[HeadRecord]:
        due = "expire_time > 0 AND expire_time <= $1 ORDER BY expire_time LIMIT $2"
        return await self._heads(due, now, limit)

    async def _heads(self, where: str, *arguments: object) -> list[HeadRecord]:
        query = f"SELECT {HEAD_COLUMNS} FROM {self._name}_conversations c WHERE {where}"
        return [head_from(record) for record in await self._database.fetch(query, *arguments)]

    async def purge(self) -> bool:
        [(has_worked,)] = await self._database.fetch(f"SELECT {self._name}_purge($1)", _CHUNK)
        return bool(has_worked)

    async def drop_receipts(self, before: int) -> bool:
        dropped = await self._database.fetch(
            f"DELETE FROM {self._name}_receipts WHERE ctid = ANY (ARRAY("
            f" SELECT ctid FROM {self._name}_receipts WHERE time < $1"
            f" ORDER BY time LIMIT {_CHUNK} FOR UPDATE SKIP LOCKED)) RETURNING true",
            before,
        )
        return len(dropped) == _CHUNK

    async def scrub(self) -> None:
        """Only VACUUM FULL rewrites the files, and it locks the tables: that is the operator's."""


def _is_small(change: Change) -> bool:
    rows = [*change.added, *change.edited]
    size = len(change.slots or b"") + sum(len(data) for _, data in rows)
    return size <= _SHARED_BYTES and len(rows) + len(change.erased) <= _SHARED_ROWS
