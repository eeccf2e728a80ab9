"""Resolves host names, and tells whether a host is on the loopback interface."""

import ipaddress
import socket
from typing import Any


def resolve_host(host: str) -> list[tuple[socket.AddressFamily, Any]]:
    """Return the family and the socket address of each distinct IP address of a host.

    `host` is a name or an IP address, which for IPv6 may be in brackets. Each socket address is
    a tuple as the `socket` module takes it, with 0 as the port. The lookup blocks. It raises
    `OSError` if it finds nothing, and `UnicodeError` if the name is malformed.
    """
    found = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)
    return list(dict.fromkeys((family, sockaddr) for family, _, _, _, sockaddr in found))


def is_loopback(host: str) -> bool:
    """Tell whether a host resolves, and to nothing but loopback addresses such as 127.0.0.1."""
    try:
        return all(
            ipaddress.ip_address(sockaddr[0]).is_loopback for _, sockaddr in resolve_host(host)
        )
    except (OSError, UnicodeError):
        return False
