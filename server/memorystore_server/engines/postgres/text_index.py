"""PostgreSQL's search index: a GIN index on the `terms` array of each message.

A commit leaves `terms` NULL, which marks the message as waiting. This module computes the terms
afterwards and fills them in. Deleting a message removes its terms with it.
"""

import asyncio
from collections.abc import Collection

from asyncpg import Record

from memorystore_server.engines.postgres.connection import Database
from memorystore_server.engines.postgres.records import HEAD_COLUMNS, head_from
from memorystore_server.engines.protocol import Candidate, TermsOf

# How many rows are indexed in one batch: in the background, and when a search is waiting.
_BACKGROUND_ROWS = 200
_CATCH_UP_ROWS = 1_000
# A batch to index, or a page of results, ends once its rows add up to this size.
_MAX_BYTES = 4 << 20
_HIGHEST_RANK = 2**63 - 1


class PostgresTextIndex:
    """The `TextIndex` of the PostgreSQL engine."""

    def __init__(self, database: Database, table_name: str) -> None:
        self._database = database
        self._messages = f"{table_name}_messages"
        self._conversations = f"{table_name}_conversations"
        # Every search first indexes the waiting rows. Without this lock, concurrent searches would
        # all fetch the same batch and compute the same terms.
        self._indexing = asyncio.Lock()

    async def index_some(self, terms_of: TermsOf) -> bool:
        return await self._index_batch(terms_of, _HIGHEST_RANK, _BACKGROUND_ROWS)

    async def index_all(self, terms_of: TermsOf) -> None:
        newest = f"SELECT max(rank) FROM {self._messages} WHERE terms IS NULL"
        [(goal,)] = await self._database.fetch(newest)
        while goal and await self._index_batch(terms_of, goal, _CATCH_UP_ROWS):
            pass

    async def find(
        self, all_of: Collection[int], any_of: Collection[int], *, below: int, limit: int
    ) -> list[Candidate]:
        query = _limit_bytes(
            f"SELECT m.rank, m.sequence, m.data AS message, {HEAD_COLUMNS} FROM {self._messages} m"
            f" JOIN {self._conversations} c ON c.log = m.log AND m.sequence >= c.floor"
            " WHERE m.terms IS NOT NULL AND m.terms @> $1"
            " AND (cardinality($2::integer[]) = 0 OR m.terms && $2)"
            " AND m.rank < $3 ORDER BY m.rank DESC LIMIT $4",
            "rank DESC",
        )
        async with self._database.connection() as connection, connection.transaction():
            # The best plan depends on the terms: the GIN index for rare ones, and a scan in order
            # of rank for common ones. So plan the query anew for each search.
            await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
            records = await connection.fetch(query, list(all_of), list(any_of), below, limit)
        return [
            Candidate(rank, head_from(head), (sequence, message))
            for rank, sequence, message, *head, _ in records
        ]

    async def _index_batch(self, terms_of: TermsOf, through: int, limit: int) -> bool:
        """Index the oldest waiting rows up to the rank `through`. Return False if none waited."""
        query = _limit_bytes(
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
            # Rows are matched by rank. A row that was edited since it was read has a new rank, so
            # it does not get the terms of its old text. SKIP LOCKED passes over rows that another
            # transaction is changing, so this cannot deadlock with a commit.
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
            # Another transaction has locked or changed all of these rows. Pause, so that the
            # caller's loop does not spin while that transaction finishes.
            await asyncio.sleep(0.01)
        return True


def _limit_bytes(query: str, order: str) -> str:
    """Wrap a query so that it stops returning rows once they add up to `_MAX_BYTES`.

    The query must have the columns `message` and `data` (the head's). The result has one more
    column at the end: the total size of the rows before this one.
    """
    size = "octet_length(message) + coalesce(octet_length(data), 0)"
    running = f"sum({size}) OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
    return (
        f"SELECT * FROM (SELECT *, {running} - ({size}) AS taken FROM ({query}) q) q"
        f" WHERE taken < {_MAX_BYTES} ORDER BY {order}"
    )


def _array_literals(waiting: list[Record], terms_of: TermsOf) -> list[str]:
    """Return each row's terms as an array literal such as `{7,42}`, or `{}` for a dead row.

    The terms are sent as text because PostgreSQL has no array of arrays of different lengths.
    """
    literals = []
    for _, message, *head, _ in waiting:
        terms = () if head[0] is None else terms_of(head_from(head), message)
        literals.append(f"{{{','.join(map(str, terms))}}}")
    return literals
