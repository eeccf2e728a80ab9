"""What the core asks of a database. The comments here are the specification.

An engine knows no rule of the API. For each conversation it keeps a head, slots, a log of rows
and receipts, all as bytes that it does not look into, and it changes them by compare-and-set.

Times are microseconds since the Unix epoch and come from the core, never from the engine's clock.
Tenants, ids and owners are up to 512 bytes of any text, NUL included, compared byte for byte.

A method that fails raises `StorageUnavailable` or `StorageFull`, never a driver's error, and
works again by itself once the database does. No method blocks the event loop. Any of them may
run concurrently with any other, in this process or another.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

from memorystore_server.errors import SetupError

MAX_SEQUENCE = 2**53 - 1  # Exact as a double too, for engines that are scripted in Lua.
RECEIPT_SECONDS = 3600


class Key(NamedTuple):
    tenant: str
    id: str


class HeadRecord(NamedTuple):
    """A conversation's state: `data`, and the fields that an engine needs to see."""

    key: Key
    # Random, of 63 bits and above 0. Each commit that changes the head draws a new one.
    version: int
    # 16 bytes that name the log. They are unique, and a re-created conversation gets new ones.
    log: bytes
    # Rows of the log below this sequence are dead: no method returns them.
    floor: int
    # Empty, or set once.
    owner: str
    # The order of listings. It never decreases while `log` stays the same.
    active_time: int
    # When `expired` starts to return this head; 0 for never.
    expire_time: int
    # Up to about 100 KiB.
    data: bytes


# A sequence and its bytes, which may be twice the limit of one write.
Row = tuple[int, bytes]


class Span(NamedTuple):
    """The rows with `after < sequence <= through`, taken from one end.

    Rows are taken until there are `limit` of them, or their bytes together have reached
    `max_bytes`, or none is left. So a shorter answer of fewer bytes means that the span has ended.
    """

    after: int
    through: int
    limit: int
    max_bytes: int
    newest_first: bool = False


class Reading(NamedTuple):
    """One committed state of a conversation."""

    head: HeadRecord | None
    # In the order in which they were taken.
    rows: list[Row]
    # Empty if there are none, or they were not asked for.
    slots: bytes
    # The data of those that exist, by id. Receipts outlive their conversation.
    receipts: dict[bytes, bytes]


class Receipt(NamedTuple):
    # 16 bytes, unique in the whole store.
    id: bytes
    data: bytes
    time: int


@dataclass(slots=True)
class Change:
    """One atomic step of one conversation."""

    key: Key
    # The head that the change was decided on. None: there was none.
    before: HeadRecord | None
    # None deletes the head and the slots. If it equals `before`, only receipts are written.
    after: HeadRecord | None
    # Replaces the slots; None leaves them as they are. Never None when the log is a new one.
    slots: bytes | None = None
    # Rows of `before.log` to remove now, as ranges (first, last) that include both ends.
    erased: Sequence[tuple[int, int]] = ()
    # If above 0, the rows of `before.log` up to this sequence are dead, and too many to remove
    # now. The commit leaves a lasting note for `purge`, or removes them if that is cheap.
    discarded_through: int = 0
    # New bytes for rows of `after.log` that exist.
    edited: Sequence[Row] = ()
    # New rows of `after.log`, ascending, above every sequence that the log has had.
    added: Sequence[Row] = ()
    receipts: Sequence[Receipt] = ()


class Position(NamedTuple):
    """A head's place in listings. Logs compare as bytes."""

    active_time: int
    log: bytes


# The terms under which a row is found: numbers of 31 bits. It may be called from any thread.
TermsOf = Callable[[HeadRecord, bytes], Collection[int]]


class Candidate(NamedTuple):
    # Above 0, and higher for a row that was added or edited later.
    rank: int
    head: HeadRecord
    row: Row


