"""HTTP calls pass the same dispatcher as gRPC calls: the same limits, metrics and errors."""

import asyncio
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from memorystore_server import running
from memorystore_server.operations import owners
from tests.faults.probes import MIB, heavy
from tests.support.api import user
from tests.system.auth.harness import bearer, eventually, failing, fetch, outcome
from tests.system.cli.harness import metric

PATH = "/api/me/conversations"


@pytest.fixture
def held_export(monkeypatch):
    """Makes each export wait before its first page. It has the events `started` and `released`."""
    real = owners._pages_of

    async def held(*arguments):
        held.started.set()
        await asyncio.to_thread(held.released.wait, 60)
        async for page in real(*arguments):
            yield page

    held.started, held.released = threading.Event(), threading.Event()
    monkeypatch.setattr(owners, "_pages_of", held)
    yield held
    held.released.set()


def test_http_calls_are_counted_as_their_rpcs(server, issuer, key):
    for method in "GET", "DELETE":
        assert fetch(server, PATH, issuer.token(), method).status == 200
        assert fetch(server, PATH, None, method).status == 401
        assert fetch(server, PATH, key, method).status == 403
    for rpc in "ExportOwner", "EraseOwner":
        for code in "OK", "UNAUTHENTICATED", "PERMISSION_DENIED":
            assert metric(server, "calls_total", rpc=rpc, code=code) == 1


def test_both_protocols_share_one_limit_and_probes_are_exempt(issuer, tmp_path, held_export):
    token = issuer.token()
    with (
        running(http_listen="127.0.0.1:0", max_calls=1, **issuer.settings(tmp_path)) as server,
        ThreadPoolExecutor() as pool,
    ):
        bearer(server, token).chat(user("hello"))
        download = pool.submit(fetch, server, PATH, token)
        assert held_export.started.wait(60)

        assert outcome(server, token) == "RESOURCE_EXHAUSTED"
        refused = fetch(server, PATH, token, "DELETE")
        assert (refused.status, json.loads(refused.text)["reason"]) == (429, "OVERLOADED")
        assert {fetch(server, path).status for path in ("/healthz", "/readyz", "/metrics")} == {200}

        held_export.released.set()
        assert download.result().status == 200
        assert outcome(server, token) == "OK"


def test_a_download_may_finish_while_the_server_stops(issuer, tmp_path, held_export):
    with ThreadPoolExecutor() as pool, ExitStack() as serving:
        server = serving.enter_context(
            running(http_listen="127.0.0.1:0", **issuer.settings(tmp_path))
        )
        chat = bearer(server, issuer.token()).chat(user("hello"))
        next(watch := chat.send("WatchConversation"))
        download = pool.submit(fetch, server, PATH, issuer.token())
        assert held_export.started.wait(60)

        stopped = pool.submit(serving.close)
        with failing("UNAVAILABLE"):
            next(watch)
        held_export.released.set()

        [conversation] = json.loads(download.result().text)["conversations"]
        assert conversation["messages"][0]["parts"] == [{"text": "hello"}]
        stopped.result()


def test_a_bug_tells_neither_protocol_nor_the_log_its_text(server, issuer, monkeypatch, caplog):
    secret = "xylophone"

    async def fail(*_):
        raise RuntimeError(secret)

    monkeypatch.setattr("memorystore_server.operations.erasure.purge_owner", fail)
    with failing("INTERNAL") as caught:
        bearer(server, issuer.token()).EraseOwner()
    response = fetch(server, PATH, issuer.token(), "DELETE")

    assert response.status == 500
    assert metric(server, "calls_total", rpc="EraseOwner", code="INTERNAL") == 2
    assert caplog.text.count("a call failed with RuntimeError") == 2
    assert secret not in caught.value.details() + response.text + caplog.text


def test_a_caller_who_hangs_up_on_a_download_is_no_server_fault(server, issuer, caplog):
    chat = bearer(server, issuer.token()).chat()
    for _ in range(12):  # More than the sockets can buffer.
        chat.append(heavy(2 * MIB))
    with closing(http.client.HTTPConnection(server.http_address, timeout=30)) as connection:
        connection.request("GET", PATH, headers={"Authorization": f"Bearer {issuer.token()}"})
        with connection.getresponse() as response:
            assert response.status == 200

    eventually(lambda: 'code="CANCELLED",rpc="ExportOwner"' in fetch(server, "/metrics").text)
    assert "a call failed" not in caplog.text
