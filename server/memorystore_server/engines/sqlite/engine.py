"""`SqliteEngine`, which decides on which connection and thread each operation runs.

The SQL is in `tables.py`, and the package's docstring describes the layout. Small reads and writes
run "inline", which means directly on the event loop: handing them to a thread would take longer
than SQLite takes to execute them. Waits for a lock or a disk sync always happen on a thread.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Self

import apsw

from memorystore_server.engines.batching import Batcher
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
from memorystore_server.engines.sqlite import connect, schema, unindexing
from memorystore_server.engines.sqlite.location import path_of
from memorystore_server.engines.sqlite.sessions import (
    Session,
    WriteSession,
    in_snapshot,
    translate_error,
)
from memorystore_server.engines.sqlite.tables import Tables
from memorystore_server.engines.sqlite.text_index import SqliteTextIndex
from memorystore_server.errors import SetupError, StorageUnavailable, StoreError

# The largest read, and the largest batch of commits, that may run on the event loop.
_INLINE_READ_ROWS = 256
_INLINE_WRITE_ROWS = 512
_INLINE_WRITE_BYTES = 1 << 20


class SqliteEngine:
    """The engine for a SQLite file, for `:memory:`, or for a connection that the program supplies.

    A supplied connection keeps its own journal mode, and the program must not use it while the
    engine is open.
    """

    text_index: TextIndex | None = None

    def __init__(
        self, database: str | apsw.Connection, options: EngineOptions | None = None
    ) -> None:
        self._database = database
        self._options = options or EngineOptions()
        self._resources = AsyncExitStack()
        self._commits = Batcher(self._commit_together)
        self._batch_count = 0
        # The connection for reads on the event loop. It exists only in WAL mode, because in other
        # modes a read has to wait for a write to end, which would block the loop.
        self._inline_reader: Tables | None = None

    @classmethod
    def from_url(cls, url: str, options: EngineOptions) -> Self:
        return cls(path_of(url), options)

    def schema(self) -> str:
        return schema.script(self._options.table_name)

    async def open(self) -> None:
        try:
            await self._open()
        except BaseException as error:
            await self.close()
            if not isinstance(error, apsw.Error | OSError | StoreError):
                raise
            name = self._database if isinstance(self._database, str) else self._database.filename
            cause = error.strerror if isinstance(error, OSError) else error.__cause__ or error
            raise SetupError(f"cannot open the database {name}: {cause}") from error

    async def _open(self) -> None:
        options, resources, wal_db_path = self._options, self._resources, None
        if isinstance(self._database, str):
            connection = await asyncio.to_thread(connect.open_writer, self._database, options)
            resources.callback(connection.close)
            wal_db_path = connection.filename if connect.is_wal(connection) else None
        else:
            connection = self._database
        connect.make_erasable(connection)
        self._writer = WriteSession(connection, options, wal_db_path)
        resources.push_async_callback(self._writer.close)
        if not await self._writer.run(connect.has_schema, connection, options):
            await self._writer.write(lambda _: schema.create(connection, options.table_name))

        # Reads share the writer's connection, unless WAL mode lets them have their own.
        self._reader: Session = self._writer
        if wal_db_path:
            inline = connect.connect(wal_db_path, busy_timeout_ms=0)
            resources.callback(inline.close)
            inline.pragma("cache_size", -16 * 1024)
            self._inline_reader = Tables(inline, options.table_name)
            background = connect.connect(wal_db_path, options.busy_timeout_ms)
            resources.callback(background.close)
            self._reader = Session(background, options)
            resources.push_async_callback(self._reader.close)
        self.text_index = SqliteTextIndex(self._reader, self._writer)

    async def close(self) -> None:
        await self._resources.aclose()

    async def ping(self) -> None:
        await self._reader.read(Tables.has_discarded)

    async def read(
        self,
        key: Key,
        span: Span | None = None,
        *,
        slots: bool = False,
        receipts: Sequence[bytes] = (),
    ) -> Reading:
        if self._inline_reader and (span is None or span.limit <= _INLINE_READ_ROWS):
            try:
                return in_snapshot(self._inline_reader, Tables.read, key, span, slots, receipts)
            except apsw.BusyError:
                # Another process has locked the WAL, for example to recover it after a crash. The
                # event loop must not wait for that, so repeat the read on the thread.
                pass
            except apsw.Error as error:
                raise translate_error(error) from error
        return await self._reader.read(Tables.read, key, span, slots, receipts)

    async def commit(self, change: Change) -> bool:
        return await self._commits.submit(change)

    async def _commit_together(self, changes: list[Change]) -> list[bool]:
        """Apply a batch of changes in one transaction, and return whether each was applied."""
        self._batch_count += 1
        inline = self._inline_reader and _can_run_inline(changes)
        write = self._writer.write_inline if inline else self._writer.write
        return await write(lambda tables: [tables.apply(change) for change in changes])

    async def versions(self, keys: Sequence[Key]) -> dict[Key, int]:
        return await self._reader.read(Tables.versions, keys)

    async def tenants(self) -> list[str]:
        return await self._reader.read(Tables.tenants)

    async def list_heads(
        self,
        tenant: str,
        owner: str | None,
        *,
        after: Position | None,
        newest_first: bool,
        limit: int,
    ) -> list[HeadRecord]:
        return await self._reader.read(Tables.list_heads, tenant, owner, after, newest_first, limit)

    async def expired(self, now: int, limit: int) -> list[HeadRecord]:
        return await self._reader.read(Tables.expired, now, limit)

    async def purge(self) -> bool:
        if not await self._reader.read(Tables.has_discarded):
            return False
        await self._writer.write(Tables.purge)
        return True

    async def drop_receipts(self, before: int) -> bool:
        return await self._writer.write(Tables.drop_receipts, before)

    async def scrub(self) -> None:
        """Remove the last traces of deleted rows: their terms in the search index, and the WAL."""
        _, goal = await self._reader.read(unindexing.progress)
        writes = await self._write_counters()
        while (await self._reader.read(unindexing.progress))[0] < goal:
            started, earlier = time.monotonic(), writes
            await self._writer.write(unindexing.step)
            writes = await self._write_counters()
            # If anyone else has committed since the last step, pause for as long as this step
            # took, so that the scrub holds the write lock at most half of the time.
            if writes != earlier:
                await asyncio.sleep(time.monotonic() - started)
        # The WAL still holds old copies of the pages that were overwritten. It can be truncated
        # only when no reader is using it, so keep trying until the timeout.
        deadline = time.monotonic() + self._options.connection_timeout
        while not await self._writer.run(self._writer.checkpoint, apsw.SQLITE_CHECKPOINT_TRUNCATE):
            if time.monotonic() > deadline:
                raise StorageUnavailable("a long read, such as a backup, still holds removed data")
            await asyncio.sleep(0.1)

    async def _write_counters(self) -> tuple[int, int]:
        """Return a pair that changes whenever a conversation is written, by any process.

        The batch count covers this engine's commits, and SQLite's `data_version` covers every write
        by another connection. The scrub's own steps change neither.
        """
        version = await self._writer.run(self._writer.tables.connection.pragma, "data_version")
        return self._batch_count, version


def _can_run_inline(changes: list[Change]) -> bool:
    """Tell whether a batch of changes is small enough to execute on the event loop."""
    rows = size = 0
    for change in changes:
        # Deleting or replacing a row overwrites its old bytes with zeros. The old row's size is
        # unknown here, so that could take long.
        if change.edited or change.erased:
            return False
        rows += len(change.added)
        size += len(change.slots or b"")
        for _, data in change.added:
            size += len(data)
    return rows <= _INLINE_WRITE_ROWS and size <= _INLINE_WRITE_BYTES
