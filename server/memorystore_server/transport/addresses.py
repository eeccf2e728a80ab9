"""Where the server listens, and whether it may."""

import errno
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Self

from memorystore_server.config import Config
from memorystore_server.errors import SetupError
from memorystore_server.hosts import is_loopback, resolve_host


class Address(NamedTuple):
    host: str  # IPv6 is in brackets.
    port: int

    @classmethod
    def parse(cls, flag: str, text: str) -> Self:
        host, _, port = text.rpartition(":")
        is_plain = host.isprintable() and (":" not in host or host[0] + host[-1] == "[]")
        if not (host and is_plain and port.isdecimal() and len(port) < 6 and int(port) < 65536):
            raise SetupError(f"{flag} {text!r} must be HOST:PORT, such as 127.0.0.1:50051")
        return cls(host, int(port))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def check_exposure(config: Config) -> None:
    """Refuse to show every conversation to the network by accident."""
    is_guarded = (
        config.keys_file or config.jwt_public_key or config.jwt_jwks_url or config.tls_client_ca
    )
    for flag, text in ("--listen", config.listen), ("--http-listen", config.http_listen):
        if text is None:
            continue
        address = Address.parse(flag, text)
        with _explained(address):
            resolve_host(address.host)
        if not (is_guarded or config.allow_anonymous or is_loopback(address.host)):
            raise SetupError(
                f"{flag} {address} reaches beyond this machine, and callers need no credential; "
                "give --keys-file, --jwt-public-key, --jwt-jwks-url or --tls-client-ca, "
                "or --allow-anonymous if that is meant"
            )


def listening_sockets(address: Address, *, shared: bool = False) -> list[socket.socket]:
    """Listen on every address that the host has here, all with one port."""
    sockets: list[socket.socket] = []
    with _explained(address), ExitStack() as on_failure:
        port, absent = address.port, OSError()
        for family, (host, _, *scope) in resolve_host(address.host):
            try:
                bound = socket.create_server((host, port, *scope), family=family, reuse_port=shared)
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
                absent = error  # As ::1 for localhost, where IPv6 is off.
                continue
            sockets.append(on_failure.enter_context(bound))
            port = bound.getsockname()[1]
        if not sockets:
            raise absent
        on_failure.pop_all()
    return sockets


@contextmanager
def reserved(address: Address) -> Iterator[Address]:
    """Hold a port for workers to share, and yield it with its number.

    SO_REUSEPORT would let any other server of this user join in. So every server first listens
    without it, which fails beside a listener and beside the idle sockets that are held here.
    """
    with ExitStack() as holders:
        with _explained(address), ExitStack() as probes:
            for probe in [probes.enter_context(each) for each in listening_sockets(address)]:
                place = probe.getsockname()
                holder = holders.enter_context(socket.socket(probe.family))
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Past TIME_WAIT.
                probe.close()
                holder.bind(place)
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        yield address._replace(port=place[1])


@contextmanager
def _explained(address: Address) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "that is not a host name"
        raise SetupError(f"cannot listen on {address}: {cause.partition(' (')[0]}") from error
