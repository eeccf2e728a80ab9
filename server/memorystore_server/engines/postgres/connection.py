"""PostgreSQL's connection pool, the checks at start-up, and the translation of asyncpg's errors."""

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

# These classes are generic in asyncpg's type stubs, but cannot be subscripted at run time.
if TYPE_CHECKING:
    Pool: TypeAlias = asyncpg.Pool[Any]
    Connection: TypeAlias = PoolConnectionProxy[Any]
else:
    Pool, Connection = asyncpg.Pool, PoolConnectionProxy

logger = logging.getLogger(__name__)

# Timeouts and TLS failures are subclasses of OSError.
_DRIVER_ERRORS = asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError
_OLDEST_SERVER = 13


class Database:
    """Runs queries on a connection pool, and turns the driver's errors into the store's.

    `source` is either a pool that the program supplies, which is never closed here, or a URL from
    which to create a pool.
    """

    def __init__(self, source: Pool | str, options: EngineOptions) -> None:
        self._dsn = source if isinstance(source, str) else None
        self._pool = None if isinstance(source, str) else source
        self._options = options
        # True from a failure until the next success, so that an outage is logged only once.
        self._is_failing = False

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[Connection]:
        """Connect, check the server, and yield a connection on which to set up the schema.

        A database failure, including one inside the `with` block, is raised as a `SetupError`.
        """
        try:
            async with asyncio.timeout(self._options.connection_timeout):
                self._pool = self._pool or await self._new_pool()
                async with self._pool.acquire() as connection:
                    await _check_server(connection)
                    yield connection
        except BaseException as error:
            await self.close()
            if not isinstance(
                error, (*_DRIVER_ERRORS, ValueError, asyncpg.TargetServerAttributeNotMatched)
            ):
                raise
            cause = str(error).partition("\n")[0] or "it did not answer in time"
            raise SetupError(f"cannot open the PostgreSQL database: {cause}") from None

    async def close(self) -> None:
        if self._dsn and (pool := self._pool):
            self._pool = None
            try:
                await asyncio.wait_for(pool.close(), 5)
            except _DRIVER_ERRORS:
                pool.terminate()

    async def fetch(self, query: str, *arguments: object) -> list[Record]:
        """Run one statement as a transaction of its own."""
        async with self.connection() as connection:
            return await connection.fetch(query, *arguments)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Yield a connection from the pool, with a time limit on the whole `with` block.

        A driver error is raised as `StorageUnavailable` or `StorageFull`, whose `__cause__` is the
        original error.
        """
        if self._pool is None:
            raise StorageUnavailable("the database is closed")
        seconds = self._options.connection_timeout
        try:
            # Releasing a connection waits for any cancelled query to end. asyncpg applies the
            # timeout given to `acquire` to that wait too, so the release cannot hang.
            async with asyncio.timeout(seconds), self._pool.acquire(timeout=seconds) as connection:
                try:
                    yield connection
                except (asyncpg.ReadOnlySQLTransactionError, asyncio.CancelledError):
                    # A read-only error means that a failover has demoted this server, and a
                    # cancellation may mean that it stopped answering. Drop the connection, so that
                    # the pool opens a new one, which may reach the current primary.
                    connection.terminate()
                    raise
        except asyncpg.DiskFullError as error:
            raise StorageFull from error
        except _DRIVER_ERRORS as error:
            if not self._is_failing and not isinstance(error, asyncpg.UniqueViolationError):
                # Log only the error's type, because its text can quote stored messages.
                logger.warning("PostgreSQL failed: %s", type(error).__name__)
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
            reset=_skip_reset,
        )


async def _skip_reset(connection: object) -> None:
    """Do nothing, in place of the reset query that asyncpg runs when a connection is released.

    The engine leaves no settings or locks in a session, so that round trip would be wasted.
    """


async def _check_server(connection: Connection) -> None:
    """Refuse a server that is too old or a standby, and warn of settings that risk data loss."""
    if connection.get_server_version().major < _OLDEST_SERVER:
        raise SetupError(f"PostgreSQL {_OLDEST_SERVER} or later is needed")
    if await connection.fetchval("SELECT pg_is_in_recovery()"):
        raise SetupError("the PostgreSQL server is a standby; name the primary")
    for setting in ("fsync", "synchronous_commit"):
        if await connection.fetchval("SELECT current_setting($1)", setting) == "off":
            logger.warning(
                "PostgreSQL has %s off, so a crash can lose acknowledged writes", setting
            )
