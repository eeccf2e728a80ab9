"""A certificate for a database server that takes TLS and plain connections on one port."""

from pathlib import Path
from typing import NamedTuple

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)


class Certificates(NamedTuple):
    ca: Path
    key: Path
    certificate: Path
    key_and_certificate: Path


def issue_certificates(directory: Path) -> Certificates:
    files = Certificates(*(directory / f"{name}.pem" for name in Certificates._fields))
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    issued = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
    # Java reads a key only as PKCS #8.
    key = load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    certificate = issued.cert_chain_pems[0].bytes()
    contents = [authority.cert_pem.bytes(), key, certificate, key + certificate]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    return files
