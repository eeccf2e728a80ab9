"""Tenants and end users who share a server: quotas, and the room that is kept for each."""

import json
from contextlib import ExitStack, closing

import grpc
import pytest

from memorystore_server import running
from tests.faults.probes import retry_delay_of
from tests.support.api import refused, texts, user
from tests.system.auth.harness import bearer, eventually, fetch, outcome


@pytest.fixture
def serve(issuer, tmp_path):
    with ExitStack() as stack:

        def start(**settings):
            settings |= issuer.settings(tmp_path) | {"jwt_tenant_claim": "org"}
            server = stack.enter_context(running(http_listen="127.0.0.1:0", **settings))

            def caller(name, tenant="acme"):
                return stack.enter_context(closing(bearer(server, issuer.token(name, org=tenant))))

            return server, caller

        yield start


def watch(caller, id=None):
    stream = caller.chat(id=id).send("WatchConversation")
    next(stream)
    return stream


def call_until_refused(call):
    for _ in range(100):
        call()


@pytest.mark.parametrize("who", ["tenant", "user"])
def test_a_caller_over_its_rate_is_told_when_to_retry_and_others_go_on(serve, issuer, who):
    server, caller = serve(**{f"{who}_calls_per_second": 1})
    ann = caller("ann")
    with refused("OVERLOADED", f"--{who}-calls-per-second") as caught:
        call_until_refused(ann.chat().get)
    assert 0 < retry_delay_of(caught.value) <= 1
    assert outcome(server, issuer.token("ann", org="other")) == "OK"
    if who == "user":
        assert outcome(server, issuer.token("bob")) == "OK"
    eventually(lambda: outcome(server, issuer.token("ann")) == "OK")


def test_a_tenants_rate_covers_all_its_users_and_both_protocols(serve, issuer):
    server, _ = serve(tenant_calls_per_second=1)
    tokens = [issuer.token(f"user {number}") for number in range(20)]
    responses = [fetch(server, "/api/me/conversations", token) for token in tokens]
    refusal = next(response for response in responses if response.status == 429)
    assert refusal.headers["Retry-After"] == "1"
    assert json.loads(refusal.text)["reason"] == "OVERLOADED"


def test_open_streams_are_counted_for_each_user_and_each_tenant(serve):
    _, caller = serve(user_max_streams=2, tenant_max_streams=3)
    ann, bob = caller("ann"), caller("bob")
    streams = [watch(ann), watch(ann)]
    with refused("OVERLOADED", "--user-max-streams") as caught:
        watch(ann)
    assert retry_delay_of(caught.value) > 0
    streams.append(watch(bob))
    with refused("OVERLOADED", "--tenant-max-streams"):
        watch(bob)
    streams.append(watch(caller("ann", "other")))
    streams[0].cancel()
    eventually(lambda: is_let_in(ann))


def test_whoever_opens_every_stream_leaves_room_for_the_others(serve):
    _, caller = serve(max_streams=16)
    ann = caller("ann")
    streams = [watch(ann) for _ in range(16)]
    with refused("OVERLOADED", "--max-streams"):
        watch(ann)
    streams += [watch(caller("bob")), watch(caller("cid"))]
    with refused("OVERLOADED", "--max-streams"):
        watch(caller("dee"))
    stranger = caller("eve", "other")
    stream = watch(stranger, "mine")
    stranger.chat(user("hello"), id="mine")
    assert texts(next(stream).messages) == ["hello"]


def test_watches_that_share_a_read_do_not_share_their_rights(serve):
    _, caller = serve()
    ann, bob = caller("ann"), caller("bob")
    of_bob, of_ann = watch(bob, "new"), watch(ann, "new")
    ann.chat(user("private"), id="new")
    assert texts(next(of_ann).messages) == ["private"]
    with pytest.raises(grpc.RpcError) as caught:
        next(of_bob)
    assert caught.value.code() == grpc.StatusCode.PERMISSION_DENIED


def is_let_in(caller):
    try:
        watch(caller).cancel()
    except grpc.RpcError:
        return False
    return True
