"""Request ids and etags."""

import pytest

from memorystore.v1 import memory_store_pb2 as pb
from memorystore_server.errors import StorageFull, StorageUnavailable
from tests.conformance.harness import fail_with
from tests.support.api import refused, texts, turns, unique, user

CONDITIONAL_WRITES = {
    "append": lambda chat, **fields: chat.append(user("new"), **fields),
    "edit": lambda chat, **fields: chat.edit(1, user("new"), **fields),
    "replace": lambda chat, **fields: chat.replace(user("new"), after_sequence=2, **fields),
    "remove": lambda chat, **fields: chat.remove(newest=1, **fields),
    "update": lambda chat, **fields: chat.update(title="new", **fields),
    "delete": lambda chat, **fields: chat.delete(**fields),
}
each_write = pytest.mark.parametrize("write", CONDITIONAL_WRITES.values(), ids=CONDITIONAL_WRITES)


def test_a_request_id_names_one_write(chat):
    assert chat.append(user("yes"), request_id="k1").sequences == [1]
    assert chat.append(user("yes"), request_id="k1").sequences == [1]
    assert chat.append(user("yes"), request_id="k2").sequences == [2]
    with refused("REQUEST_ID_REUSED", "request_id"):
        chat.append(user("no"), request_id="k1")
    with refused("REQUEST_ID_REUSED"):
        chat.replace(user("yes"), request_id="k1")
    assert texts(chat.log()) == ["yes", "yes"]


def test_a_request_id_is_scoped_to_its_conversation(api):
    id = unique()
    api.chat(user("one"), id=id, request_id="ab")
    assert texts(api.chat(user("two"), id=id + "a", request_id="b").log()) == ["two"]
    assert texts(api.chat(user("three"), request_id="ab").log()) == ["three"]


@each_write
def test_a_repeat_changes_nothing_and_is_checked_before_the_etag(api, write):
    chat = api.chat(*turns(2))
    fields = {"request_id": "k", "expected_etag": chat.get().etag}
    first = write(chat, **fields)
    chat.replace(*turns(3))
    chat.update(title="later")
    before = chat.page()
    repeat = write(chat, **fields)
    assert chat.page() == before
    if "conversation" in first.DESCRIPTOR.fields_by_name:
        first.conversation.CopyFrom(before.conversation)
    assert repeat == first


def test_a_repeated_summary_or_fork_changes_nothing(api):
    chat = api.chat(*turns(2))
    etag = chat.get().etag
    chat.summarize(2, base_etag=etag, request_id="k")
    fork = chat.fork(request_id="k")
    chat.remove(log=True)
    assert not chat.summarize(2, base_etag=etag, request_id="k").conversation.message_count
    assert not chat.page().HasField("summary")
    assert len(chat.fork(fork.id, request_id="k").log()) == 4


def test_a_repeat_returns_the_present_window(chat):
    chat.append(user("a"), request_id="k", window_options={})
    chat.append(user("b"))
    repeat = chat.append(user("a"), request_id="k", window_options={})
    assert (repeat.sequences, texts(repeat.window.messages)) == ([1], ["a", "b"])


def test_a_write_that_did_nothing_does_nothing_when_repeated(chat):
    chat.delete(request_id="delete")
    chat.remove(log=True, request_id="remove")
    chat.append(user("a"))
    assert chat.delete(request_id="delete").removed_count == 0
    assert chat.remove(log=True, request_id="remove").removed_count == 0
    assert texts(chat.log()) == ["a"]


def test_a_refused_write_does_not_use_up_its_request_id(chat):
    with refused("ETAG_MISMATCH"):
        chat.append(user("a"), request_id="k", expected_etag="stale")
    assert chat.append(user("b"), request_id="k").sequences == [1]


def test_a_late_retry_brings_nothing_back(api):
    owner = unique()
    kept, deleted, erased = chats = [api.chat() for _ in range(3)]
    writes = list(zip(chats, ("", "", owner), strict=True))
    for chat, name in writes:
        chat.append(*turns(1), request_id="k", owner=name)
    deleted.delete()
    api.EraseOwner(owner=owner)
    api.restart()
    api.clock.advance(3590)
    api.server.sweep()
    for chat, name in writes:
        assert chat.append(*turns(1), request_id="k", owner=name).sequences == [1, 2]
    assert (len(kept.log()), deleted.get().etag, erased.get().etag) == (2, "", "")


def test_the_order_of_a_map_on_the_wire_is_no_part_of_the_content(api, chat):
    send = api.channel.unary_unary("/memorystore.v1.MemoryStore/UpdateConversation")
    start = pb.UpdateConversationRequest(conversation_id=chat.id, request_id="k")
    entries = [pb.UpdateConversationRequest(set_metadata={f"key {n}": "v"}) for n in range(40)]
    for order in entries, entries[::-1]:
        send(b"".join(piece.SerializeToString() for piece in (start, *order)), timeout=60)
    assert len(chat.get().metadata) == 40


@pytest.mark.parametrize("moment", ["before commit", "after commit"])
def test_a_write_of_unknown_outcome_is_repeated_safely(api, chat, moment):
    api.engine.once(moment, fail_with(StorageUnavailable()))
    with refused("STORAGE_UNAVAILABLE", "request_id"):
        chat.append(user("once"), request_id="k")
    assert chat.append(user("once"), request_id="k").sequences == [1]
    assert texts(chat.log()) == ["once"]


def test_a_full_database_is_reported_and_writes_go_on_afterwards(api, chat):
    api.engine.once("before commit", fail_with(StorageFull()))
    with refused("STORAGE_FULL"):
        chat.append(user("no room"))
    assert chat.append(user("room")).sequences == [1]


@each_write
def test_a_conditional_write_needs_the_present_etag(api, write):
    chat = api.chat(*turns(2))
    stale = chat.get().etag
    chat.update(title="changed")
    before = chat.page()
    for etag in stale, "", "nonsense":
        with refused("ETAG_MISMATCH", "expected_etag"):
            write(chat, expected_etag=etag)
    assert chat.page() == before
    write(chat, expected_etag=before.conversation.etag)
    assert chat.get().etag != before.conversation.etag


def test_an_etag_does_not_recur_after_delete_and_re_create(chat):
    first = chat.append(user("a"), expected_etag="").conversation.etag
    chat.delete()
    with refused("ETAG_MISMATCH"):
        chat.append(user("a"), expected_etag=first)
    assert chat.append(user("a"), expected_etag="").conversation.etag != first
