"""Fixtures for a server that requires credentials, with an API key and a JWT issuer for it."""

import pytest

from memorystore_server import running
from memorystore_server.auth.keys import add_key
from tests.system.auth.harness import Issuer


@pytest.fixture
def issuer():
    return Issuer()


@pytest.fixture
def keys_file(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def key(keys_file):
    return add_key(keys_file, "acme")


@pytest.fixture
def server(issuer, keys_file, key, tmp_path):
    """A server that takes both API keys and JWTs. `key` and `issuer` are for the same tenant."""
    settings = {"keys_file": keys_file, "jwt_tenant_claim": "org", **issuer.settings(tmp_path)}
    with running(http_listen="127.0.0.1:0", jwt_state=True, **settings) as started:
        yield started
