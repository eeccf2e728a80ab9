"""Sessions: SQLite connections that each have a thread of their own.

SQLite's calls block. Running them on a session's thread keeps waits for locks and for the disk off
the event loop.
"""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import apsw

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.engines.sqlite.checkpoints import Checkpoints, checkpoint_briefly
from memorystore_server.engines.sqlite.reserve import Reserve
from memorystore_server.engines.sqlite.tables import Tables
from memorystore_server.errors import StorageFull, StorageUnavailable, StoreError

if sys.platform != "win32":
    import fcntl

Result = TypeVar("Result")
logger = logging.getLogger(__name__)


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
        await self._acquire(self._in_use)
        return await self._finish_on_thread(work, *arguments)

    async def close(self) -> None:
        async with self._in_use:
            await asyncio.to_thread(self._thread.shutdown)

    async def _acquire(self, lock: asyncio.Lock) -> None:
        """Take a lock. A timer is set only if it is held, which keeps this cheap."""
        if not lock.locked():
            await lock.acquire()
            return
        try:
            async with asyncio.timeout(self._options.connection_timeout):
                await lock.acquire()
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
    """The session that runs write transactions, and starts checkpoints when they are due.

    `reserve` is given if the engine opened a file, and `checkpoints` if that file is in WAL mode.
    In WAL mode the session takes turns with other processes through a lock file (see `_begin`).
    """

    def __init__(
        self,
        connection: apsw.Connection,
        options: EngineOptions,
        reserve: Reserve | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        super().__init__(connection, options)
        self._reserve = reserve
        self._checkpoints = checkpoints
        self._checkpointing: asyncio.Task[None] | None = None
        self._checkpoint_thread = ThreadPoolExecutor(1, "sqlite-checkpoint")
        self._long_turn = asyncio.Lock()
        self._page_size: int = connection.pragma("page_size")
        self._queue_lock_fd: int | None = None
        if checkpoints:
            lock_path = f"{connection.filename}-lock"
            self._queue_lock_fd = os.open(lock_path, os.O_CREAT | os.O_RDWR, 0o600)

    @asynccontextmanager
    async def long_turn(self) -> AsyncIterator[None]:
        """Wait for a turn at a write that may take long.

        Such writes queue here and not for the connection, so a small commit waits for one of them
        at most. They also wait for a running checkpoint, which could not keep up with them.
        """
        await self._acquire(self._long_turn)
        try:
            if self._checkpointing:
                await asyncio.wait([self._checkpointing])
            yield
        finally:
            self._long_turn.release()

    async def write(
        self, work: Callable[..., Result], *arguments: object, is_removal: bool = False
    ) -> Result:
        """Wait for a long turn, then call `work(tables, *arguments)` as `write_now` does."""
        async with self.long_turn():
            return await self.write_now(
                lambda tables: work(tables, *arguments), is_removal=is_removal
            )

    async def write_now(
        self, work: Callable[[Tables], Result], *, is_removal: bool = False
    ) -> Result:
        """Call `work` on the thread, in a write transaction. It may be called twice.

        On a full disk, only a removal may enlarge the database.
        """
        result: Result = await self.run(self._transact, work, is_removal)
        self._start_checkpoint_if_due()
        return result

    async def write_inline(self, work: Callable[[Tables], Result]) -> Result:
        """Like `write_now`, but run the statements on the event loop and only COMMIT on the thread.

        This is faster for a small transaction, because a thread has to reacquire the GIL after
        every statement, which takes longer than the statement does.
        """
        await self._acquire(self._in_use)
        try:
            self._begin(wait=False)
            size_before = self._size()
            result = work(self.tables)
            size = self._size()
        except (BlockingIOError, apsw.Error):
            # The lock is taken or a statement failed, and nothing is committed. Start again on the
            # thread, which can wait for the lock and will report an error that persists.
            result = await self._finish_on_thread(self._transact, work, False)
        except BaseException:
            await self._finish_on_thread(self._roll_back)
            raise
        else:
            is_covered = not self._reserve or self._reserve.covers(size)

            def finish() -> Result:
                try:
                    self._commit(size_before, size, is_covered=is_covered)
                except apsw.FullError:
                    return self._transact_on_full_disk(work, is_removal=False)
                return result

            result = await self._finish_on_thread(finish)
        self._start_checkpoint_if_due()
        return result

    async def empty_wal(self) -> bool:
        """Copy and truncate the WAL, and return False if another connection prevents that."""
        return await self._checkpoint(apsw.SQLITE_CHECKPOINT_TRUNCATE)

    async def close(self) -> None:
        if self._checkpointing:
            await asyncio.wait([self._checkpointing])
        await asyncio.to_thread(self._checkpoint_thread.shutdown)
        await super().close()
        if self._queue_lock_fd is not None:
            os.close(self._queue_lock_fd)

    def _transact(self, work: Callable[[Tables], Result], is_removal: bool) -> Result:
        try:
            self._roll_back()
            self._begin(wait=True)
            size_before = self._size()
            result = work(self.tables)
            self._commit(size_before, self._size(), is_covered=is_removal)
            return result
        except apsw.FullError:
            return self._transact_on_full_disk(work, is_removal=is_removal)
        finally:
            self._roll_back()

    def _transact_on_full_disk(
        self, work: Callable[[Tables], Result], *, is_removal: bool
    ) -> Result:
        """Try again with the room of the reserve, and with a WAL that starts over.

        Any write may do so, as long as it leaves the room to removals afterwards. That rules out
        enlarging the database, and adding to a WAL that a reader keeps from starting over.
        """
        self._roll_back()
        if not self._reserve:
            raise apsw.FullError("database or disk is full")
        with self._reserve.released(self._size()):
            restart = apsw.SQLITE_CHECKPOINT_RESTART
            if self._checkpoints and not self._checkpoints.finish(restart) and not is_removal:
                raise StorageFull
            try:
                self._begin(wait=True)
                size_before = self._size()
                result = work(self.tables)
                if self._size() > size_before and not is_removal:
                    raise StorageFull
                self.tables.execute("COMMIT")
                return result
            finally:
                self._roll_back()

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

    def _commit(self, size_before: int, size: int, *, is_covered: bool) -> None:
        """Commit, unless the database has grown and the reserve cannot be completed for it."""
        try:
            is_covered = is_covered or not self._reserve or self._reserve.fill(size)
            if size > size_before and not is_covered:
                raise StorageFull
            self.tables.execute("COMMIT")
        finally:
            self._roll_back()

    def _roll_back(self) -> None:
        # A full disk or an I/O error may have ended the transaction already.
        if self.tables.connection.in_transaction:
            self.tables.execute("ROLLBACK")

    def _size(self) -> int:
        """Return the database's size in bytes, with the changes of the open transaction."""
        return int(self.tables.execute("PRAGMA page_count").get) * self._page_size

    def _start_checkpoint_if_due(self) -> None:
        async def checkpoint() -> None:
            try:
                # The error has been logged, and the next checkpoint will try again.
                with suppress(StoreError):
                    await self._checkpoint(apsw.SQLITE_CHECKPOINT_PASSIVE)
            finally:
                self._checkpointing = None

        if self._checkpoints and self._checkpoints.is_due and not self._checkpointing:
            self._checkpointing = asyncio.create_task(checkpoint())

    async def _checkpoint(self, mode: int) -> bool:
        if self._checkpoints:
            await asyncio.wrap_future(self._checkpoint_thread.submit(self._checkpoints.copy))
        return await self.run(self._finish_checkpoint, mode)

    def _finish_checkpoint(self, mode: int) -> bool:
        if not (self._checkpoints and self._reserve):
            # The program's own connection may be in WAL mode. In any other, this does nothing.
            return checkpoint_briefly(self.tables.connection, mode)
        try:
            return self._checkpoints.finish(mode)
        except apsw.FullError:
            with self._reserve.released(self._size()):
                return self._checkpoints.finish(mode)