class TextIndex(Protocol):
    """Finds rows by terms. A commit only marks its rows as waiting; removing a row unindexes it."""

    async def index_some(self, terms_of: TermsOf) -> bool:
        """Index one small batch of waiting rows, and tell whether more may wait."""

    async def index_all(self, terms_of: TermsOf) -> None:
        """Return once every row that was committed before this call is indexed."""

    async def find(
        self, all_of: Collection[int], any_of: Collection[int], *, below: int, limit: int
    ) -> list[Candidate]:
        """Return live rows that rank below `below`, highest first.

        They have every term of `all_of` and, unless it is empty, a term of `any_of`. Stop at
        `limit` rows, or sooner once they hold a few MiB. Only an empty answer means the end.
        """


@dataclass(frozen=True)
class EngineOptions:
    # Every table, index, label, collection and key takes its name from this.
    table_name: str = "memorystore"
    # False: `open` refuses a database without the schema, rather than create it.
    initialize_schema: bool = True
    # They win over those in the URL.
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    # The longest wait for a connection or an answer, in seconds.
    connection_timeout: float = 30.0
    # The most connections, where the driver has a pool.
    pool_size: int = 10
    # SQLite's own.
    journal_mode: str = "WAL"
    busy_timeout_ms: int = 3000

    def __post_init__(self) -> None:
        # With the longest suffix, a name must fit Cassandra's 48 characters.
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,31}", self.table_name):
            raise SetupError(
                f"the table name {self.table_name!r} must match ^[A-Za-z_][A-Za-z0-9_]*$ "
                "and have at most 32 characters"
            )


class Engine(Protocol):
    # None: the core answers a search by scanning.
    text_index: TextIndex | None

    @classmethod
    def from_url(cls, url: str, options: EngineOptions) -> Self:
        """Make an engine without connecting. A bad URL is a `SetupError`."""

    def schema(self) -> str:
        """Return the script that creates the schema, for the database's own shell."""

    async def open(self) -> None:
        """Connect, and create or check the versioned schema, safely when repeated or raced.

        Raise `SetupError`, with no password in it, if the database is unreachable, unfit or from
        a newer release. Log a warning for each promise that its configuration cannot keep.
        """

    async def close(self) -> None:
        """Release what the engine opened. A pool or client that it was given stays open."""

    async def ping(self) -> None:
        """Return if the database answers."""

    async def read(
        self,
        key: Key,
        span: Span | None = None,
        *,
        slots: bool = False,
        receipts: Sequence[bytes] = (),
    ) -> Reading:
        """Return one state, no older than any commit that was acknowledged before the call.

        The cost follows the rows returned, not the length of the log.
        """

    async def commit(self, change: Change) -> bool:
        """Apply all of a change and return True once it is durable, or apply none of it.

        Return False if the head's version is not that of `change.before` (or a head exists, and
        `before` is None), or if one of the receipts exists. A change that the database cannot
        take in one step is a `StoreError` with LIMIT_EXCEEDED.
        """

    async def versions(self, keys: Sequence[Key]) -> dict[Key, int]:
        """Return the versions of those of up to 1,000 heads that exist."""

    async def tenants(self) -> list[str]:
        """Return every tenant that has a head. Others do no harm."""

    async def list_heads(
        self,
        tenant: str,
        owner: str | None,
        *,
        after: Position | None,
        newest_first: bool,
        limit: int,
    ) -> list[HeadRecord]:
        """Return the heads that follow `after` in that direction. Fewer than `limit` is the end.

        With an owner, only that owner's, at a cost that does not grow with the others. Erasure
        rests on this: paging oldest first misses no head that exists throughout, whatever
        crashed before and whatever is written meanwhile.
        """

    async def expired(self, now: int, limit: int) -> list[HeadRecord]:
        """Return heads with `0 < expire_time <= now`. Fewer than `limit` means that is all."""

    async def purge(self) -> bool:
        """Remove one small chunk of discarded rows.

        Return False only if none is left of those discarded before the call, by any process.
        """

    async def drop_receipts(self, before: int) -> bool:
        """Remove one small chunk of the receipts older than `before`, and tell if more are left.

        An engine may instead let its database expire them, no sooner than RECEIPT_SECONDS.
        """

    async def scrub(self) -> None:
        """Overwrite what is left of removed data in the database's files, as far as it can be."""
