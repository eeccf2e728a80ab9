"""ExportOwner and EraseOwner."""

from threading import Event

import pytest

from memorystore.v1.memory_store_pb2 import ForkConversationRequest
from memorystore_server.errors import StorageUnavailable
from tests.conformance.harness import fail_with
from tests.support.api import refused, sequences, system, texts, turns, unique, user


@pytest.fixture
def owner():
    return unique()


@pytest.fixture
def one_at_a_time(monkeypatch):
    """Have an erasure remove conversations one by one, so that a test can act between two."""
    monkeypatch.setattr("memorystore_server.store.removal._REMOVALS_AT_ONCE", 1)


def test_an_export_holds_every_live_conversation_empty_ones_included(api, owner):
    full = api.chat(system("S"), *turns(2), owner=owner)
    full.summarize(2)
    empty, emptied = api.chat(), api.chat(user("a"), owner=owner)
    empty.update(owner=owner, title="nothing yet")
    emptied.remove(log=True)
    api.chat(user("not theirs"), owner=owner + "x")
    exported = list(api.ExportOwner(owner=owner))
    assert sorted(e.conversation.id for e in exported) == sorted([full.id, empty.id, emptied.id])
    for event in exported:
        page = api.chat(id=event.conversation.id).page()
        for field in "conversation", "system_message", "summary", "messages":
            assert getattr(event, field) == getattr(page, field)


def test_a_long_conversation_is_exported_in_bounded_responses(api, owner):
    chat = api.chat(system("x" * 2_000_000), *[user("x" * 1_500_000)] * 3, *turns(600), owner=owner)
    events = list(api.ExportOwner(owner=owner))
    assert max(event.ByteSize() for event in events) < 3 << 20
    assert {event.conversation.id for event in events} == {chat.id}
    assert [at for event in events for at in sequences(event.messages)] == list(range(1, 1204))
    assert [at for at, event in enumerate(events) if event.HasField("system_message")] == [0]


def test_erasure_takes_all_that_is_the_owners_and_nothing_else(api, owner):
    word = unique("w")
    long = api.chat(system(word), *[user(word)] * 2500, owner=owner)
    long.summarize(100, word)
    long.update(title=word)
    fork, adopted = long.fork(through_sequence=200), api.chat(user(word))
    adopted.update(owner=owner)
    expired = api.chat(user(word), owner=owner, settings={"ttl": {"seconds": 1}})
    others = [api.chat(user(word), owner=name) for name in ("", owner + "x", owner[:-1])]
    before = [chat.page() for chat in others]
    assert api.SearchMessages(query=word, owner=owner).hits
    api.clock.advance(2)

    assert api.EraseOwner(owner=owner).conversation_count == 4
    api.clock.advance(-2)
    for chat in long, fork, adopted, expired:
        assert [field.name for field, _ in chat.page().ListFields()] == ["conversation"]
        assert not chat.get().etag
    assert api.listed(owner=owner) == list(api.ExportOwner(owner=owner)) == []
    assert (api.found(word, owner=owner), api.found(word, owner=owner + "x")) == ([], [word])
    assert [chat.page() for chat in others] == before
    assert api.EraseOwner(owner=owner).conversation_count == 0
    assert long.append(user("new"), owner="another").sequences == [1]


def test_an_owner_of_more_than_one_listing_is_exported_and_erased_whole(api, owner, monkeypatch):
    monkeypatch.setattr("memorystore_server.store.removal._HEADS_PER_READ", 3)
    ids = sorted(api.chat(user("a"), owner=owner).id for _ in range(9))
    assert sorted(event.conversation.id for event in api.ExportOwner(owner=owner)) == ids
    assert api.EraseOwner(owner=owner).conversation_count == 9
    assert api.listed(owner=owner) == []


@pytest.mark.usefixtures("one_at_a_time")
def test_an_interrupted_erasure_is_simply_repeated(api, owner):
    chats = [api.chat(*turns(60), owner=owner) for _ in range(3)]
    api.engine.once(
        "after commit", fail_with(StorageUnavailable()), lambda c: c.key.id == chats[1].id
    )
    with refused("STORAGE_UNAVAILABLE"):
        api.EraseOwner(owner=owner)
    assert api.EraseOwner(owner=owner).conversation_count == 1
    assert [chat.log() for chat in chats] == [[], [], []]


@pytest.fixture(scope="module")
def replica(api):
    with api.replica() as served:
        yield served


@pytest.mark.usefixtures("one_at_a_time")
def test_erasure_takes_one_written_to_meanwhile_but_none_begun_after_it(api, replica, owner):
    old, reused = api.chat(user("old"), owner=owner), api.chat(user("old"), owner=owner)
    new = api.chat()

    def meanwhile():
        replica.chat(user("more"), id=old.id)
        replica.chat(user("new"), id=new.id, owner=owner)
        replica.chat(id=reused.id).delete()
        replica.chat(user("new"), id=reused.id, owner="another")

    api.engine.once("before commit", meanwhile)
    api.EraseOwner(owner=owner)
    assert [texts(chat.log()) for chat in (old, reused, new)] == [[], ["new"], ["new"]]


def test_a_fork_made_during_an_erasure_is_erased_too(api, replica, owner):
    source = api.chat(user("secret"), owner=owner)
    api.engine.once("before commit", lambda: replica.chat(id=source.id).fork().fork())
    assert api.EraseOwner(owner=owner).conversation_count == 3
    assert api.listed(owner=owner) == []


def test_a_fork_that_commits_after_an_erasure_keeps_nothing(api, replica, owner):
    source, target = api.chat(user("secret"), owner=owner), api.chat()
    api.engine.once("before commit", lambda: replica.EraseOwner(owner=owner))
    with refused("CONVERSATION_NOT_FOUND"):
        source.fork(target.id)
    assert (api.listed(owner=owner), target.log()) == ([], [])


def test_a_fork_whose_caller_has_gone_keeps_nothing_after_an_erasure_either(api, replica, owner):
    source, target = api.chat(user("secret"), owner=owner), api.chat()
    request = ForkConversationRequest(conversation_id=target.id, source_conversation_id=source.id)
    is_decided, is_erased = Event(), Event()
    api.engine.once("before commit", lambda: is_decided.set() or is_erased.wait(60))
    call = api.stub.ForkConversation.future(request)
    is_decided.wait(60)
    call.cancel()
    replica.EraseOwner(owner=owner)
    is_erased.set()
    api.restart()  # It finishes the writes that have begun.
    assert (api.listed(owner=owner), target.log()) == ([], [])
