import subprocess

import pytest
import trustme

from memorystore import Client, errors, user
from tests.system.python_client.harness import COMMAND, Server


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name, identity in (("server", "127.0.0.1"), ("client", "agent.test")):
        issued = authority.issue_cert(identity)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.fixture(scope="module")
def keys(files):
    add = [COMMAND, "keys", "add", "--keys-file", files / "keys", "--tenant", "shop"]
    return [subprocess.check_output(add + flags, text=True) for flags in ([], ["--read-only"])]


def tls_flags(files):
    return "--tls-cert", files / "server.pem", "--tls-key", files / "server.key"


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory, files, keys):
    flags = *tls_flags(files), "--keys-file", files / "keys"
    with Server(tmp_path_factory.mktemp("tls"), *flags) as started:
        yield started


@pytest.fixture(scope="module")
def mutual_server(tmp_path_factory, files):
    flags = *tls_flags(files), "--tls-client-ca", files / "ca.pem"
    with Server(tmp_path_factory.mktemp("mutual"), *flags) as started:
        yield started


def test_the_token_goes_with_calls_and_streams(connect, tls_server, files, keys, chat):
    writer, reader = (
        connect(tls_server.address, token=key, ca_file=files / "ca.pem") for key in keys
    )
    writer.append_messages(chat, [user("hi")])
    assert len(next(reader.watch_conversation(chat)).messages) == 1
    with pytest.raises(errors.PermissionDeniedError):
        reader.delete_conversation(chat)


@pytest.mark.parametrize("token", ["", "wrong-secret"])
def test_a_refused_token_is_not_retried_or_shown(connect, tls_server, files, token):
    client = connect(tls_server.address, token=token, ca_file=files / "ca.pem", timeout=1000)
    with pytest.raises(errors.UnauthenticatedError, match=tls_server.address) as caught:
        client.get_conversation("c")
    assert caught.value.reason == "INVALID_CREDENTIAL"
    assert "secret" not in str(caught.value)


def test_an_untrusted_server_is_refused(connect, tls_server, files, keys):
    client = connect(tls_server.address, token=keys[0], ca_file=files / "other-ca.pem", timeout=1)
    with pytest.raises(errors.UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        client.get_conversation("c")


def test_tls_trusts_the_roots_of_the_system(connect, tls_server, files, keys, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(files / "ca.pem"))
    monkeypatch.setenv("MEMORYSTORE_TLS", "True")
    monkeypatch.setenv("MEMORYSTORE_TOKEN", keys[0])
    assert connect(tls_server.address).get_conversation("c").id == "c"


def test_mutual_tls_from_the_environment(connect, mutual_server, files, monkeypatch):
    monkeypatch.setenv("MEMORYSTORE_ADDRESS", mutual_server.address)
    monkeypatch.setenv("MEMORYSTORE_CA_FILE", str(files / "ca.pem"))
    with pytest.raises(errors.UnavailableError):
        connect(timeout=0.5).get_conversation("c")
    monkeypatch.setenv("MEMORYSTORE_CLIENT_CERT_FILE", str(files / "client.pem"))
    monkeypatch.setenv("MEMORYSTORE_CLIENT_KEY_FILE", str(files / "client.key"))
    assert connect().get_conversation("c").id == "c"


def test_arguments_win_over_the_environment(server, monkeypatch):
    monkeypatch.setenv("MEMORYSTORE_ADDRESS", "127.0.0.1:1")
    monkeypatch.setenv("MEMORYSTORE_CA_FILE", "missing.pem")
    monkeypatch.setenv("MEMORYSTORE_TOKEN", "secret")
    with Client(server.address, tls=False, token="") as client:
        assert (client.metadata, client.get_conversation("c").id) == ((), "c")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"address": "https://127.0.0.1:1"}, "without a scheme"),
        ({"token": "a secret"}, "^token must be printable ASCII without spaces$"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": float("inf")}, "timeout"),
        ({"tls": False, "ca_file": "ca.pem"}, "contradicts"),
        ({"client_cert_file": "client.pem"}, "needs both"),
    ],
)
def test_bad_arguments_fail_at_once(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        Client(**arguments)


def test_a_mistyped_tls_variable_does_not_mean_plain_text(monkeypatch):
    monkeypatch.setenv("MEMORYSTORE_TLS", "ture")
    with pytest.raises(ValueError, match="MEMORYSTORE_TLS"):
        Client()
