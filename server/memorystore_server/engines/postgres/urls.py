"""libpq's and JDBC's URLs, as asyncpg takes them."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

from memorystore_server.errors import SetupError

_RENAMED = {"currentSchema": "search_path", "ApplicationName": "application_name"}
# They tune other drivers. asyncpg would send them to the server, which would refuse them.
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
    # JDBC has the short form jdbc:postgresql:database.
    url = re.sub(r"(?i)^jdbc:postgresql:(?!//)/?", "postgresql://localhost/", url)
    try:
        parts = urlsplit(re.sub(r"(?i)^jdbc:", "", url))
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        for server in parts.netloc.rpartition("@")[2].split(","):
            _ = urlsplit(f"//{server}").port
        # Otherwise a part of the password could be taken for a name, and shown in an error.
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
