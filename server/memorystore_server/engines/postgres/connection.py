"""The pool, and what the driver's errors mean."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg
from asyncpg import Record
from asyncpg.pool import PoolConnectionProxy

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.errors import SetupError, StorageFull, StorageUnavailable

if TYPE_CHECKING:
    Pool: TypeAlias = asyncpg.Pool[Any]
    Connection: TypeAlias = PoolConnectionProxy[Any]
else:
    Pool, Connection = asyncpg.Pool, PoolConnectionProxy

_log = logging.getLogger(__name__)

# OSError includes timeouts and TLS.
_FAILURES = asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError
_OLDEST_SERVER = 13


class Database:
    """A pool that was given to us, or the address from which to make one."""

    def __init__(self, source: Pool | str, options: EngineOptions) -> None:
        self._dsn = source if isinstance(source, str) else None
        self._pool = None if isinstance(source, str) else source
        self._options = options
        self._is_failing = False

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[Connection]:
        """Connect and check the server. Any failure, in the block too, is a `SetupError`."""
        try:
            async with asyncio.timeout(self._options.connection_timeout):
                self._pool = self._pool or await self._new_pool()
                async with self._pool.acquire() as connection:
                    await _check_server(connection)
                    yield connection
        except BaseException as error:
            await self.close()
            if not isinstance(
                error, (*_FAILURES, ValueError, asyncpg.TargetServerAttributeNotMatched)
            ):
                raise
            cause = str(error).partition("\n")[0] or "it did not answer in time"
            raise SetupError(f"cannot open the PostgreSQL database: {cause}") from None

    async def close(self) -> None:
        if self._dsn and (pool := self._pool):
            self._pool = None
            try:
                await asyncio.wait_for(pool.close(), 5)
            except _FAILURES:
                pool.terminate()

    async def fetch(self, query: str, *arguments: object) -> list[Record]:
        """Run one statement as a transaction of its own."""
        async with self.connection() as connection:
            return await connection.fetch(query, *arguments)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Lend a connection. A failure's `__cause__` is the driver's error."""
        if self._pool is None:
            raise StorageUnavailable("the database is closed")
        seconds = self._options.connection_timeout
        try:
            # The pool's timeout also bounds the release, which waits for a cancelled query.
            async with asyncio.timeout(seconds), self._pool.acquire(timeout=seconds) as connection:
                try:
                    yield connection
                except (asyncpg.ReadOnlySQLTransactionError, asyncio.CancelledError):
                    # It leads to a demoted primary, or perhaps nowhere. A new one may do better.
                    connection.terminate()
                    raise
        except asyncpg.DiskFullError as error:
            raise StorageFull from error
        except _FAILURES as error:
            if not self._is_failing and not isinstance(error, asyncpg.UniqueViolationError):
                # The error's text can quote stored values.
                _log.warning("PostgreSQL failed: %s", type(error).__name__)
                self._is_failing = True
            raise StorageUnavailable from error
        self._is_failing = False

    async def _new_pool(self) -> Pool:
        return await asyncpg.create_pool(
            self._dsn,
            user=self._options.user,
            password=self._options.password,
            min_size=1,
            max_size=self._options.pool_size,
            timeout=self._options.connection_timeout,
            reset=_leave_as_it_is,
        )


async def _leave_as_it_is(connection: object) -> None:
    """We leave no state in a session, so the pool can spare its round trip after each use."""


async def _check_server(connection: Connection) -> None:
    if connection.get_server_version().major < _OLDEST_SERVER:
        raise SetupError(f"PostgreSQL {_OLDEST_SERVER} or later is needed")
    if await connection.fetchval("SELECT pg_is_in_recovery()"):
        raise SetupError("the PostgreSQL server is a standby; name the primary")
    for setting in ("fsync", "synchronous_commit"):
        if await connection.fetchval("SELECT current_setting($1)", setting) == "off":
            _log.warning("PostgreSQL has %s off, so a crash can lose acknowledged writes", setting)
