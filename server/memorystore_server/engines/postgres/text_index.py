"""PostgreSQL's search index: a GIN index on the `terms` array of each message.

A commit leaves `terms` NULL, which marks the message as waiting. This module computes the terms
afterwards and fills them in. Deleting a message removes its terms with it.

Terms are never negative. So an array starts with the document's kind and time, each with its bits
inverted: kind 2, time 99 and the terms 7 and 42 make `{-3,-100,7,42}`. The first release stored
only the terms, and such a row passes every filter.

A new database has no statistics yet, and the planner then chooses joins that take seconds. So each
query here reaches a second table through a subquery, which leaves the planner no choice.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence

from asyncpg import Record

from memorystore_server.engines._text_index import (
    BATCH_BYTES,
    BATCH_ROWS,
    FOUND_BYTES,
    FOUND_ROWS,
    BuiltInIndex,
)
from memorystore_server.engines.postgres.connection import Database
from memorystore_server.engines.postgres.records import HEAD_COLUMNS, head_from
from memorystore_server.engines.protocol import Candidate, Document, DocumentsOf, Found, Lookup

# The most rows that one statement examines: in a lookup, and to find a tenant's waiting rows.
_EXAMINED_ROWS = 8192
# A row above this size can take the database a noticeable time to index.
_LARGE_ROW_BYTES = 32 << 10
# Writing out this many terms takes the event loop about half a millisecond.
_TERMS_AT_A_TIME = 4000
# The best plan for a lookup depends on the terms: the GIN index for rare ones, and a scan in order
# of rank for common ones. So each query is planned anew, but never as a scan of a whole table.
_PLANNING = (
    "SET LOCAL plan_cache_mode = force_custom_plan;"
    " SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
)


class PostgresTextIndex(BuiltInIndex):
    """The `TextIndex` of the PostgreSQL engine."""

    def __init__(self, database: Database, table_name: str) -> None:
        super().__init__()
        self._database = database
        self._messages = f"{table_name}_messages"
        self._conversations = f"{table_name}_conversations"
        # The ids of the logs of which a large row is being indexed.
        self._busy_logs: Counter[bytes] = Counter()

    def is_busy_with(self, log_id: bytes) -> bool:
        """Tell whether a change to this log may have to wait long for the lock on a row."""
        return log_id in self._busy_logs

    async def index_next(self, documents_of: DocumentsOf) -> bool:
        oldest = await self._fetch(
            f"SELECT rank FROM {self._messages} WHERE terms IS NULL"
            f" ORDER BY rank LIMIT {BATCH_ROWS}"
        )
        if oldest:
            await self._index_batch([rank for (rank,) in oldest], documents_of)
        return bool(oldest)

    async def catch_up(self, tenant: str | None, documents_of: DocumentsOf) -> None:
        newest = f"SELECT max(rank) FROM {self._messages} WHERE terms IS NULL"
        [(goal,)] = await self._database.fetch(newest)
        reached = 0
        while goal and reached < goal:
            ranks, reached = await self._waiting_ranks(tenant, reached, goal)
            for start in range(0, len(ranks), BATCH_ROWS):
                async with self.lock_of(tenant or ""):
                    while await self._index_batch(ranks[start : start + BATCH_ROWS], documents_of):
                        pass

    async def look_up(self, lookup: Lookup, *, below: int, limit: int) -> Found:
        limit = min(limit, _EXAMINED_ROWS)
        [(count, last, ranks)] = await self._fetch(
            "SELECT count(*), min(rank), array_agg(rank ORDER BY rank DESC) FILTER ("
            " WHERE (kind <= 0 OR cardinality($5::integer[]) = 0 OR kind = ANY ($5))"
            " AND (time < 0 OR time BETWEEN $6 AND $7) IS NOT FALSE)"
            f" FROM (SELECT rank, ~terms[1] AS kind, ~terms[2] AS time FROM {self._messages}"
            "  WHERE terms IS NOT NULL AND terms @> $1"
            "  AND (cardinality($2::integer[]) = 0 OR terms && $2)"
            "  AND rank < $3 ORDER BY rank DESC LIMIT $4) examined",
            *(list(lookup.all_of), list(lookup.any_of), below, limit),
            *(list(lookup.kinds), *(lookup.times or (None, None))),
        )
        candidates = await self._read_candidates(lookup, ranks) if ranks else []
        size = sum(len(each.row[1]) + len(each.head.data) for each in candidates)
        if size >= FOUND_BYTES or len(candidates) == FOUND_ROWS:
            return Found(candidates, candidates[-1].rank)
        return Found(candidates, last if count == limit else None)

    async def _read_candidates(self, lookup: Lookup, ranks: list[int]) -> list[Candidate]:
        """Read the first of these ranks' rows that are live, and of the tenant and the owner."""
        query = (
            f"{self._rows_of_ranks('IS NOT NULL')} WHERE c.tenant = coalesce($2, c.tenant)"
            f" AND c.owner = coalesce($3, c.owner) ORDER BY position LIMIT {FOUND_ROWS}"
        )
        tenant = None if lookup.tenant is None else lookup.tenant.encode()
        owner = lookup.owner.encode() if lookup.owner else None
        records = await self._fetch(_limit_bytes(query, FOUND_BYTES), ranks, tenant, owner)
        return [
            Candidate(rank, head_from(head), (sequence, message))
            for _, rank, sequence, message, *head, _ in records
        ]

    async def _waiting_ranks(
        self, tenant: str | None, after: int, through: int
    ) -> tuple[list[int], int]:
        """Examine the next waiting rows. Return the tenant's ranks, and the last rank examined."""
        [(ranks, last)] = await self._fetch(
            "WITH logs AS MATERIALIZED (SELECT log, array_agg(rank) AS ranks, max(rank) AS last"
            f" FROM (SELECT log, rank FROM {self._messages} WHERE terms IS NULL AND rank > $1"
            f"  AND rank <= $2 ORDER BY rank LIMIT {_EXAMINED_ROWS}) waiting GROUP BY log)"
            " SELECT ARRAY(SELECT unnest(ranks) FROM logs WHERE $3::bytea IS NULL OR $3 ="
            f" (SELECT tenant FROM {self._conversations} c WHERE c.log = logs.log LIMIT 1)"
            "  ORDER BY 1), (SELECT max(last) FROM logs)",
            *(after, through, None if tenant is None else tenant.encode()),
        )
        return ranks, last or through

    async def _index_batch(self, ranks: list[int], documents_of: DocumentsOf) -> bool:
        """Index the first of these ranks' rows that wait, and tell whether more of them may."""
        query = _limit_bytes(self._rows_of_ranks("IS NULL"), BATCH_BYTES)
        if not (waiting := await self._fetch(query, ranks)):
            return False
        live = {
            rank: (head_from(head), message)
            for _, rank, _, message, *head, _ in waiting
            if head[0] is not None
        }
        large = Counter(head.log for head, row in live.values() if len(row) > _LARGE_ROW_BYTES)
        self._busy_logs += large
        try:
            arrays = dict.fromkeys((record["rank"] for record in waiting), "{}")
            for rank, document in zip(live, await documents_of(list(live.values())), strict=True):
                arrays[rank] = await _array_literal(document)
            return await self._store_terms(arrays) < len(ranks)
        finally:
            self._busy_logs -= large

    async def _store_terms(self, arrays: dict[int, str]) -> int:
        """Set the terms of rows, given by rank, and return how many rows were free for that."""
        # Rows are matched by rank. A row that was edited since it was read has a new rank, so it
        # does not get the terms of its old text. SKIP LOCKED passes over rows that another
        # transaction is changing, so this cannot deadlock with a commit.
        indexed = await self._fetch(
            f"UPDATE {self._messages} m SET terms = new.terms::integer[]"
            " FROM unnest($1::bigint[], $2::text[]) new (rank, terms), LATERAL ("
            f" SELECT ctid FROM {self._messages} WHERE rank = new.rank AND terms IS NULL"
            "  FOR UPDATE SKIP LOCKED) free"
            " WHERE m.ctid = free.ctid RETURNING true",
            *(list(arrays), list(arrays.values())),
        )
        if not indexed:
            # Another transaction has locked or changed all of these rows. Pause, so that the
            # caller's loop does not spin while that transaction finishes.
            await asyncio.sleep(0.01)
        return len(indexed)

    def _rows_of_ranks(self, terms: str) -> str:
        """Return a query for the rows whose ranks are in $1. A dead row's head is NULL."""
        return (
            "SELECT position, wanted.rank, m.sequence, m.data AS message, c.*"
            " FROM unnest($1::bigint[]) WITH ORDINALITY wanted (rank, position)"
            f" CROSS JOIN LATERAL (SELECT log, sequence, data FROM {self._messages}"
            f"  WHERE rank = wanted.rank AND terms {terms} LIMIT 1) m"
            f" LEFT JOIN LATERAL (SELECT {HEAD_COLUMNS} FROM {self._conversations} c"
            "  WHERE c.log = m.log AND m.sequence >= c.floor LIMIT 1) c ON true"
        )

    async def _fetch(self, query: str, *arguments: object) -> Sequence[Record]:
        async with self._database.connection() as connection, connection.transaction():
            await connection.execute(_PLANNING)
            return await connection.fetch(query, *arguments)


def _limit_bytes(query: str, limit: int) -> str:
    """Wrap a query from `_rows_of_ranks`, so that it stops once its rows add up to `limit`.

    The result has one more column at the end: the total size of the rows before this one.
    """
    size = "octet_length(message) + coalesce(octet_length(data), 0)"
    running = f"sum({size}) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING)"
    return (
        f"SELECT * FROM (SELECT *, {running} - ({size}) AS taken FROM ({query}) q) q"
        f" WHERE taken < {limit} ORDER BY position"
    )


async def _array_literal(document: Document) -> str:
    """Return a document's array as text, as PostgreSQL has no array of arrays of uneven lengths."""
    terms, kind, time = document
    parts = [] if time is None else [f"{~kind},{~time}"]
    for start in range(0, len(terms), _TERMS_AT_A_TIME):
        if start:
            await asyncio.sleep(0)
        parts.append(",".join(map(str, terms[start : start + _TERMS_AT_A_TIME])))
    return f"{{{','.join(parts)}}}"
