"""SQLite's search index, an FTS5 table that is filled in after the commits.

Each message is one FTS5 document. Its rowid is the message's rank, and its text is the message's
terms written as hexadecimal words: the terms {255, 16} become "ff 10".

Messages are indexed in order of rank, and `indexed_through` in the meta table is the highest rank
done so far. `unindexing.py` takes deleted messages out again.
"""

import json
from collections.abc import Collection

from memorystore_server.engines.protocol import Candidate, TermsOf
from memorystore_server.engines.sqlite import unindexing
from memorystore_server.engines.sqlite.sessions import Session, WriteSession
from memorystore_server.engines.sqlite.tables import HEAD_COLUMNS, Tables, head_from

# How many rows are indexed in one transaction: in the background, and when a search is waiting.
_BACKGROUND_ROWS = 100
_CATCH_UP_ROWS = 1_000
# A batch to index, or a page of results, ends once its rows add up to this size.
_MAX_BYTES = 4 << 20


class SqliteTextIndex:
    """The `TextIndex` of the SQLite engine."""

    def __init__(self, reader: Session, writer: WriteSession) -> None:
        self._reader = reader
        self._writer = writer

    async def index_some(self, terms_of: TermsOf) -> bool:
        """Index one batch of new rows, and take one step in removing deleted rows' terms."""
        has_indexed = await self._index_batch(terms_of, _BACKGROUND_ROWS) > 0
        done, queued = await self._reader.read(unindexing.progress)
        if done < queued:
            await self._writer.write(unindexing.step)
        return has_indexed or done < queued

    async def index_all(self, terms_of: TermsOf) -> None:
        goal = await self._reader.read(_newest_rank)
        while 0 < await self._index_batch(terms_of, _CATCH_UP_ROWS) < goal:
            pass

    async def find(
        self, all_of: Collection[int], any_of: Collection[int], *, below: int, limit: int
    ) -> list[Candidate]:
        match = " AND ".join(f"{term:x}" for term in all_of)
        if any_of:
            match += f" AND ({' OR '.join(f'{term:x}' for term in any_of)})"
        return await self._reader.read(_find, match, below, limit)

    async def _index_batch(self, terms_of: TermsOf, limit: int) -> int:
        """Index up to `limit` waiting rows. Return the highest rank among them, or 0 if none."""
        documents = await self._reader.read(_read_unindexed, terms_of, limit)
        if documents:
            await self._writer.write(_insert, json.dumps(documents), max(documents))
        return max(documents, default=0)


def _newest_rank(tables: Tables) -> int:
    return int(tables.execute(f"SELECT max(rank) FROM {tables.name}_messages").get or 0)


def _read_unindexed(tables: Tables, terms_of: TermsOf, limit: int) -> dict[int, str]:
    """Return the FTS5 text of the next rows to index, by rank. A dead row's text is empty."""
    t = tables.name
    cursor = tables.execute(
        f"SELECT m.rank, m.data, {HEAD_COLUMNS} FROM {t}_messages m"
        f" LEFT JOIN {t}_conversations c ON c.log = m.log AND m.sequence >= c.floor"
        f" WHERE m.rank > (SELECT indexed_through FROM {t}_meta) ORDER BY m.rank LIMIT +?",
        (limit,),
    )
    documents, bytes_left = {}, _MAX_BYTES
    for rank, data, *head in cursor:
        terms = () if head[0] is None else tuple(terms_of(head_from(head), data))
        documents[rank] = "%x " * len(terms) % terms
        if (bytes_left := bytes_left - len(data)) <= 0:
            break
    cursor.close()
    return documents


def _insert(tables: Tables, documents: str, through: int) -> None:
    """Add documents, given as a JSON object from rank to text, and advance `indexed_through`.

    The rows were read in an earlier transaction. The join skips any that have been deleted since,
    and the WHERE clause skips any that another process has indexed since.
    """
    t = tables.name
    tables.execute(
        f"INSERT INTO {t}_search (rowid, terms) SELECT m.rank, d.value FROM json_each(?) d"
        f" CROSS JOIN {t}_messages m ON m.rank = CAST(d.key AS INTEGER)"
        f" WHERE +m.rank > (SELECT indexed_through FROM {t}_meta)",
        (documents,),
    )
    tables.execute(f"UPDATE {t}_meta SET indexed_through = max(indexed_through, ?)", (through,))


def _find(tables: Tables, match: str, below: int, limit: int) -> list[Candidate]:
    """Return the live rows that match an FTS5 query, highest rank first."""
    t = tables.name
    cursor = tables.execute(
        f"SELECT m.rank, m.sequence, m.data, {HEAD_COLUMNS} FROM {t}_search(?) s"
        f" CROSS JOIN {t}_messages m ON m.rank = s.rowid"
        f" CROSS JOIN {t}_conversations c ON c.log = m.log AND m.sequence >= c.floor"
        " WHERE s.rowid < ? ORDER BY s.rowid DESC LIMIT +?",
        (match, below, limit),
    )
    found, bytes_left = [], _MAX_BYTES
    for rank, sequence, data, *head in cursor:
        found.append(Candidate(rank, head_from(head), (sequence, data)))
        if (bytes_left := bytes_left - len(data)) <= 0:
            break
    cursor.close()
    return found
