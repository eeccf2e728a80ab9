"""Connections and their threads, which keep waits for locks and disks off the event loop."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import apsw

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.engines.sqlite.tables import Tables
from memorystore_server.errors import StorageFull, StorageUnavailable, StoreError

if sys.platform != "win32":
    import fcntl

Result = TypeVar("Result")
log = logging.getLogger(__name__)

_CHECKPOINT_PAGES = 2_000
_RESTART_PAGES = 8_000
_RESTART_WAIT_MS = 20


def translated(error: apsw.Error) -> StoreError:
    log.warning("SQLite failed: %s", error)
    if isinstance(error, apsw.FullError):
        return StorageFull()
    if isinstance(error, apsw.BusyError):
        return StorageUnavailable("another process holds the database's lock")
    return StorageUnavailable()


def in_snapshot(tables: Tables, work: Callable[..., Result], *arguments: object) -> Result:
    tables.execute("BEGIN")
    try:
        return work(tables, *arguments)
    finally:
        if tables.connection.in_transaction:
            tables.execute("ROLLBACK")


class Session:
    """A connection that serves one user at a time, on a thread of its own."""

    def __init__(self, connection: apsw.Connection, options: EngineOptions) -> None:
        self.tables = Tables(connection, options.table_name)
        self._options = options
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._in_use = asyncio.Lock()

    async def read(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await self.run(in_snapshot, self.tables, work, *arguments)

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        await self._acquire()
        return await self._finish_on_thread(work, *arguments)

    async def close(self) -> None:
        async with self._in_use:
            await asyncio.to_thread(self._thread.shutdown)

    async def _acquire(self) -> None:
        if not self._in_use.locked():
            await self._in_use.acquire()
            return
        try:
            async with asyncio.timeout(self._options.connection_timeout):
                await self._in_use.acquire()
        except TimeoutError:
            raise StorageUnavailable("no database connection became free in time") from None

    async def _finish_on_thread(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Release the connection when the work ends, even if its caller was cancelled before."""
        done = asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        done.add_done_callback(lambda _: self._in_use.release())
        try:
            return await asyncio.shield(done)
        except apsw.Error as error:
            raise translated(error) from error


class WriteSession(Session):
    """The session that writes. With a path, it is one of perhaps several processes on that file."""

    def __init__(
        self, connection: apsw.Connection, options: EngineOptions, wal_path: str | None
    ) -> None:
        super().__init__(connection, options)
        self._turnstile: int | None = None
        self._wal_pages = self._checkpointed_at = 0
        if wal_path:
            self._turnstile = os.open(f"{wal_path}-lock", os.O_CREAT | os.O_RDWR, 0o600)
            connection.set_wal_hook(self._note_wal_size)

    async def write(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Run one transaction on the thread."""
        return await self.run(self._transact, work, *arguments)

    async def write_inline(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Run one small transaction: its statements here if the lock is free, its sync elsewhere.

        A thread must win the GIL back after every statement, which takes longer than they do.
        """
        await self._acquire()
        try:
            self._begin(wait=False)
            result = work(self.tables, *arguments)
        except (BlockingIOError, apsw.Error):
            # Nothing is committed. The thread can wait for the lock, or will meet the same error.
            return await self._finish_on_thread(self._transact, work, *arguments)
        except BaseException:
            await self._finish_on_thread(self._roll_back)
            raise
        await self._finish_on_thread(self._commit)
        return result

    async def close(self) -> None:
        await super().close()
        if self._turnstile is not None:
            os.close(self._turnstile)

    def _transact(self, work: Callable[..., Result], *arguments: object) -> Result:
        self._roll_back()
        try:
            self._begin(wait=True)
            result = work(self.tables, *arguments)
        except BaseException:
            self._roll_back()
            raise
        self._commit()
        return result

    def _begin(self, *, wait: bool) -> None:
        self.tables.connection.set_busy_timeout(self._options.busy_timeout_ms if wait else 0)
        if sys.platform == "win32" or self._turnstile is None:
            self.tables.execute("BEGIN IMMEDIATE")
            return
        # SQLite's lock is polled for, so a busy process could keep it for seconds. The turnstile
        # makes it queue behind those that already wait.
        fcntl.flock(self._turnstile, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            self.tables.execute("BEGIN IMMEDIATE")
        finally:
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)

    def _commit(self) -> None:
        try:
            self.tables.execute("COMMIT")
        finally:
            self._roll_back()
        if self._wal_pages >= self._checkpointed_at + _CHECKPOINT_PAGES:
            self._checkpointed_at = self._wal_pages
            self.checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)
            if self._wal_pages >= _RESTART_PAGES:
                # Readers that always overlap would let the WAL grow for ever.
                self.checkpoint(apsw.SQLITE_CHECKPOINT_RESTART)

    def _roll_back(self) -> None:
        # A full disk or an I/O error may have ended the transaction already.
        if self.tables.connection.in_transaction:
            self.tables.execute("ROLLBACK")

    def checkpoint(self, mode: int) -> bool:
        """Try briefly, because writers wait meanwhile and a backup may read for minutes."""
        connection = self.tables.connection
        connection.set_busy_timeout(_RESTART_WAIT_MS)
        try:
            connection.wal_checkpoint("main", mode)
        except (apsw.BusyError, apsw.FullError, apsw.IOError):
            return False
        finally:
            connection.set_busy_timeout(self._options.busy_timeout_ms)
        return True

    def _note_wal_size(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        if pages < self._wal_pages:
            self._checkpointed_at = 0
        self._wal_pages = pages
        return apsw.SQLITE_OK
