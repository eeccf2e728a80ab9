"""The way to MongoDB: the URL, transactions, and the driver's errors."""

import asyncio
import logging
import random
import time
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qs

from pymongo import AsyncMongoClient, ReadPreference, WriteConcern
from pymongo.asynchronous.client_session import AsyncClientSession
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import BulkWriteError, OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.errors import SetupError, StorageFull, StorageUnavailable, too_large

logger = logging.getLogger(__name__)

Document = dict[str, Any]
Client = AsyncMongoClient[Document]
Database = AsyncDatabase[Document]

APP_NAME = "memorystore"
# The driver cannot tell a refused connection from an election, and callers do their own retrying.
_SELECTION_SECONDS = 5
_ABANDONED_SECONDS = 3
_DURABLE = WriteConcern("majority", j=True)
_SNAPSHOT = ReadConcern("snapshot")

_UNAUTHORIZED, _AUTHENTICATION_FAILED, _DUPLICATE_KEY = 13, 18, 11000
_TOO_LARGE_FOR_CACHE, _OUT_OF_DISK_SPACE = 388, 14031


def client_for(url: str, options: EngineOptions) -> Client:
    """Make a client that has not connected yet. Options in the URL win over our defaults."""
    timeout_ms = options.connection_timeout * 1000
    defaults = {
        "appname": APP_NAME,
        "maxpoolsize": options.pool_size,
        "connecttimeoutms": timeout_ms,
        "sockettimeoutms": timeout_ms,
        "serverselectiontimeoutms": min(timeout_ms, _SELECTION_SECONDS * 1000),
    }
    given = {name.lower() for name in parse_qs(url.partition("?")[2])}
    settings: Document = {name: value for name, value in defaults.items() if name not in given}
    credentials = {"username": options.user, "password": options.password}
    settings |= {name: value for name, value in credentials.items() if value is not None}
    try:
        # The driver only warns of a bad option, so `tls=yes` would connect in the clear.
        with warnings.catch_warnings(action="error", category=UserWarning):
            return AsyncMongoClient(url, connect=False, **settings)
    except (PyMongoError, ValueError, OSError, UserWarning):
        raise SetupError(
            "the MongoDB URL is not valid: check its options and files, and percent-encode the "
            "password in mongodb://[user:password@]host[:port][,...]/database[?options]"
        ) from None


def durable_database(client: Client) -> Database:
    """Return the client's default database, whatever concerns the client was made with."""
    return client.get_default_database(
        "memorystore",
        read_preference=ReadPreference.PRIMARY,
        read_concern=ReadConcern("majority"),
        write_concern=_DURABLE,
    )


@asynccontextmanager
async def calling(seconds: float) -> AsyncIterator[None]:
    """Bound the wait for the database, and turn the driver's errors into ours."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (PyMongoError, OSError) as error:
        code = _code_of(error)
        if code == _OUT_OF_DISK_SPACE:
            raise StorageFull from error
        if code == _TOO_LARGE_FOR_CACHE:
            raise too_large("the write is too large for MongoDB's cache; split it") from error
        raise StorageUnavailable from error


@asynccontextmanager
async def starting(client: Client, seconds: float) -> AsyncIterator[None]:
    """The same as `calling`, with errors for an operator."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except OperationFailure as error:
        if error.code == _AUTHENTICATION_FAILED:
            raise SetupError("MongoDB refused the user or the password") from None
        if error.code == _UNAUTHORIZED:
            raise SetupError("MongoDB needs a user with readWrite on the database") from None
        cause = (error.details or {}).get("codeName", error.code)
        raise SetupError(f"MongoDB refused to set up the store: {cause}") from None
    except (PyMongoError, OSError):
        servers = client.topology_description.server_descriptions()
        hosts = ", ".join(f"{host}:{port}" for host, port in servers) or "that address"
        raise SetupError(
            f"cannot reach a MongoDB primary at {hosts}; check the address, replicaSet and TLS"
        ) from None


async def check_server(client: Client) -> None:
    hello = await client.admin.command("hello")
    if "setName" not in hello and hello.get("msg") != "isdbgrid":
        raise SetupError(
            "MongoDB has transactions only in a replica set; "
            "start mongod with --replSet rs0 and run rs.initiate() once"
        )
    # Few users may read the configuration.
    with suppress(OperationFailure):
        config = (await client.admin.command("replSetGetConfig"))["config"]
        if not config.get("writeConcernMajorityJournalDefault", True):
            logger.warning(
                "MongoDB has writeConcernMajorityJournalDefault off: "
                "a power cut can lose acknowledged writes"
            )


async def transact(client: Client, work: Callable[[AsyncClientSession], Awaitable[bool]]) -> bool:
    """Commit what `work` did if it returns True. A duplicate key counts as False.

    A transaction that meets another's write fails at once, where other databases would wait. It is
    repeated until the other has ended.
    """
    pause = 0.002
    patience = time.monotonic() + _ABANDONED_SECONDS
    async with client.start_session() as session:
        while True:
            try:
                async with await session.start_transaction(
                    _SNAPSHOT, _DURABLE, ReadPreference.PRIMARY
                ):
                    if await work(session):
                        return True
                    await session.abort_transaction()
                    return False
            except OperationFailure as error:
                if _code_of(error) == _DUPLICATE_KEY:
                    return False
                if not error.has_error_label("TransientTransactionError"):
                    raise
            if time.monotonic() > patience:
                await _abort_abandoned(client)
                patience = time.monotonic() + 1
            await asyncio.sleep(random.uniform(0, pause))
            pause = min(pause * 2, 0.1)


async def _abort_abandoned(client: Client) -> None:
    """Abort the transactions of MemoryStore servers that died, which would last for a minute."""
    abandoned = {
        "appName": APP_NAME,
        "active": False,
        "transaction.timeInactiveMicros": {"$gt": _ABANDONED_SECONDS * 1_000_000},
    }
    with suppress(OperationFailure):
        idle = await client.admin.aggregate(
            [{"$currentOp": {"idleSessions": True, "localOps": True}}, {"$match": abandoned}]
        )
        if sessions := [{"id": each["lsid"]["id"]} async for each in idle]:
            await client.admin.command("killSessions", sessions)


def _code_of(error: Exception) -> int | None:
    if isinstance(error, BulkWriteError):
        return next((each["code"] for each in error.details["writeErrors"]), None)
    return error.code if isinstance(error, OperationFailure) else None
