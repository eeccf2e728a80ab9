"""The Cassandra session, an asyncio interface to it, and the translation of the driver's errors."""

import asyncio
import logging
import re
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import cassandra
from cassandra import ConsistencyLevel
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import (
    EXEC_PROFILE_DEFAULT,
    Cluster,
    ExecutionProfile,
    NoHostAvailable,
    Session,
)
from cassandra.connection import ConnectionBusy, ConnectionException
from cassandra.policies import (
    ConstantReconnectionPolicy,
    DCAwareRoundRobinPolicy,
    FallthroughRetryPolicy,
    TokenAwarePolicy,
)
from cassandra.protocol import ErrorMessage
from cassandra.query import BatchStatement, BatchType, SimpleStatement, tuple_factory

from memorystore_server.engines._driver_logging import silence_loggers
from memorystore_server.engines._urls import Address, parse_url
from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.errors import SetupError, StorageUnavailable

logger = logging.getLogger(__name__)

_TLS_OPTIONS = ("ca_file", "cert_file", "key_file", "server_name")
# For each `consistency` option, the level of ordinary reads and writes, and the level of the Paxos
# round that decides a conditional batch.
_LEVELS = {
    "quorum": (ConsistencyLevel.QUORUM, ConsistencyLevel.SERIAL),
    "local_quorum": (ConsistencyLevel.LOCAL_QUORUM, ConsistencyLevel.LOCAL_SERIAL),
}
_DRIVER_ERRORS = (
    cassandra.DriverException,
    cassandra.AuthenticationFailed,
    ErrorMessage,
    NoHostAvailable,
    ConnectionException,
    ConnectionBusy,
    OSError,
)
# A batch with more statements takes milliseconds to encode, so it is encoded on a thread.
_INLINE_STATEMENTS = 100
# Cassandra's settings that limit the size of a batch. The smallest of them applies.
_SIZE_SETTINGS = (
    "max_mutation_size",
    "native_transport_max_frame_size",
    "native_transport_max_message_size",
)
_UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}

Rows = list[Sequence[Any]]


class Statement(NamedTuple):
    """The text of a prepared statement, and the values to bind to it."""

    cql: str
    values: Sequence[object]


def address_of(url: str, options: EngineOptions) -> Address:
    """Parse a Cassandra URL. Its path is the keyspace."""
    address = parse_url(url, options, 9042, ["datacenter", "consistency", "tls", *_TLS_OPTIONS])
    if not re.fullmatch(r"\w{0,48}", address.path, re.ASCII):
        raise SetupError("a Cassandra keyspace has up to 48 letters, digits and underscores")
    if address.query.get("tls", "true") not in ("true", "false"):
        raise SetupError("the Cassandra URL's tls must be true or false")
    return address


def connect(address: Address, options: EngineOptions) -> Session:
    """Open a session, with a new `Cluster` object that the caller must shut down. This blocks."""
    query = address.query
    profile = ExecutionProfile(
        TokenAwarePolicy(DCAwareRoundRobinPolicy(query.get("datacenter", ""))),
        request_timeout=options.connection_timeout,
        row_factory=tuple_factory,
    )
    cluster = Cluster(
        address.hosts,
        address.port,
        auth_provider=address.user and PlainTextAuthProvider(address.user, address.password or ""),
        ssl_context=_tls_context(query),
        ssl_options={"server_hostname": query["server_name"]} if "server_name" in query else None,
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        protocol_version=4,
        connect_timeout=options.connection_timeout,
        control_connection_timeout=options.connection_timeout,
        reconnection_policy=ConstantReconnectionPolicy(1, max_attempts=None),
        schema_metadata_enabled=False,
    )
    try:
        return cluster.connect()
    except BaseException:
        cluster.shutdown()
        raise


def _tls_context(query: Mapping[str, str]) -> ssl.SSLContext | None:
    """Return the SSL context that a URL's options ask for, or None if they ask for no TLS."""
    if query.get("tls") != "true" and not query.keys() & _TLS_OPTIONS:
        return None
    try:
        context = ssl.create_default_context(cafile=query.get("ca_file"))
        if "cert_file" in query:
            context.load_cert_chain(query["cert_file"], query.get("key_file"))
    except OSError:
        raise SetupError(
            "the Cassandra URL's ca_file, cert_file and key_file must be readable PEM files"
        ) from None
    return context


