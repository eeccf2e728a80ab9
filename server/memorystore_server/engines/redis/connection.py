"""The Redis client, the checks at start-up, and the translation of redis-py's errors."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from memorystore_server.engines.batching import BATCH_BYTES, TwoLaneBatcher
from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.engines.redis.scripts import Script
from memorystore_server.errors import SetupError, StorageFull, StorageUnavailable

Client = Redis | RedisCluster
Argument = bytes | str | int

logger = logging.getLogger(__name__)

# Timeouts and TLS failures are subclasses of OSError.
_DRIVER_ERRORS = exceptions.RedisError, exceptions.RedisClusterException, OSError
_OLDEST_SERVER = 7
_SMALL_READ_BYTES = 512 << 10
_ANY_SIZE = 2**53


class Connection:
    """Sends commands to Redis. Concurrent commands share a pipeline, and so one round trip.

    Large commands have a pipeline of their own, so that small ones do not wait for their transfer.

    `source` is either a client that the program supplies, which is never closed here, or a URL from
    which to create a client.
    """

    def __init__(self, source: Client | str, options: EngineOptions) -> None:
        self._timeout = options.connection_timeout
        self._settings = _settings(source, options) if isinstance(source, str) else None
        self._client = (
            _new_client(Redis, self._settings or {}) if isinstance(source, str) else source
        )
        self._commands = TwoLaneBatcher(self._send)
        # True from a failure until the next success, so that an outage is logged only once.
        self._is_failing = False

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[None]:
        """Connect and check the server, then run the `with` block, which sets up the schema.

        A Redis failure, including one inside the block, is raised as a `SetupError`.
        """
        try:
            async with asyncio.timeout(self._timeout):
                await self._connect()
                yield
        except BaseException as error:
            await self.close()
            if not isinstance(error, (*_DRIVER_ERRORS, StorageUnavailable, StorageFull)):
                raise
            cause = error.__cause__ if isinstance(error, StorageUnavailable) else error
            reason = str(cause).partition("\n")[0] or "it did not answer in time"
            raise SetupError(f"cannot open the Redis database: {reason}") from None

    async def close(self) -> None:
        if self._settings is not None:
            await self._client.aclose()

    async def call(self, *command: Argument, reply_bytes: int = 0) -> Any:
        """Send one command and return its reply, or raise `StorageUnavailable` or `StorageFull`.

        Pass `reply_bytes` if the reply is known to be large.
        """
        size = reply_bytes + sum([len(each) for each in command if isinstance(each, bytes)])
        reply = await self._commands.submit(command, size)
        if isinstance(reply, exceptions.OutOfMemoryError):
            raise StorageFull from reply
        if isinstance(reply, Exception):
            if not self._is_failing and not isinstance(reply, exceptions.NoScriptError):
                # Log only the error's type, because its text can quote the command and its data.
                logger.warning("Redis failed: %s", type(reply).__name__)
                self._is_failing = True
            raise StorageUnavailable from reply
        self._is_failing = False
        return reply

    async def run(
        self, script: Script, keys: Sequence[str], *arguments: Argument, reply_bytes: int = 0
    ) -> Any:
        """Run a Lua script by its hash, or send its source if Redis does not have it cached."""
        rest = len(keys), *keys, *arguments
        try:
            return await self.call("EVALSHA", script.sha, *rest, reply_bytes=reply_bytes)
        except StorageUnavailable as error:
            if not isinstance(error.__cause__, exceptions.NoScriptError):
                raise
        return await self.call("EVAL", script.source, *rest, reply_bytes=reply_bytes)

    async def read(self, script: Script, keys: Sequence[str], *arguments: Argument) -> Any:
        """Run a script that takes its reply's room first, and returns nil if that is too little."""
        reply = await self.run(script, keys, _SMALL_READ_BYTES, *arguments)
        if reply is None:
            # A pipeline's replies arrive together, so a large read is repeated in another pipeline.
            reply = await self.run(script, keys, _ANY_SIZE, *arguments, reply_bytes=BATCH_BYTES)
        return reply

    async def _send(self, commands: list[tuple[Argument, ...]]) -> list[Any]:
        """Send commands in one pipeline, and return a reply or an exception for each."""
        pipeline: Any = self._client.pipeline(transaction=False)
        try:
            async with asyncio.timeout(self._timeout):
                for command in commands:
                    pipeline.execute_command(*command)
                return list(await pipeline.execute(raise_on_error=False))
        except _DRIVER_ERRORS as error:
            return [error] * len(commands)

    async def _connect(self) -> None:
        """Check every primary. If the URL names a node of a cluster, switch to a cluster client."""
        if self._client.get_connection_kwargs().get("decode_responses"):
            raise SetupError("the Redis client must return bytes: turn decode_responses off")
        if isinstance(self._client, Redis) and (await self._client.info()).get("cluster_enabled"):
            if self._settings is None:
                raise SetupError("the Redis server is part of a cluster: pass a RedisCluster")
            await self._client.aclose()
            self._client = _new_client(RedisCluster, self._settings)
        if isinstance(self._client, Redis):
            await _check_server(self._client)
        else:
            await self._client.initialize()
            for node in self._client.get_primaries():
                await _check_server(self._client, target_nodes=node)


def _settings(url: str, options: EngineOptions) -> dict[str, Any]:
    """Return the keyword arguments for a redis-py client. The error never quotes the URL."""
    try:
        parts = urlsplit(url)
        # A stray "@" means that the password was not percent-encoded. Part of it would be taken for
        # the host, and could then appear in an error message.
        if "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
            raise ValueError
        int(parts.path.strip("/") or 0)  # Raises ValueError unless the path is a database number.
        from_url: dict[str, Any] = dict(parse_url(parts.geturl()))
    except ValueError:
        raise SetupError(
            "the database URL is not valid: it takes one host, a port and a database number, "
            "and its password must be percent-encoded"
        ) from None
    from_url.pop("connection_class", None)
    credentials = {"username": options.user, "password": options.password}
    return {
        "host": "localhost",
        "port": 6379,
        "ssl": parts.scheme == "rediss",
        "socket_timeout": options.connection_timeout,
        "socket_connect_timeout": options.connection_timeout,
        # Turn off the driver's retries. The store's clients retry a failed call themselves, with a
        # request id that makes the retry safe.
        "retry": Retry(NoBackoff(), 0),
        **from_url,
        **{name: value for name, value in credentials.items() if value is not None},
    }


def _new_client(kind: type[Client], settings: dict[str, Any]) -> Client:
    try:
        return kind(**settings)
    except TypeError:
        raise SetupError("the database URL has an option that redis-py does not know") from None


async def _check_server(client: Client, **where: Any) -> None:
    """Refuse a server that is too old or a replica, and warn of settings that risk data loss.

    For a cluster, `where` holds the redis-py argument that chooses the node to ask.
    """
    info = await client.info(**where)
    if int(str(info["redis_version"]).partition(".")[0]) < _OLDEST_SERVER:
        raise SetupError(f"Redis {_OLDEST_SERVER} or later is needed")
    if info.get("role") == "slave":
        raise SetupError("the Redis server is a replica; name the primary")
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        logger.warning("Redis may evict conversations or receipts: set maxmemory-policy noeviction")
    try:
        sync = (await client.config_get("appendfsync", **where)).get("appendfsync")
    except exceptions.ResponseError:
        sync = None  # Hosted services often forbid CONFIG, so the setting is unknown.
    if not info.get("aof_enabled") or sync != "always":
        logger.warning(
            "a crash of Redis can lose acknowledged writes, "
            "unless it has appendonly yes and appendfsync always"
        )
