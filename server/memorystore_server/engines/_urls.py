"""Parses database URLs for the Cassandra and Neo4j engines.

Cassandra's driver takes no URL, and Neo4j's takes none that holds a user or a database name.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.errors import SetupError


@dataclass(frozen=True)
class Address:
    """The parts of a database URL. `str()` gives only the hosts and port, for use in errors."""

    scheme: str
    hosts: list[str]
    port: int
    path: str
    query: dict[str, str]
    user: str | None
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        hosts = ",".join(f"[{host}]" if ":" in host else host for host in self.hosts)
        return f"{hosts}:{self.port}"


def parse_url(
    url: str, options: EngineOptions, port: int, known_options: Collection[str]
) -> Address:
    """Parse `scheme://user:password@host,host:port/path?option=value`.

    `port` is the default port, and a query option outside `known_options` is refused. A user or
    password in `options` overrides the one in the URL.
    """
    # The errors below never quote the URL. A password that was not percent-encoded may have been
    # parsed as a host, a path or an option, so any part of the URL could reveal it.
    try:
        parts = urlsplit(url)
        servers = [urlsplit(f"//{each}") for each in parts.netloc.rpartition("@")[2].split(",")]
        hosts = [server.hostname for server in servers if server.hostname]
        ports = {server.port for server in servers if server.port} or {port}
        if len(hosts) < len(servers) or len(ports) > 1 or "@" in parts.path + parts.fragment:
            raise ValueError
    except ValueError:
        raise SetupError(
            "the database URL is not valid: it takes a host and at most one port, "
            "and its password must be percent-encoded"
        ) from None
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    if query.keys() - known_options:
        raise SetupError(f"the database URL has an unknown option; use: {', '.join(known_options)}")
    user, password = (text and unquote(text) for text in (parts.username, parts.password))
    return Address(
        parts.scheme,
        hosts,
        ports.pop(),
        unquote(parts.path.strip("/")),
        query,
        user if options.user is None else options.user,
        password if options.password is None else options.password,
    )
