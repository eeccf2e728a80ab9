"""Converts a PostgreSQL URL in libpq's or JDBC's form into one that asyncpg accepts."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from memorystore_server.errors import SetupError

# JDBC options, and the PostgreSQL settings that mean the same.
_RENAMED = {"currentSchema": "search_path", "ApplicationName": "application_name"}
# Options that only tune other drivers. asyncpg sends an option that it does not know to the server
# as a setting, and the server would refuse the connection.
_IGNORED = {
    "connect_timeout",
    "connectTimeout",
    "loginTimeout",
    "prepareThreshold",
    "reWriteBatchedInserts",
    "socketTimeout",
    "stringtype",
    "tcpKeepAlive",
}


def dsn_of(url: str) -> str:
    """Return the URL to give to asyncpg. The error for a bad URL never quotes it."""
    # JDBC's short form, `jdbc:postgresql:database`, means a database on localhost.
    url = re.sub(r"(?i)^jdbc:postgresql:(?!//)/?", "postgresql://localhost/", url)
    try:
        parts = urlsplit(re.sub(r"(?i)^jdbc:", "", url))
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        for server in parts.netloc.rpartition("@")[2].split(","):
            _ = urlsplit(f"//{server}").port  # Raises ValueError if the port is not valid.
        # A stray "@" means that the password was not percent-encoded. Part of it would be taken for
        # a host, database or option name, and could then appear in an error message.
        if "@" in parts.path + parts.fragment + "".join(query) or parts.netloc.count("@") > 1:
            raise ValueError
    except ValueError:
        raise SetupError(
            "the database URL is not valid: a port is a number, "
            "and the user and the password must be percent-encoded"
        ) from None
    if query.pop("ssl", "false").lower() != "false":
        query.setdefault("sslmode", "verify-full")
    query = {_RENAMED.get(k, k): value for k, value in query.items() if k not in _IGNORED}
    query.setdefault("application_name", "memorystore")
    return f"postgresql://{parts.netloc}{parts.path}?{urlencode(query)}"
