"""Damaged data gives a quick and clear error, harms no other conversation, and can be deleted."""

from datetime import timedelta

import grpc
import pytest

from memorystore.v1 import memory_store_pb2 as pb
from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from memorystore_server import Config
from memorystore_server.embedded import _run_on_loop
from memorystore_server.engines.protocol import Change
from memorystore_server.errors import Reason, SetupError, StoreError
from memorystore_server.model.access import DEFAULT_TENANT, Caller
from memorystore_server.model.rows import HEADER_BYTES
from memorystore_server.operations.conversations import delete_conversation, get_conversation
from memorystore_server.store.bulk import BulkReader
from memorystore_server.store.store import Store
from tests.conformance.stored import stored, tamper
from tests.support.api import assistant, call, refused, system, texts, turns, unique, user

GARBAGE = b"\xff" * 40

# Each is done to a log of the messages 1 to 12, whose summary stands for the first two.
LOST_ROWS = {
    "all rows lost": {"erased": [(1, 12)]},
    "older rows lost": {"erased": [(1, 6)]},
    "a middle row lost": {"erased": [(7, 7)]},
    "newest row lost": {"erased": [(12, 12)]},
    "a row cut short": {"edited": [(7, b"abc")]},
}
BAD_BODY = {"a bad message": {"edited": [(7, bytes(HEADER_BYTES) + GARBAGE)]}}
BAD_SLOTS = {"bad slots": {"slots": GARBAGE}, "slots lost": {"slots": b""}}
BAD_HEADS = {"a bad head": {"data": GARBAGE}, "an empty head": {"data": b""}}
DAMAGES = LOST_ROWS | BAD_BODY | BAD_SLOTS | BAD_HEADS


@pytest.fixture(scope="module", autouse=True)
def leave_no_damage(api):
    """Other modules use the same store, so all that these tests create there is deleted."""
    chats, new_chat = [], api.chat

    def remembered_chat(*messages, **fields):
        chats.append(new_chat(*messages, **fields))
        return chats[-1]

    api.chat = remembered_chat
    yield
    for chat in chats:
        chat.delete()


def damaged(api, damage, **fields):
    chat = api.chat(system("S"), *turns(6), **{"owner": unique(), **fields})
    chat.owner = chat.summarize(2).conversation.owner
    tamper(chat, **DAMAGES[damage])
    return chat


def watch_to_the_end(chat, **fields):
    stream = chat.send("WatchConversation", **fields)
    try:
        while not next(stream).caught_up:
            pass
    finally:
        stream.cancel()


READS = {
    "window": lambda chat: chat.window(),
    "window of tokens": lambda chat: chat.window(max_tokens=10_000),
    "rendered window": lambda chat: chat.window(format="openai.chat"),
    "pages": lambda chat: chat.pages(page_size=5),
    "pages from the end": lambda chat: chat.pages(page_size=5, newest_first=True),
    "watch": watch_to_the_end,
    "watch of the tail": lambda chat: watch_to_the_end(chat, tail=10),
    "export": lambda chat: list(chat.api.ExportOwner(owner=chat.owner)),
}


@pytest.fixture(scope="module")
def samples(api):
    """One conversation with each damage, for the tests that change nothing."""
    return {damage: damaged(api, damage) for damage in DAMAGES}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("read", READS)
def test_a_read_of_damaged_data_fails_after_few_reads(api, samples, damage, read):
    def fail():
        with refused("DATA_DAMAGED", "delete it"):
            READS[read](samples[damage])

    reads, _, _ = api.engine.cost_of(fail)
    assert reads <= 6


@pytest.mark.parametrize("damage", LOST_ROWS | BAD_SLOTS | BAD_HEADS)
def test_a_damaged_source_leaves_no_fork(api, samples, damage):
    target = api.chat()
    with refused("DATA_DAMAGED"):
        samples[damage].fork(target.id)
    assert not target.get().etag


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_bulk_export_names_the_damaged_conversation(api, samples, damage):
    async def export():
        reader = BulkReader(api.engine, Config())
        async for _, messages in reader.read([DEFAULT_TENANT], samples[damage].owner):
            list(messages)

    with pytest.raises(SetupError, match=f"{samples[damage].id}.* is damaged"):
        _run_on_loop(export())


def test_damage_keeps_no_other_conversation_from_being_listed_or_found(api):
    owner = unique()
    sound = api.chat(user("U4"), owner=owner)
    chats = [damaged(api, damage, owner=owner) for damage in DAMAGES]
    assert sorted(api.listed(owner=owner, page_size=3)) == sorted(c.id for c in (sound, *chats))
    assert sound.id in [hit.conversation_id for hit in api.hits("U4", owner=owner)]


def test_a_row_lost_among_the_gaps_of_a_long_log_is_noticed(api):
    chat = api.chat(*turns(150))
    chat.remove(5, 280)
    tamper(chat, erased=[(290, 290)])
    for action in chat.fork, lambda: chat.remove(oldest=297), lambda: chat.remove(newest=298):
        with refused("DATA_DAMAGED"):
            action()


