import signal
import time
from contextlib import closing

import apsw
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from memorystore.v1.memory_store_pb2 import AppendMessagesRequest
from memorystore_server import running
from tests.support.api import Api, texts, user
from tests.support.processes import ServerProcess, run_command
from tests.system.auth.harness import eventually, failing, fetch

SERVICE = "memorystore.v1.MemoryStore"


def test_sigterm_drains_calls_and_ends_watches(tmp_path):
    arguments = "--db", tmp_path / "a.db", "--busy-timeout", 30_000, "--http-listen", "127.0.0.1:0"
    with (
        ServerProcess(*arguments) as server,
        closing(apsw.Connection(str(tmp_path / "a.db"))) as other_writer,
    ):
        api = Api(server.address)
        events = api.WatchConversation(conversation_id="quiet")
        next(events)
        other_writer.set_busy_timeout(30_000)
        other_writer.execute("BEGIN IMMEDIATE")
        request = AppendMessagesRequest(conversation_id="chat", messages=[user("in flight")])
        append = api.stub.AppendMessages.future(request, timeout=60)
        eventually(lambda: "write_queue_depth 1.0" in fetch(server, "/metrics").text)

        server.process.terminate()
        with failing("UNAVAILABLE"):
            next(events)
        server.process.terminate()  # An impatient operator.
        assert fetch(server, "/readyz").status == 503
        assert not append.done()
        other_writer.execute("ROLLBACK")
        assert append.result().sequences == [1]
        assert server.wait() == 0
        assert len(server.log.splitlines()) == 1

        server.start()
        assert texts(Api(server.address).chat(id="chat").log()) == ["in flight"]
        server.process.send_signal(signal.SIGINT)
        assert server.wait() == 0


def test_health_and_reflection_need_no_credential(tmp_path):
    (keys_file := tmp_path / "keys").touch()
    with running(keys_file=keys_file) as server, grpc.insecure_channel(server.address) as channel:
        for service in "", SERVICE:
            request = health_pb2.HealthCheckRequest(service=service)
            answer = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30)
            assert answer.status == answer.SERVING
        ask = reflection_pb2.ServerReflectionRequest
        symbols = SERVICE, f"{SERVICE}.AppendMessages"  # ghz asks for the method.
        requests = [ask(list_services=""), *(ask(file_containing_symbol=s) for s in symbols)]
        stub = reflection_pb2_grpc.ServerReflectionStub(channel)
        listed, *files = stub.ServerReflectionInfo(iter(requests), timeout=30)
    assert SERVICE in [service.name for service in listed.list_services_response.service]
    for _, file in zip(symbols, files, strict=True):
        assert b"memory_store.proto" in file.file_descriptor_response.file_descriptor_proto[0]


def test_purge_removes_idle_conversations_beside_a_server(tmp_path):
    db, now = str(tmp_path / "a.db"), [time.time() - 40 * 86_400]
    with running(db=db, clock=lambda: now[0]) as server:
        api = Api(server.address)
        api.chat(user("one"), user("two"), id="idle")
        now[0] = time.time()
        api.chat(user("three"), id="active")
        counted = run_command("purge", "--db", db, "--idle", "30d", "--dry-run")
        assert counted.stdout.startswith("Would remove 1 conversation")
        assert api.listed() == ["active", "idle"]
        removed = run_command("purge", "--db", db, "--idle", "30d")
        assert (removed.returncode, "with 2 messages" in removed.stdout) == (0, True)
        assert api.listed() == ["active"]


def test_purge_creates_no_database(tmp_path):
    result = run_command("purge", "--db", tmp_path / "typo.db", "--idle", "30d")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_server_runs_on_the_schema_printed_or_applied(tmp_path, by_hand):
    db = tmp_path / "a.db"
    arguments = "schema", "--db", db, "--table-name", "chats"
    if by_hand:
        script = run_command(*arguments).stdout
        assert not db.exists()
        with closing(apsw.Connection(str(db))) as connection:
            connection.execute(script).fetchall()
    else:
        assert run_command(*arguments, "--apply").returncode == 0
    with running(db=str(db), table_name="chats", initialize_schema="never") as server:
        api = Api(server.address)
        api.chat(user("hello"))
        assert api.found("hello") == ["hello"]
