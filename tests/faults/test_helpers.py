"""The helper processes that do large work: when they start, and what happens when they end."""

import sys
from contextlib import closing

import psutil
import pytest

from memorystore.v1 import memory_store_pb2 as pb
from memorystore_server import running
from tests.faults.probes import MIB, heavy, reason_of, wait_until
from tests.support.api import Api, refused, turns, user


def helpers_of(server):
    return psutil.Process(server.process.pid).children()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_small_calls_start_no_helper_and_a_killed_server_leaves_none(serve):
    server, api = serve()
    chat = api.chat(*turns(50))
    chat.window(format="anthropic", max_messages=100)
    assert helpers_of(server) == []
    chat.append(heavy(MIB))
    helpers = helpers_of(server)
    assert helpers
    server.process.kill()
    wait_until(lambda: all(map(has_ended, helpers)))


def test_a_helper_that_was_killed_while_idle_fails_no_call(serve):
    server, api = serve()
    chat = api.chat(heavy(MIB))
    for helper in (helpers := helpers_of(server)):
        helper.kill()
    wait_until(lambda: all(map(has_ended, helpers)))
    assert chat.append(heavy(MIB)).sequences == [2]


def test_a_call_that_gives_up_frees_its_helper(serve):
    server, api = serve()
    chat = api.chat(heavy(MIB))
    helpers = helpers_of(server)
    for helper in helpers:
        helper.suspend()
    request = pb.AppendMessagesRequest(conversation_id=chat.id, messages=[heavy(MIB)])

    # A call that gives up ends its helper, which would otherwise work on for nobody.
    assert reason_of(api.stub.AppendMessages.future(request, timeout=1)) == "DEADLINE_EXCEEDED"
    wait_until(lambda: any(map(has_ended, helpers)))
    assert chat.append(user("small")).sequences == [2]
    assert api.stub.AppendMessages(request).sequences == [3]


def test_an_error_in_a_helper_reaches_the_caller_as_it_is(serve):
    _, api = serve()
    with refused("INVALID_FIELD", "messages[1].role"):
        api.chat(heavy(MIB), {"parts": [{"text": "no role"}]})


def test_a_helper_that_is_still_starting_outlives_the_deadline_of_its_call(serve):
    server, api = serve()
    api.chat().get()
    request = pb.AppendMessagesRequest(conversation_id="hurried", messages=[heavy(MIB // 8)])
    call = api.stub.AppendMessages.future(request)
    wait_until(lambda: helpers_of(server))
    helpers = helpers_of(server)
    call.cancel()
    api.stub.AppendMessages(request)
    assert not any(map(has_ended, helpers))


@pytest.mark.parametrize("executable", ["", "/no/such/python", "/bin/true"])
def test_a_program_with_no_python_to_start_uses_threads(monkeypatch, caplog, executable):
    monkeypatch.setattr(sys, "executable", executable)
    with running() as server, closing(Api(server.address)) as api:
        assert api.chat(heavy(MIB)).window(format="anthropic").rendered_json
    assert "cannot start Python for a helper process" in caplog.text


def test_what_python_prints_as_it_starts_does_not_confuse_a_helper(monkeypatch, caplog, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with running() as server, closing(Api(server.address)) as api:
        assert api.chat(heavy(MIB)).get().message_count == 1
    assert "cannot start" not in caplog.text
