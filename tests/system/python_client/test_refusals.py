"""Refusals that say when to retry: from a real server's quotas, and from scripted servers."""

import asyncio
import threading
import time
from datetime import timedelta

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo
from google.rpc.status_pb2 import Status

from memorystore import AsyncClient, Client, Conversation, errors, text_of, user
from memorystore._backoff import Backoff
from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.memory_store_pb2_grpc import MemoryStoreServicer
from tests.system.python_client.harness import Server, serving


def failure(code, reason="", delay=None):
    """Return a step of a script that ends the call as the server would."""
    status = Status(code=code.value[0])
    if delay is not None:
        status.details.add().Pack(RetryInfo(retry_delay=timedelta(seconds=delay)))
    status.details.add().Pack(ErrorInfo(reason=reason, domain="memorystore"))

    def fail(context):
        context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(code, "scripted")

    return fail


def overloaded(delay):
    return failure(grpc.StatusCode.RESOURCE_EXHAUSTED, "OVERLOADED", delay)


class Script(MemoryStoreServicer):
    """Takes its steps in turn. A step is a response, or a function that ends the call."""

    def __init__(self, *steps):
        self._steps = list(steps)
        self.requests = []
        self.times = []
        self.called = threading.Event()

    def _stream(self, request, context):
        self.requests.append(request)
        self.times.append(time.monotonic())
        self.called.set()
        while self._steps:
            step = self._steps.pop(0)
            yield step(context) if callable(step) else step

    def _unary(self, request, context):
        return next(self._stream(request, context))

    AppendMessages = GetServerInfo = _unary
    WatchConversation = ExportOwner = _stream

    def GetConversation(self, request, context):
        return api.GetConversationResponse()

    def ListConversations(self, request, context):
        return api.ListConversationsResponse()


def append(client):
    return client.append_messages("c", [user("hi")])


def watch(client):
    return list(client.watch_conversation("c"))


def export(client):
    return list(client.export_owner("o"))


def event(etag):
    return api.WatchConversationResponse(conversation=Conversation(etag=etag))


def test_calls_beyond_the_quota_wait_their_turn(connect, tmp_path):
    with Server(tmp_path, "--tenant-calls-per-second", "10") as server:
        client = connect(server.address)
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            use_up_quota(server)
        for text in "abc":
            client.append_messages("c", [user(text)], keep_system_messages=True)
        pages = client.list_messages("c", page_size=1)
        assert [text_of(message) for message in pages] == ["a", "b", "c"]


def use_up_quota(server):
    with Client(server.address) as client:
        for _ in range(1000):
            client.stub.GetConversation(api.GetConversationRequest(conversation_id="c"))


def test_a_stream_beyond_the_quota_waits_for_a_place(connect, tmp_path, worker):
    with Server(tmp_path, "--tenant-max-streams", "1") as server:
        client = connect(server.address)
        client.append_messages("c", [user("hi")], owner="o")
        holder = client.watch_conversation("c")
        next(holder)
        with pytest.raises(errors.ResourceExhaustedError) as refused:
            watch(client.with_timeout(0.5))
        assert refused.value.retry_after > 0
        exported = worker.submit(export, client)
        with pytest.raises(TimeoutError):
            exported.result(timeout=0.1)
        holder.close()
        assert exported.result()


def test_a_refused_write_waits_and_keeps_its_request_id(connect):
    script = Script(overloaded(0.1), overloaded(0), api.AppendMessagesResponse())
    with serving(script) as address:
        append(connect(address))
    first, second, third = script.requests
    assert first.request_id
    assert first == second == third
    assert script.times[1] - script.times[0] >= 0.1


@pytest.mark.parametrize("call", [append, watch, export])
@pytest.mark.parametrize(
    ("step", "error_type", "retry_after"),
    [
        (overloaded(3600.5), errors.ResourceExhaustedError, 3600.5),
        (overloaded(None), errors.ResourceExhaustedError, None),
        (failure(grpc.StatusCode.DATA_LOSS, "DATA_DAMAGED", 0), errors.DataLossError, None),
    ],
    ids=["delay beyond the deadline", "no delay", "damaged data"],
)
def test_what_is_not_retried(connect, call, step, error_type, retry_after):
    script = Script(step)
    with serving(script) as address, pytest.raises(error_type) as failed:
        call(connect(address))
    assert failed.value.retry_after == retry_after
    assert len(script.requests) == 1


def test_a_refusal_does_not_hide_an_earlier_unknown_outcome(connect):
    script = Script(failure(grpc.StatusCode.UNAVAILABLE), overloaded(0), overloaded(3600))
    with serving(script) as address, pytest.raises(errors.UnavailableError) as failed:
        append(connect(address))
    assert failed.value.retry_after == 3600


def test_a_refusal_does_not_hide_a_later_unknown_outcome(connect):
    script = Script(overloaded(0), failure(grpc.StatusCode.DEADLINE_EXCEEDED))
    with serving(script) as address, pytest.raises(errors.DeadlineExceededError):
        append(connect(address))


def test_the_feature_check_is_retried(connect):
    info = api.GetServerInfoResponse(features=["keep_system_messages"])
    script = Script(overloaded(0), info, api.AppendMessagesResponse())
    with serving(script) as address:
        connect(address).append_messages("c", [user("hi")], keep_system_messages=True)
    assert len(script.requests) == 3


def test_a_watch_resumes_after_a_delay_longer_than_its_timeout(connect):
    script = Script(event("one"), overloaded(0.6), overloaded(0), event("two"))
    with serving(script) as address:
        events = connect(address, timeout=0.5).watch_conversation("c")
        assert [next(events), next(events)] == [event("one"), event("two")]
        events.close()
    assert [request.after_etag for request in script.requests] == ["", "one", "one"]
    assert script.times[1] - script.times[0] >= 0.6


def test_an_export_is_retried_only_until_its_first_event(connect):
    script = Script(overloaded(0), api.ExportOwnerResponse(), overloaded(0.25))
    with serving(script) as address:
        events = connect(address).export_owner("o")
        next(events)
        with pytest.raises(errors.ResourceExhaustedError) as failed:
            next(events)
    assert failed.value.retry_after == 0.25
    assert len(script.requests) == 2


@pytest.mark.parametrize("call", [append, watch, export])
def test_closing_the_client_interrupts_the_wait(connect, worker, call):
    script = Script(overloaded(3600))
    with serving(script) as address:
        client = connect(address, timeout=10_000)
        waiting = worker.submit(call, client)
        script.called.wait()
        with pytest.raises(TimeoutError):
            waiting.result(timeout=0.2)
        client.close()
        if call is watch:
            assert waiting.result() == []
        else:
            assert waiting.exception().code == grpc.StatusCode.CANCELLED


async def test_cancelling_the_task_interrupts_the_wait():
    with serving(Script(overloaded(3600))) as address:
        async with AsyncClient(address, timeout=10_000) as client:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(append(client), 0.2)


def test_pauses_differ_and_grow_but_leave_time_for_the_attempt():
    assert len({Backoff().after_refusal(1) for _ in range(10)}) > 1
    backoff = Backoff()
    pauses = [backoff.after_refusal(0.01) for _ in range(6)]
    assert 0.01 < pauses[0] < pauses[2] < pauses[5]
    assert backoff.after_refusal(1, time_left=1.5) == 1.25
