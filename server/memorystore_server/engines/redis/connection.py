"""The client, and what its errors mean. Concurrent commands share a pipeline."""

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

from memorystore_server.engines.batching import Batcher
from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.engines.redis.scripts import Script
from memorystore_server.errors import SetupError, StorageFull, StorageUnavailable

Client = Redis | RedisCluster
Word = bytes | str | int

_log = logging.getLogger(__name__)

# OSError includes timeouts and TLS.
_FAILURES = exceptions.RedisError, exceptions.RedisClusterException, OSError
_OLDEST_SERVER = 7


class Connection:
    """A client that was given to us, or the URL from which to make one."""

    def __init__(self, source: Client | str, options: EngineOptions) -> None:
        self._timeout = options.connection_timeout
        self._settings = _settings(source, options) if isinstance(source, str) else None
        self._client = (
            _own_client(Redis, self._settings or {}) if isinstance(source, str) else source
        )
        self._commands = Batcher(self._send)
        self._is_failing = False

    @asynccontextmanager
    async def opening(self) -> AsyncIterator[None]:
        """Connect and check the server. Any failure, in the block too, is a `SetupError`."""
        try:
            async with asyncio.timeout(self._timeout):
                await self._connect()
                yield
        except BaseException as error:
            await self.close()
            if not isinstance(error, (*_FAILURES, StorageUnavailable, StorageFull)):
                raise
            cause = error.__cause__ if isinstance(error, StorageUnavailable) else error
            reason = str(cause).partition("\n")[0] or "it did not answer in time"
            raise SetupError(f"cannot open the Redis database: {reason}") from None

    async def close(self) -> None:
        if self._settings is not None:
            await self._client.aclose()

    async def call(self, *words: Word) -> Any:
        reply = await self._commands.submit(words)
        if isinstance(reply, exceptions.OutOfMemoryError):
            raise StorageFull from reply
        if isinstance(reply, Exception):
            if not self._is_failing and not isinstance(reply, exceptions.NoScriptError):
                # The error's text can quote the command.
                _log.warning("Redis failed: %s", type(reply).__name__)
                self._is_failing = True
            raise StorageUnavailable from reply
        self._is_failing = False
        return reply

    async def run(self, script: Script, keys: Sequence[str], *arguments: Word) -> Any:
        try:
            return await self.call("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except StorageUnavailable as error:
            if not isinstance(error.__cause__, exceptions.NoScriptError):
                raise
        return await self.call("EVAL", script.source, len(keys), *keys, *arguments)

    async def _send(self, commands: list[tuple[Word, ...]]) -> list[Any]:
        pipeline: Any = self._client.pipeline(transaction=False)
        try:
            async with asyncio.timeout(self._timeout):
                for command in commands:
                    pipeline.execute_command(*command)
                return list(await pipeline.execute(raise_on_error=False))
        except _FAILURES as error:
            return [error] * len(commands)

    async def _connect(self) -> None:
        if self._client.get_connection_kwargs().get("decode_responses"):
            raise SetupError("the Redis client must return bytes: turn decode_responses off")
        if isinstance(self._client, Redis) and (await self._client.info()).get("cluster_enabled"):
            if self._settings is None:
                raise SetupError("the Redis server is part of a cluster: pass a RedisCluster")
            await self._client.aclose()
            self._client = _own_client(RedisCluster, self._settings)
        if isinstance(self._client, Redis):
            await _check_server(self._client)
        else:
            await self._client.initialize()
            for node in self._client.get_primaries():
                await _check_server(self._client, target_nodes=node)


def _settings(url: str, options: EngineOptions) -> dict[str, Any]:
    try:
        parts = urlsplit(url)
        # Otherwise a part of the password could be taken for a host, and shown in an error.
        if "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
            raise ValueError
        int(parts.path.strip("/") or 0)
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
        # Callers retry, with their request ids.
        "retry": Retry(NoBackoff(), 0),
        **from_url,
        **{name: value for name, value in credentials.items() if value is not None},
    }


def _own_client(kind: type[Client], settings: dict[str, Any]) -> Client:
    try:
        return kind(**settings)
    except TypeError:
        raise SetupError("the database URL has an option that redis-py does not know") from None


async def _check_server(client: Client, **where: Any) -> None:
    info = await client.info(**where)
    if int(str(info["redis_version"]).partition(".")[0]) < _OLDEST_SERVER:
        raise SetupError(f"Redis {_OLDEST_SERVER} or later is needed")
    if info.get("role") == "slave":
        raise SetupError("the Redis server is a replica; name the primary")
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        _log.warning("Redis may evict conversations or receipts: set maxmemory-policy noeviction")
    try:
        sync = (await client.config_get("appendfsync", **where)).get("appendfsync")
    except exceptions.ResponseError:
        sync = None  # Hosted services withhold CONFIG.
    if not info.get("aof_enabled") or sync != "always":
        _log.warning(
            "a crash of Redis can lose acknowledged writes, "
            "unless it has appendonly yes and appendfsync always"
        )
