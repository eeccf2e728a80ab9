"""The search index: GIN over each message's terms, which are NULL while it waits."""

import asyncio
from collections.abc import Collection

from asyncpg import Record

from memorystore_server.engines.postgres.connection import Database
from memorystore_server.engines.postgres.records import HEAD_COLUMNS, head_from
from memorystore_server.engines.protocol import Candidate, TermsOf

_BACKGROUND_ROWS = 200
_CATCH_UP_ROWS = 1_000
_MAX_BYTES = 4 << 20
_HIGHEST_RANK = 2**63 - 1


class PostgresTextIndex:
    def __init__(self, database: Database, table_name: str) -> None:
        self._database = database
        self._messages = f"{table_name}_messages"
        self._conversations = f"{table_name}_conversations"
        # Searches that arrive together would otherwise all work on the same batch.
        self._indexing = asyncio.Lock()

    async def index_some(self, terms_of: TermsOf) -> bool:
        return await self._index(terms_of, _HIGHEST_RANK, _BACKGROUND_ROWS)

    async def index_all(self, terms_of: TermsOf) -> None:
        newest = f"SELECT max(rank) FROM {self._messages} WHERE terms IS NULL"
        [(goal,)] = await self._database.fetch(newest)
        while goal and await self._index(terms_of, goal, _CATCH_UP_ROWS):
            pass

    async def find(
        self, all_of: Collection[int], any_of: Collection[int], *, below: int, limit: int
    ) -> list[Candidate]:
        query = _within_bytes(
            f"SELECT m.rank, m.sequence, m.data AS message, {HEAD_COLUMNS} FROM {self._messages} m"
            f" JOIN {self._conversations} c ON c.log = m.log AND m.sequence >= c.floor"
            " WHERE m.terms IS NOT NULL AND m.terms @> $1"
            " AND (cardinality($2::integer[]) = 0 OR m.terms && $2)"
            " AND m.rank < $3 ORDER BY m.rank DESC LIMIT $4",
            "rank DESC",
        )
        async with self._database.connection() as connection, connection.transaction():
            # Rare terms want the GIN index and common ones the ranks, so plan for these terms.
            await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
            records = await connection.fetch(query, list(all_of), list(any_of), below, limit)
        return [
            Candidate(rank, head_from(head), (sequence, message))
            for rank, sequence, message, *head, _ in records
        ]

    async def _index(self, terms_of: TermsOf, through: int, limit: int) -> bool:
        """Index the lowest ranks that wait, and tell whether there were any."""
        query = _within_bytes(
            f"SELECT m.rank, m.data AS message, c.* FROM {self._messages} m LEFT JOIN LATERAL ("
            f" SELECT {HEAD_COLUMNS} FROM {self._conversations} c"
            "  WHERE c.log = m.log AND m.sequence >= c.floor LIMIT 1) c ON true"
            f" WHERE m.terms IS NULL AND m.rank <= $1 ORDER BY m.rank LIMIT {limit}",
            "rank",
        )
        async with self._indexing:
            if not (waiting := await self._database.fetch(query, through)):
                return False
            terms = await asyncio.to_thread(_array_literals, waiting, terms_of)
            # An edit gives a new rank, so old terms never land on new text. By skipping locked
            # rows, this cannot deadlock with a commit.
            indexed = await self._database.fetch(
                f"UPDATE {self._messages} m SET terms = new.terms::integer[]"
                " FROM unnest($1::bigint[], $2::text[]) new (rank, terms), LATERAL ("
                f" SELECT ctid FROM {self._messages} WHERE rank = new.rank AND terms IS NULL"
                "  FOR UPDATE SKIP LOCKED) free"
                " WHERE m.ctid = free.ctid RETURNING true",
                [record["rank"] for record in waiting],
                terms,
            )
        if not indexed:
            await asyncio.sleep(0.01)  # Another process is at work on them.
        return True


def _within_bytes(query: str, order: str) -> str:
    """Cut a query's rows off after a few MiB. This adds a last column."""
    size = "octet_length(message) + coalesce(octet_length(data), 0)"
    running = f"sum({size}) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
    return (
        f"SELECT * FROM (SELECT *, {running} - ({size}) AS taken FROM ({query}) q) q"
        f" WHERE taken < {_MAX_BYTES} ORDER BY {order}"
    )


def _array_literals(waiting: list[Record], terms_of: TermsOf) -> list[str]:
    # An array of arrays must be rectangular, so each travels as text. A dead row has no terms.
    literals = []
    for _, message, *head, _ in waiting:
        terms = () if head[0] is None else terms_of(head_from(head), message)
        literals.append(f"{{{','.join(map(str, terms))}}}")
    return literals
