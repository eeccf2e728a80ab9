"""What the search indexes of SQLite and PostgreSQL have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from weakref import WeakValueDictionary

from memorystore_server.engines.protocol import (
    Candidate,
    Document,
    DocumentsOf,
    Found,
    HeadRecord,
    Lookup,
    TermsOf,
)

# A batch of rows to index ends at the first of these limits.
BATCH_ROWS, BATCH_BYTES = 500, 256 << 10
# So does the answer to one step of a lookup.
FOUND_ROWS, FOUND_BYTES = 256, 1 << 20


class BuiltInIndex(ABC):
    """A `BoundedIndex` that offers the methods of `TextIndex` by means of its own."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @abstractmethod
    async def index_next(self, documents_of: DocumentsOf) -> bool: ...

    @abstractmethod
    async def catch_up(self, tenant: str | None, documents_of: DocumentsOf) -> None: ...

    @abstractmethod
    async def look_up(self, lookup: Lookup, *, below: int, limit: int) -> Found: ...

    def lock_of(self, tenant: str) -> asyncio.Lock:
        """Return the lock that keeps a tenant's searches from all indexing the same rows."""
        return self._locks.setdefault(tenant, asyncio.Lock())

    async def index_some(self, terms_of: TermsOf) -> bool:
        return await self.index_next(_documents_by(terms_of))

    async def index_all(self, terms_of: TermsOf) -> None:
        await self.catch_up(None, _documents_by(terms_of))

    async def find(
        self, all_of: Collection[int], any_of: Collection[int], *, below: int, limit: int
    ) -> list[Candidate]:
        lookup, size = Lookup(all_of, any_of), 0
        found: list[Candidate] = []
        while len(found) < limit and size < FOUND_BYTES:
            step = await self.look_up(lookup, below=below, limit=limit - len(found))
            found += step.candidates
            size += sum(len(each.row[1]) for each in step.candidates)
            if step.next_below is None:
                break
            below = step.next_below
        return found


def _documents_by(terms_of: TermsOf) -> DocumentsOf:
    def documents_of(rows: Sequence[tuple[HeadRecord, bytes]]) -> list[Document]:
        return [Document(sorted(set(terms_of(head, data)))) for head, data in rows]

    return lambda rows: asyncio.to_thread(documents_of, rows)
