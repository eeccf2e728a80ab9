"""Where the server is and how to reach it, from arguments and the environment."""

import os
import re
import ssl
from pathlib import Path

import grpc

FilePath = str | os.PathLike[str]

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", 128 * 1024 * 1024),
    # Find a restarted server soon, whatever other channels of this process have met.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # Notice a dead connection under an idle watch. The server allows a ping every 10 s.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
_SWITCH = {"": False, "true": True, "1": True, "false": False, "0": False}


def resolve_address(address: str | None) -> str:
    address = address or _variable("ADDRESS") or "127.0.0.1:50051"
    if address.startswith(("http://", "https://", "grpc://", "grpcs://")):
        raise ValueError("address must be HOST:PORT, without a scheme; for TLS pass tls=True")
    return address


def resolve_metadata(token: str | None) -> tuple[tuple[str, str], ...]:
    token = (_variable("TOKEN") if token is None else token).strip()
    if not token:
        return ()
    if not re.fullmatch(r"[!-~]+", token):  # gRPC's own complaint would quote the token.
        raise ValueError("token must be printable ASCII without spaces")
    return (("authorization", f"Bearer {token}"),)


def resolve_credentials(
    tls: bool | None,
    ca_file: FilePath | None,
    cert_file: FilePath | None,
    key_file: FilePath | None,
) -> grpc.ChannelCredentials | None:
    if tls is False:
        if ca_file or cert_file or key_file:
            raise ValueError("tls=False contradicts the certificate files that were given")
        return None
    ca_file = ca_file or _variable("CA_FILE")
    cert_file = cert_file or _variable("CLIENT_CERT_FILE")
    key_file = key_file or _variable("CLIENT_KEY_FILE")
    if bool(cert_file) != bool(key_file):
        raise ValueError("mutual TLS needs both a client certificate file and a client key file")
    if not (tls or ca_file or cert_file or _tls_variable()):
        return None
    # Where the system has no bundle file, gRPC uses the roots that it ships.
    roots = ca_file or ssl.get_default_verify_paths().cafile
    return grpc.ssl_channel_credentials(_read(roots), _read(key_file), _read(cert_file))


def _tls_variable() -> bool:
    value = _variable("TLS").lower()
    if value not in _SWITCH:  # A typo must not send the token in the clear.
        raise ValueError(f"MEMORYSTORE_TLS must be true, false, 1 or 0, not {value!r}")
    return _SWITCH[value]


def _variable(name: str) -> str:
    return os.environ.get(f"MEMORYSTORE_{name}", "")


def _read(path: FilePath | None) -> bytes | None:
    return Path(path).read_bytes() if path else None
