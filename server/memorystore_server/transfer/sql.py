"""Other stores' databases, opened so that nothing can change them."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import apsw

from memorystore_server.errors import SetupError

if TYPE_CHECKING:
    import asyncpg

_BUSY_TIMEOUT_MS = 30_000
_PREFETCHED_ROWS = 200


class Database(Protocol):
    # An expression for a row's place in its table, and the encoding of what `as_bytes` selects.
    row_id: str
    encoding: str

    def as_bytes(self, expression: str) -> str:
        """Select a value's text undecoded, so that one bad byte costs only its own row."""

    async def tables(self) -> dict[str, list[str]]:
        """Return the columns of each table."""

    def rows(self, query: str) -> AsyncIterator[Sequence[Any]]: ...


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def reading_sqlite(path: str) -> Iterator[apsw.Connection]:
    """Open a file, in use or not, and leave it and its folder as they were."""
    file = Path(path).resolve()
    if not file.is_file():
        raise SetupError(f"cannot read {path}: there is no such file")
    if any(os.path.exists(f"{file}{suffix}") for suffix in ("-wal", "-journal")):
        mode = "mode=ro"
    elif os.access(file.parent, os.W_OK):
        mode = "mode=rw"  # A read-only connection cannot remove the WAL files that it creates.
    else:
        mode = "immutable=1"  # Nor can any connection create them here.
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(f"{file.as_uri()}?{mode}", flags=flags)) as connection:
            connection.set_busy_timeout(_BUSY_TIMEOUT_MS)
            connection.pragma("query_only", True)
            yield connection
    except apsw.Error as error:
        raise SetupError(f"cannot read {path}: {str(error)!r}") from error


class Sqlite:
    row_id = "rowid"

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self.encoding: str = connection.pragma("encoding")

    def as_bytes(self, expression: str) -> str:
        return f"CAST({expression} AS BLOB)"

    async def tables(self) -> dict[str, list[str]]:
        execute = self._connection.execute
        names = execute(
            "SELECT name FROM pragma_table_list"
            " WHERE schema = 'main' AND type = 'table' AND name NOT GLOB 'sqlite_*'"
        ).fetchall()
        columns = "SELECT name FROM pragma_table_info(?)"
        return {str(row[0]): [str(name) for (name,) in execute(columns, row)] for row in names}

    async def rows(self, query: str) -> AsyncIterator[Sequence[Any]]:
        for row in self._connection.execute(query):
            yield row


class Postgres:
    row_id = "ctid"
    encoding = "utf-8"

    def __init__(self, connection: "asyncpg.Connection[Any]") -> None:
        self._connection = connection

    def as_bytes(self, expression: str) -> str:
        return f"convert_to(({expression})::text, 'UTF8')"

    async def tables(self) -> dict[str, list[str]]:
        found = await self._connection.fetch(
            "SELECT relname::text, array_agg(attname::text) FROM pg_class c"
            " JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
            " WHERE relkind IN ('r', 'p') AND NOT relispartition AND pg_table_is_visible(c.oid)"
            " AND relnamespace != 'pg_catalog'::regnamespace GROUP BY relname"
        )
        return {row[0]: row[1] for row in found}

    async def rows(self, query: str) -> AsyncIterator[Sequence[Any]]:
        async for row in self._connection.cursor(query, prefetch=_PREFETCHED_ROWS):
            yield tuple(row)


@asynccontextmanager
async def reading_postgres(url: str, timeout: float) -> AsyncIterator[Postgres]:
    """Read one snapshot of the tables on the search path."""
    try:
        import asyncpg

        from memorystore_server.engines.postgres.urls import dsn_of
    except ModuleNotFoundError as error:
        remedy = "install the extra memorystore[postgres]"
        raise SetupError(f"the driver for postgresql is missing; {remedy}") from error
    failures = asyncpg.PostgresError, asyncpg.InterfaceError, OSError
    try:
        connection = await asyncpg.connect(dsn_of(url), timeout=timeout)
    except (*failures, ValueError, asyncpg.TargetServerAttributeNotMatched) as error:
        cause = str(error).partition("\n")[0] or "it did not answer in time"
        raise SetupError(f"cannot open the source database: {cause}") from None
    try:
        # Never committed: closing the connection ends it.
        await connection.transaction(isolation="repeatable_read", readonly=True).start()
        await connection.execute("SET LOCAL DateStyle = ISO")
        yield Postgres(connection)
    except failures as error:
        # The error's text can quote stored values.
        raise SetupError(f"cannot read the source database: {type(error).__name__}") from None
    finally:
        connection.terminate()
