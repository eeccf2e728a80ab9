"""TLS on both ports, and the refusal to listen in the open. Nothing here binds beyond loopback."""

import ssl

import grpc
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from memorystore.v1.memory_store_pb2 import GetConversationRequest
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreStub
from memorystore_server import Config, Server, SetupError, running
from memorystore_server.transport.addresses import check_exposure
from tests.system.auth.harness import ISSUER, fetch, outcome


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def tls(authority, tmp_path):
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert := tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(key := tmp_path / "key.pem")
    return {"tls_cert": cert, "tls_key": key, "http_listen": "127.0.0.1:0"}


def answers(server, authority, client=None):
    """Tell for gRPC and for HTTP whether a call over TLS succeeds."""
    authority.configure_trust(context := ssl.create_default_context())
    identity = ()
    if client:
        client.configure_cert(context)
        identity = client.private_key_pem.bytes(), client.cert_chain_pems[0].bytes()
    credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity)
    with grpc.secure_channel(server.address, credentials) as channel:
        request = GetConversationRequest(conversation_id="any")
        error = MemoryStoreStub(channel).GetConversation.future(request, timeout=30).exception()
    try:
        return not error, fetch(server, "/healthz", tls=context).status == 200
    except OSError:
        return not error, False


def test_tls_covers_both_ports(authority, tls):
    with running(**tls) as server:
        assert answers(server, authority) == (True, True)
        assert outcome(server, "plain") == "UNAVAILABLE"
        with pytest.raises(ConnectionError):
            fetch(server, "/healthz")


def test_mutual_tls_covers_both_ports(authority, tls, tmp_path):
    clients = trustme.CA()
    clients.cert_pem.write_to_path(path := tmp_path / "clients.pem")
    with running(tls_client_ca=path, **tls) as server:
        assert answers(server, authority, clients.issue_cert("agent")) == (True, True)
        assert answers(server, authority) == (False, False)
        assert answers(server, authority, authority.issue_cert("agent")) == (False, False)


def test_bad_tls_files_are_named(authority, tls, tmp_path):
    (junk := tmp_path / "junk").write_text("junk")
    authority.private_key_pem.write_to_path(other := tmp_path / "other.pem")
    (locked := tmp_path / "locked.pem").write_bytes(
        serialization.load_pem_private_key(tls["tls_key"].read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"password"),
        )
    )
    for changes, cause in (
        ({"tls_cert": junk}, "--tls-cert .* not a certificate"),
        ({"tls_key": junk}, "--tls-key .* not the PEM private key"),
        ({"tls_key": other}, "--tls-key .* not the PEM private key"),
        ({"tls_key": locked}, "encrypted"),
        ({"tls_key": tmp_path / "absent"}, "No such file"),
        ({"tls_key": None}, "go together"),
        ({"tls_client_ca": junk}, "--tls-client-ca .* not a certificate"),
        ({"tls_client_ca": junk, "tls_cert": None, "tls_key": None}, "needs --tls-cert"),
    ):
        with pytest.raises(SetupError, match=cause), running(**tls | changes):
            pass


@pytest.mark.parametrize("setting", ["listen", "http_listen"])
@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "0:1", "192.0.2.1:1"])
def test_listening_beyond_loopback_needs_credentials(tls, setting, address):
    for settings in {}, tls:
        with pytest.raises(SetupError, match="--allow-anonymous"):
            Server(Config(**settings | {"db": ":memory:", setting: address}))
    for guard in (
        {"allow_anonymous": True},
        {"keys_file": "keys"},
        {"jwt_public_key": "issuer.pem", **ISSUER},
        {"tls_client_ca": "clients.pem", **tls},
    ):
        check_exposure(Config(**guard | {setting: address}))


def test_localhost_is_loopback():
    with running(listen="localhost:0", http_listen="localhost:0") as server:
        assert (outcome(server, "any"), fetch(server, "/healthz").status) == ("OK", 200)