class Connection:
    """Runs statements on a session at quorum consistency, whatever the session's defaults are.

    The engine sets `session` when it opens. The methods that run statements raise the driver's
    errors, so callers wrap them in `translating_errors`.
    """

    session: Session

    def __init__(self, consistency: str, timeout: float) -> None:
        if consistency not in _LEVELS:
            raise SetupError(f"Cassandra's consistency must be {' or '.join(_LEVELS)}")
        self._quorum, self._serial = _LEVELS[consistency]
        self._timeout = timeout
        self._prepared: dict[str, Any] = {}
        # Cassandra's default limit. `check_server` reads the real one if it is allowed to.
        self.max_write_bytes = 16 * 2**20

    async def prepare(self, statements: Iterable[str]) -> None:
        """Prepare statements, so that `run` and `batch` can look them up by their text."""
        self._prepared |= await asyncio.to_thread(
            lambda: {cql: self.session.prepare(cql) for cql in statements}
        )

    async def run(self, cql: str, *values: object, serial: bool = False) -> Rows:
        """Run a prepared statement and return its rows.

        With `serial`, Cassandra first completes any conditional write that is half done in the
        partition, such as a commit that timed out, so the answer is final.
        """
        level = self._serial if serial else self._quorum
        return await asyncio.wrap_future(self._send(self._prepared[cql].bind(values), level))

    async def run_unprepared(self, cql: str, host: object = None) -> Rows:
        """Run a statement that is needed only at start-up, on the given node or on any."""
        return await asyncio.wrap_future(self._send(SimpleStatement(cql), self._quorum, host))

    async def batch(self, statements: Sequence[Statement]) -> Rows:
        """Run prepared statements as one batch, which is atomic if they share a partition."""

        def send() -> Future[Rows]:
            batch = BatchStatement(BatchType.UNLOGGED)
            for cql, values in statements:
                batch.add(self._prepared[cql], values)
            return self._send(batch, self._quorum)

        sent = send() if len(statements) <= _INLINE_STATEMENTS else await asyncio.to_thread(send)
        return await asyncio.wrap_future(sent)

    async def check_server(self) -> None:
        """Read the limit on a write's size, and warn if acknowledged writes can be lost.

        Both are skipped if the server's settings cannot be read.
        """
        names = ", ".join(f"'{name}'" for name in ("commitlog_sync", *_SIZE_SETTINGS))
        try:
            found = await self.run_unprepared(
                f"SELECT name, value FROM system_views.settings WHERE name IN ({names})"
            )
        except (cassandra.Unauthorized, cassandra.InvalidRequest):
            return
        settings = {name: str(value) for name, value in found}
        if settings.get("commitlog_sync") == "periodic":
            logger.warning(
                "Cassandra has commitlog_sync: periodic, so a crash of a majority of replicas can "
                "lose acknowledged writes; set it to batch or group"
            )
        sizes = (re.fullmatch(r"(\d+)([KMG]iB|B)", settings.get(n, "")) for n in _SIZE_SETTINGS)
        self.max_write_bytes = min(
            (int(size[1]) * _UNITS[size[2]] for size in sizes if size), default=self.max_write_bytes
        )

    @asynccontextmanager
    async def translating_errors(self) -> AsyncIterator[None]:
        """Put a time limit on the `with` block, and raise driver errors as `StorageUnavailable`."""
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except _DRIVER_ERRORS as error:
            raise StorageUnavailable from error

    @asynccontextmanager
    async def translating_setup_errors(self, where: str) -> AsyncIterator[None]:
        """Turn the driver's errors during start-up into one-line `SetupError`s.

        `where` is the cluster's address, for the error message. There is no time limit on the whole
        block, because creating tables takes time. Each request in it has its own timeout.
        """
        try:
            with silence_loggers(
                *(f"cassandra.{name}" for name in ("cluster", "connection", "policies"))
            ):
                yield
        except cassandra.Unauthorized:
            raise SetupError("the Cassandra user may not read or create the schema") from None
        except (cassandra.RequestValidationException, ErrorMessage) as error:
            cause = " ".join(str(error).split())
            raise SetupError(f"Cassandra refused to set up the store: {cause}") from None
        except _DRIVER_ERRORS as error:
            causes = error.errors.values() if isinstance(error, NoHostAvailable) else [error]
            if any(isinstance(cause, cassandra.AuthenticationFailed) for cause in causes):
                raise SetupError("Cassandra refused the user or the password") from None
            raise SetupError(
                f"cannot reach a quorum of Cassandra at {where}; "
                "check the address, the datacenter and TLS"
            ) from None

    def _send(self, statement: Any, level: int, host: object = None) -> Future[Rows]:
        """Start a statement, and return a future of all of its rows, without paging."""
        statement.consistency_level = level
        statement.serial_consistency_level = self._serial
        statement.fetch_size = None
        # Never let the driver retry. If a commit was applied but timed out, a second attempt would
        # fail its version check, and a write that was stored would be reported as refused.
        statement.retry_policy = FallthroughRetryPolicy()
        answer: Future[Rows] = Future()
        answer.set_running_or_notify_cancel()

        def succeed(rows: Iterable[Any] | None) -> None:
            # A session that the program supplied may be set up to return rows as dictionaries.
            answer.set_result([[*r.values()] if isinstance(r, dict) else r for r in rows or ()])

        sent = self.session.execute_async(statement, timeout=self._timeout, host=host)
        sent.add_callbacks(succeed, answer.set_exception)
        return answer