def test_a_write_that_needs_lost_rows_fails_and_changes_nothing(api):
    chat = api.chat(*turns(6), settings={"capacity": 10, "overflow": OVERFLOW_TRIM})
    chat.remove(6)
    tamper(chat, erased=[(1, 12)])
    before = chat.get()
    for write in (
        lambda: chat.append(*turns(1)),
        lambda: chat.edit(12, user("edited")),
        lambda: chat.remove(12),
        lambda: chat.remove(oldest=2),
        lambda: chat.remove(newest=2),
        lambda: chat.replace(user("new"), after_sequence=8),
        lambda: chat.summarize(12),
    ):
        with refused("DATA_DAMAGED", "missing"):
            write()
    assert chat.get() == before
    chat.replace(user("afresh"))
    assert texts(chat.window().messages) == ["afresh"]


def test_appends_that_share_a_commit_store_nothing_if_they_fail(api):
    chat = api.chat(*turns(2), settings={"capacity": 4, "overflow": OVERFLOW_TRIM})
    tamper(chat, erased=[(1, 4)])
    request = pb.AppendMessagesRequest(conversation_id=chat.id, messages=turns(1))
    calls = [api.stub.AppendMessages.future(request, timeout=60) for _ in range(20)]
    assert {each.code() for each in calls} == {grpc.StatusCode.DATA_LOSS}
    assert chat.get().last_sequence == 4


def test_a_write_that_needs_what_does_not_parse_fails(api):
    chat = api.chat(user("U"), assistant(call("c")))
    _, row = stored(chat).rows[-1]
    tamper(chat, edited=[(2, row[:HEADER_BYTES] + GARBAGE)], slots=GARBAGE)
    for write in (
        lambda: chat.edit(2, user("edited")),
        lambda: chat.summarize(2),
        lambda: chat.append(system("S")),
    ):
        with refused("DATA_DAMAGED", "parsed"):
            write()
    assert chat.remove(2).removed_count == 1


@pytest.mark.parametrize("damage", BAD_HEADS)
def test_a_damaged_head_is_not_taken_for_an_empty_conversation(api, samples, damage):
    chat = samples[damage]
    before = stored(chat)
    for action in (
        chat.get,
        lambda: chat.append(user("a")),
        lambda: chat.replace(user("a")),
        lambda: chat.edit(3, user("a")),
        lambda: chat.remove(log=True),
        lambda: chat.summarize(4, base_etag="etag"),
        lambda: chat.update(title="t"),
        lambda: chat.send("SearchMessages", query="U4"),
        lambda: api.chat(user("a")).fork(chat.id),
    ):
        with refused("DATA_DAMAGED", "head"):
            action()
    assert stored(chat) == before


def test_only_its_owner_learns_of_a_damaged_head_and_may_delete_it(api):
    chat, store = damaged(api, "a bad head"), Store(api.engine, Config())
    get = pb.GetConversationRequest(conversation_id=chat.id)
    delete = pb.DeleteConversationRequest(conversation_id=chat.id)
    for operation, request in (get_conversation, get), (delete_conversation, delete):
        with pytest.raises(StoreError) as caught:
            _run_on_loop(operation(store, Caller(user="another"), request))
        assert caught.value.reason == Reason.NOT_ALLOWED
    _run_on_loop(delete_conversation(store, Caller(user=chat.owner), delete))
    assert stored(chat).head is None


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_conversation_can_be_deleted_and_its_id_used_again(api, damage):
    chat = damaged(api, damage)
    chat.delete(request_id="k")
    assert stored(chat).head is None
    chat.append(user("afresh"))
    assert texts(chat.log()) == ["afresh"]


def test_erasure_removes_damaged_conversations(api):
    owner = unique()
    chats = [damaged(api, damage, owner=owner) for damage in DAMAGES]
    assert api.EraseOwner(owner=owner).conversation_count == len(chats)
    assert not any(stored(chat).head for chat in chats)


def test_the_rows_of_a_damaged_head_go_with_it(api):
    chat = damaged(api, "a bad head")
    record = stored(chat).head
    api.EraseOwner(owner=chat.owner)
    # Only a head leads to a log, so the old one is put back to see whether any row is left.
    assert _run_on_loop(api.engine.commit(Change(record.key, None, record, slots=b"")))
    assert stored(chat).rows == []


def test_sweeps_remove_damaged_conversations_when_their_time_has_come(serve):
    api = serve(ttl=timedelta(seconds=200))
    kinds = "all rows lost", "a bad message", "bad slots", "a bad head"
    own, default = (
        [damaged(api, damage, settings=settings) for damage in kinds]
        for settings in ({"ttl": {"seconds": 100}}, {})
    )
    for left in own + default, default, []:
        api.server.sweep()
        assert [chat for chat in own + default if stored(chat).head] == left
        api.clock.advance(101)
    idle = [damaged(api, damage, settings={"ttl": {}}) for damage in kinds]
    api.restart(ttl=timedelta(0), retention=timedelta(days=1))
    api.clock.advance(2 * 86_400)
    api.server.sweep()
    assert not any(stored(chat).head for chat in idle)
