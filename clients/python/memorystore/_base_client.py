"""What both clients know and decide without doing any I/O."""

import copy
import logging
from abc import ABC, abstractmethod
from typing import Any, Generic, Self

import grpc

from memorystore import _connection
from memorystore._connection import FilePath
from memorystore._operations import Operations
from memorystore._plans import Item, Stream
from memorystore._retry import pauses, translate

logger = logging.getLogger("memorystore")


class BaseClient(Operations, ABC):
    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        timeout: float = 30.0,
        tls: bool | None = None,
        ca_file: FilePath | None = None,
        client_cert_file: FilePath | None = None,
        client_key_file: FilePath | None = None,
    ) -> None:
        """Prepare a client. It connects on its first call.

        Each argument but `timeout` defaults to the variable `MEMORYSTORE_<ARGUMENT>`.

        Args:
            address: `HOST:PORT`, by default `127.0.0.1:50051`.
            token: An API key or a JWT.
            timeout: The seconds that a call may take, retries included.
            tls: Use TLS with the system's roots. A certificate file implies it.
            ca_file: Trust these PEM roots instead.
            client_cert_file: The PEM certificate for mutual TLS.
            client_key_file: Its private key.
        """
        self._timeout = _checked_timeout(timeout)
        self._address = _connection.resolve_address(address)
        self._metadata = _connection.resolve_metadata(token)
        self._open(_connection.resolve_credentials(tls, ca_file, client_cert_file, client_key_file))

    @abstractmethod
    def _open(self, credentials: grpc.ChannelCredentials | None) -> None: ...

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        """The gRPC metadata that carries the token. Pass it to calls on `stub`."""
        return self._metadata

    def with_timeout(self, timeout: float) -> Self:
        """Return a client with another timeout on the same connection."""
        client = copy.copy(self)
        client._timeout = _checked_timeout(timeout)
        return client

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._address!r})"


class StreamPosition(Generic[Item]):
    """How far a stream has come, and whether it goes on after a break."""

    def __init__(self, stream: Stream[Item], address: str) -> None:
        self.request: Any = stream.request
        self.resumes = stream.resume is not None
        self._resume = stream.resume
        self._address = address
        self._pauses = pauses()
        self._broken = False

    def advance(self, event: Item) -> None:
        if self._resume:
            self.request = self._resume(event)
        if self._broken:
            self._pauses, self._broken = pauses(), False

    def raise_unless_resumable(self, failure: grpc.RpcError) -> None:
        error = translate(failure, self._address)
        # A server that stops cancels the streams that are still open.
        outage = error.code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
        if not (self.resumes and outage):
            raise error from None
        if not self._broken:
            logger.info("The watch broke and will resume. %s", error)

    def pause(self) -> float:
        self._broken = True
        return next(self._pauses)


def _checked_timeout(timeout: float) -> float:
    if not 0 < timeout < 1e9:  # gRPC takes a deadline that overflows as one that has passed.
        raise ValueError(f"timeout must be above 0 and below 1e9 seconds, not {timeout}")
    return timeout
