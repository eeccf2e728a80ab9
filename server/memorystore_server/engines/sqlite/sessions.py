"""Sessions: SQLite connections that each have a thread of their own.

SQLite's calls block. Running them on a session's thread keeps waits for locks and for the disk off
the event loop.
"""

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
logger = logging.getLogger(__name__)

# A checkpoint copies the WAL into the database file. One runs whenever the WAL has grown by this
# many pages.
_CHECKPOINT_PAGES = 2_000
# From this size on, the checkpoint also waits for readers, so that the WAL can start over.
_RESTART_PAGES = 8_000
_CHECKPOINT_WAIT_MS = 20


def translate_error(error: apsw.Error) -> StoreError:
    """Log a SQLite error, and return the error that the engine protocol prescribes for it."""
    logger.warning("SQLite failed: %s", error)
    if isinstance(error, apsw.FullError):
        return StorageFull()
    if isinstance(error, apsw.BusyError):
        return StorageUnavailable("another process holds the database's lock")
    return StorageUnavailable()


def in_snapshot(tables: Tables, work: Callable[..., Result], *arguments: object) -> Result:
    """Call `work(tables, *arguments)` in a read transaction, so that it sees one snapshot."""
    tables.execute("BEGIN")
    try:
        return work(tables, *arguments)
    finally:
        if tables.connection.in_transaction:
            tables.execute("ROLLBACK")


class Session:
    """A connection and its thread. Callers use the connection one at a time."""

    def __init__(self, connection: apsw.Connection, options: EngineOptions) -> None:
        self.tables = Tables(connection, options.table_name)
        self._options = options
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._in_use = asyncio.Lock()

    async def read(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Call `work(tables, *arguments)` on the thread, in a read transaction."""
        return await self.run(in_snapshot, self.tables, work, *arguments)

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Wait for the connection to be free, then call `work(*arguments)` on the thread."""
        await self._acquire()
        return await self._finish_on_thread(work, *arguments)

    async def close(self) -> None:
        async with self._in_use:
            await asyncio.to_thread(self._thread.shutdown)

    async def _acquire(self) -> None:
        """Take the connection. A timer is set only if it is in use, which keeps this cheap."""
        if not self._in_use.locked():
            await self._in_use.acquire()
            return
        try:
            async with asyncio.timeout(self._options.connection_timeout):
                await self._in_use.acquire()
        except TimeoutError:
            raise StorageUnavailable("no database connection became free in time") from None

    async def _finish_on_thread(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Run `work` on the thread, then release the connection, which the caller has acquired.

        A thread cannot be interrupted. So if the caller is cancelled, the connection stays locked
        until the work has really ended.
        """
        done = asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        done.add_done_callback(lambda _: self._in_use.release())
        try:
            return await asyncio.shield(done)
        except apsw.Error as error:
            raise translate_error(error) from error


class WriteSession(Session):
    """The session that runs write transactions and checkpoints the WAL.

    `wal_db_path` is the database's path if the engine opened it in WAL mode, and None otherwise.
    With a path, this session takes over checkpointing from SQLite, and takes turns with other
    processes through a lock file beside the database (see `_begin`).
    """

    def __init__(
        self, connection: apsw.Connection, options: EngineOptions, wal_db_path: str | None
    ) -> None:
        super().__init__(connection, options)
        self._queue_lock_fd: int | None = None
        self._wal_pages = self._checkpointed_at = 0
        if wal_db_path:
            self._queue_lock_fd = os.open(f"{wal_db_path}-lock", os.O_CREAT | os.O_RDWR, 0o600)
            # Setting a WAL hook turns off SQLite's automatic checkpoints. `_commit` runs them.
            connection.set_wal_hook(self._record_wal_size)

    async def write(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Call `work(tables, *arguments)` on the thread, in a write transaction."""
        return await self.run(self._transact, work, *arguments)

    async def write_inline(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Like `write`, but run the statements on the event loop and only COMMIT on the thread.

        This is faster for a small transaction, because a thread has to reacquire the GIL after
        every statement, which takes longer than the statement does. If the write lock is not free,
        `work` runs on the thread after all. It may be called twice.
        """
        await self._acquire()
        try:
            self._begin(wait=False)
            result = work(self.tables, *arguments)
        except (BlockingIOError, apsw.Error):
            # The lock is taken or a statement failed, and nothing is committed. Start again on the
            # thread, which can wait for the lock and will report an error that persists.
            return await self._finish_on_thread(self._transact, work, *arguments)
        except BaseException:
            await self._finish_on_thread(self._roll_back)
            raise
        await self._finish_on_thread(self._commit)
        return result

    async def close(self) -> None:
        await super().close()
        if self._queue_lock_fd is not None:
            os.close(self._queue_lock_fd)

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
        """Take SQLite's write lock. Without `wait`, raise at once if it is not free."""
        self.tables.connection.set_busy_timeout(self._options.busy_timeout_ms if wait else 0)
        if sys.platform == "win32" or self._queue_lock_fd is None:
            self.tables.execute("BEGIN IMMEDIATE")
            return
        # SQLite waits for its write lock by sleeping and trying again, so a process that commits
        # without pause could starve the others for seconds. To prevent that, a writer holds the
        # lock file while it waits. The busy process then cannot begin its next transaction until
        # the waiting one has got the write lock.
        fcntl.flock(self._queue_lock_fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            self.tables.execute("BEGIN IMMEDIATE")
        finally:
            fcntl.flock(self._queue_lock_fd, fcntl.LOCK_UN)

    def _commit(self) -> None:
        """Commit the transaction, then run a checkpoint if the WAL has grown enough."""
        try:
            self.tables.execute("COMMIT")
        finally:
            self._roll_back()
        if self._wal_pages >= self._checkpointed_at + _CHECKPOINT_PAGES:
            self._checkpointed_at = self._wal_pages
            self.checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)
            if self._wal_pages >= _RESTART_PAGES:
                # The WAL starts over only at a moment when no reader is using it. If reads always
                # overlap, that moment never comes by itself and the file keeps growing.
                self.checkpoint(apsw.SQLITE_CHECKPOINT_RESTART)

    def _roll_back(self) -> None:
        # A full disk or an I/O error may have ended the transaction already.
        if self.tables.connection.in_transaction:
            self.tables.execute("ROLLBACK")

    def checkpoint(self, mode: int) -> bool:
        """Run a WAL checkpoint in the given mode, and return False if it was blocked or failed.

        It waits only briefly for readers: writers are held up during the wait, and a reader such as
        a backup may go on for minutes.
        """
        connection = self.tables.connection
        connection.set_busy_timeout(_CHECKPOINT_WAIT_MS)
        try:
            connection.wal_checkpoint("main", mode)
        except (apsw.BusyError, apsw.FullError, apsw.IOError):
            return False
        finally:
            connection.set_busy_timeout(self._options.busy_timeout_ms)
        return True

    def _record_wal_size(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        """Remember the WAL's size in pages. SQLite calls this hook after each commit."""
        if pages < self._wal_pages:
            self._checkpointed_at = 0  # The WAL has started over.
        self._wal_pages = pages
        return apsw.SQLITE_OK
