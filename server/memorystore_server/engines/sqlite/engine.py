"""SQLite as an engine: group commit on one connection, and reads beside it on others."""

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
    translated,
)
from memorystore_server.engines.sqlite.tables import Tables
from memorystore_server.engines.sqlite.text_index import SqliteTextIndex
from memorystore_server.errors import SetupError, StorageUnavailable, StoreError

# The most that runs on the event loop.
_INLINE_READ_ROWS = 256
_INLINE_WRITE_ROWS = 512
_INLINE_WRITE_BYTES = 1 << 20


class SqliteEngine:
    """A store in a file, in memory, or on a connection that the program already has.

    Such a connection keeps its own journal mode, and must not be used while the engine is open.
    """

    text_index: TextIndex | None = None

    def __init__(
        self, database: str | apsw.Connection, options: EngineOptions | None = None
    ) -> None:
        self._database = database
        self._options = options or EngineOptions()
        self._resources = AsyncExitStack()
        self._commits = Batcher(self._commit_together)
        self._batches = 0
        # Only in WAL mode can a read go on beside a write, and so run on the event loop.
        self._inline: Tables | None = None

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
        options, resources, wal_path = self._options, self._resources, None
        if isinstance(self._database, str):
            connection = await asyncio.to_thread(connect.open_writer, self._database, options)
            resources.callback(connection.close)
            wal_path = connection.filename if connect.is_wal(connection) else None
        else:
            connection = self._database
        connect.make_erasable(connection)
        self._writer = WriteSession(connection, options, wal_path)
        resources.push_async_callback(self._writer.close)
        if not await self._writer.run(connect.has_schema, connection, options):
            await self._writer.write(lambda _: schema.create(connection, options.table_name))

        self._reader: Session = self._writer
        if wal_path:
            inline = connect.connect(wal_path, busy_timeout_ms=0)
            resources.callback(inline.close)
            inline.pragma("cache_size", -16 * 1024)
            self._inline = Tables(inline, options.table_name)
            background = connect.connect(wal_path, options.busy_timeout_ms)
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
        if self._inline and (span is None or span.limit <= _INLINE_READ_ROWS):
            try:
                return in_snapshot(self._inline, Tables.read, key, span, slots, receipts)
            except apsw.BusyError:
                pass  # Another process is recovering the WAL. The thread can wait for that.
            except apsw.Error as error:
                raise translated(error) from error
        return await self._reader.read(Tables.read, key, span, slots, receipts)

    async def commit(self, change: Change) -> bool:
        return await self._commits.submit(change)

    async def _commit_together(self, changes: list[Change]) -> list[bool]:
        self._batches += 1
        inline = self._inline and _are_small(changes)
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
        _, goal = await self._reader.read(unindexing.progress)
        writes = await self._writes_so_far()
        while (await self._reader.read(unindexing.progress))[0] < goal:
            started, earlier = time.monotonic(), writes
            await self._writer.write(unindexing.step)
            writes = await self._writes_so_far()
            if writes != earlier:  # Others are writing: leave them half the time.
                await asyncio.sleep(time.monotonic() - started)
        # The WAL holds old pages until it is truncated, which waits for every reader.
        give_up = time.monotonic() + self._options.connection_timeout
        while not await self._writer.run(self._writer.checkpoint, apsw.SQLITE_CHECKPOINT_TRUNCATE):
            if time.monotonic() > give_up:
                raise StorageUnavailable("a long read, such as a backup, still holds removed data")
            await asyncio.sleep(0.1)

    async def _writes_so_far(self) -> tuple[int, int]:
        """Return a value that changes when this process's callers, or another process, commit."""
        version = await self._writer.run(self._writer.tables.connection.pragma, "data_version")
        return self._batches, version


def _are_small(changes: list[Change]) -> bool:
    rows = size = 0
    for change in changes:
        # A removed row is overwritten, and its size is not known here.
        if change.edited or change.erased:
            return False
        rows += len(change.added)
        size += len(change.slots or b"")
        for _, data in change.added:
            size += len(data)
    return rows <= _INLINE_WRITE_ROWS and size <= _INLINE_WRITE_BYTES
