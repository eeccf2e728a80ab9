"""Expiry and retention."""

import logging
from contextlib import suppress
from datetime import date, datetime, timedelta

import pytest

from memorystore_server.engines.protocol import Key
from memorystore_server.errors import StorageUnavailable
from tests.conformance.harness import Served, fail_with
from tests.support.api import refused, system, texts, turns, unique, user

MINUTE = {"ttl": {"seconds": 60}}
DAY = 86_400


def is_stored(chat):
    """Tell whether the engine still has it, by turning the clock back to when it was alive."""
    clock, now = chat.api.clock, chat.api.clock.now
    clock.now -= 1000 * DAY
    try:
        return bool(chat.get().etag)
    finally:
        clock.now = now


def test_a_conversation_expires_whole_after_its_last_message(api):
    owner = unique()
    chat = api.chat(system("S"), user("word one"), owner=owner, settings=MINUTE)
    api.clock.advance(10)
    state = chat.append(user("word two")).conversation
    assert state.expire_time.ToDatetime() - state.last_message_time.ToDatetime() == timedelta(0, 60)
    assert state.last_message_time.seconds == state.create_time.seconds + 10
    api.clock.advance(55)
    api.server.sweep()
    assert texts(chat.log()) == ["word one", "word two"]
    assert (api.listed(owner=owner), len(api.found("word", owner=owner))) == ([chat.id], 2)

    api.clock.advance(6)
    assert [field.name for field, _ in chat.page().ListFields()] == ["conversation"]
    assert (chat.get().etag, chat.window().ListFields()) == ("", [])
    assert api.listed(owner=owner) == api.found("word", owner=owner) == []
    assert api.found("word", conversation_id=chat.id) == list(api.ExportOwner(owner=owner)) == []
    for reason, write in (
        ("CONVERSATION_NOT_FOUND", chat.fork),
        ("CONVERSATION_NOT_FOUND", lambda: chat.append(user("a"), must_exist=True)),
        ("MESSAGE_NOT_FOUND", lambda: chat.edit(1, user("a"))),
        ("ETAG_MISMATCH", lambda: chat.append(user("a"), expected_etag=state.etag)),
        ("ETAG_MISMATCH", lambda: chat.summarize(1, base_etag=state.etag)),
    ):
        with refused(reason):
            write()
    assert is_stored(chat)
    api.server.sweep()
    assert not is_stored(chat)


def test_only_new_messages_renew(api):
    chat = api.chat(*turns(3), settings=MINUTE)
    expiry = chat.get().expire_time
    api.clock.advance(50)
    chat.window()
    chat.update(title="t")
    chat.summarize(2)
    chat.edit(3, user("edited"))
    chat.remove(newest=1)
    assert chat.append().conversation.expire_time == expiry
    assert chat.replace(user("new")).conversation.expire_time.seconds == expiry.seconds + 50


def test_an_expired_id_starts_afresh_before_any_sweep(api):
    chat = api.chat(system("S"), *turns(2), owner="ada", settings=MINUTE)
    api.clock.advance(61)
    assert chat.append(user("new"), owner="bob", expected_etag="").sequences == [1]
    api.server.sweep()
    page = chat.page()
    assert (texts(page.messages), page.HasField("system_message")) == (["new"], False)
    assert not page.conversation.HasField("expire_time")


def test_a_ttl_can_be_lengthened_or_lifted(api):
    longer, lifted = (api.chat(user("a"), settings=MINUTE) for _ in range(2))
    longer.update(settings={"ttl": {"seconds": 100}})
    lifted.update(settings={})
    api.clock.advance(61)
    api.server.sweep()
    assert longer.log()
    api.clock.advance(40)
    api.server.sweep()
    assert (is_stored(longer), is_stored(lifted)) == (False, True)


def test_a_listing_passes_over_expired_conversations(api):
    owner = unique()
    lives = [{}, MINUTE, MINUTE, MINUTE, {}, MINUTE, MINUTE]
    chats = [api.chat(user("a"), owner=owner, settings=settings) for settings in lives]
    api.clock.advance(61)
    assert api.listed(owner=owner, page_size=1) == [chats[4].id, chats[0].id]


def test_the_default_ttl_binds_those_without_their_own(serve):
    api = serve(ttl=timedelta(seconds=60))
    lives = [{}, {"ttl": {}}, {"ttl": {"seconds": 100}}]
    chats = [api.chat(user("a"), settings=settings) for settings in lives]
    api.clock.advance(61)
    assert [bool(chat.log()) for chat in chats] == [False, True, True]
    api.server.sweep()
    assert [is_stored(chat) for chat in chats] == [False, True, True]


@pytest.fixture
def retaining(serve):
    return serve(retention=timedelta(days=30))


def test_retention_removes_the_idle_whatever_their_ttl(retaining, caplog):
    caplog.set_level(logging.INFO)
    api = retaining
    idle = api.chat(*turns(100), settings={"ttl": {"seconds": 365 * DAY}})
    renamed, active = api.chat(user("a")), api.chat(user("a"))
    api.clock.advance(29 * DAY)
    api.server.sweep()
    assert len(api.listed()) == 3
    renamed.update(title="a rename is no message")
    active.append(user("b"))
    api.clock.advance(2 * DAY)
    api.server.sweep()
    assert (api.listed(), is_stored(idle)) == ([active.id], False)
    assert "retention removed 2 conversations with 201 messages" in caplog.text


def test_retention_waits_for_its_schedule(serve):
    api = serve(retention=timedelta(seconds=1), retention_schedule="0 0 1 1 *")
    api.clock.now = int(datetime(date.today().year + 1, 6, 1).timestamp())
    api.server.sweep()
    chat = api.chat(user("a"))
    api.clock.advance(200 * DAY)
    api.server.sweep()
    assert chat.log()
    api.clock.advance(20 * DAY)
    api.server.sweep()
    assert not chat.log()


@pytest.mark.parametrize("moment", ["before read", "before commit"])
def test_retention_spares_one_that_is_written_to_meanwhile(retaining, moment):
    api = retaining
    chat = api.chat(user("old"))
    with Served(api.clock, **{**api.settings, "retention": None}) as replica:
        api.engine.once(moment, lambda: replica.chat(user("just in time"), id=chat.id))
        api.clock.advance(31 * DAY)
        api.server.sweep()
    assert texts(chat.log()) == ["old", "just in time"]


def test_interrupted_retention_is_taken_up_again(retaining):
    api = retaining
    chats = [api.chat(*turns(60)) for _ in range(3)]
    second = Key("default", chats[1].id)
    api.engine.once("before commit", fail_with(StorageUnavailable()), lambda c: c.key == second)
    api.clock.advance(31 * DAY)
    with suppress(StorageUnavailable):  # The server's own timer may have met the failure instead.
        api.server.sweep()
    assert not api.engine.is_waiting
    api.server.sweep()
    assert api.listed() == []


def test_an_empty_conversation_keeps_its_owner_through_retention(retaining):
    api = retaining
    chat = api.chat()
    chat.update(owner="ada")
    api.clock.advance(2 * DAY)
    api.server.sweep()
    chat.append(user("later"))
    assert api.EraseOwner(owner="ada").conversation_count == 1
    assert not chat.log()


def test_idle_conversations_that_never_expire_are_not_read_at_every_sweep(serve):
    api = serve(ttl=timedelta(seconds=60))
    lifted, *kept = (api.chat(user("a"), settings={"ttl": {}}) for _ in range(20))
    listed, list_heads = [], api.engine.list_heads

    async def counting(*arguments, **options):
        listed.extend(heads := await list_heads(*arguments, **options))
        return heads

    api.engine.list_heads = counting
    for count in 20, 0, 0:
        listed.clear()
        api.clock.advance(61)
        api.server.sweep()
        assert len(listed) == count

    # A conversation that loses its own ttl falls under the default, though the sweeps are past it.
    lifted.update(settings={})
    api.server.sweep()
    assert not is_stored(lifted)
    with api.replica() as replica:
        replica.chat(id=kept[0].id).update(settings={})
    api.clock.advance(3600)
    api.server.sweep()
    assert [is_stored(chat) for chat in kept[:2]] == [False, True]


@pytest.mark.parametrize("removal", ["expiry", "retention", "erasure"])
def test_a_head_that_does_not_parse_stops_no_removal(retaining, removal):
    api, owner = retaining, unique()
    settings = MINUTE if removal == "expiry" else {}
    chats = [api.chat(user("a"), owner=owner, settings=settings) for _ in range(3)]

    def damage(change):
        change.after = change.after._replace(data=b"\xff")
        return True

    api.engine.once("before commit", lambda: None, damage)
    chats[1].update(title="t")
    api.restart()
    if removal == "erasure":
        assert api.EraseOwner(owner=owner).conversation_count == 3
    else:
        api.clock.advance(31 * DAY if removal == "retention" else 61)
        api.server.sweep()
    assert [is_stored(chat) for chat in chats] == [False] * 3


def test_a_sweep_that_fails_reports_what_it_did_remove(retaining, caplog):
    caplog.set_level(logging.INFO)
    api = retaining
    chats = [api.chat(user("a")) for _ in range(3)]
    second = Key("default", chats[1].id)
    api.engine.once("before commit", fail_with(StorageUnavailable()), lambda c: c.key == second)
    api.clock.advance(31 * DAY)
    with suppress(StorageUnavailable):
        api.server.sweep()
    assert "retention removed 2 conversations with 2 messages" in caplog.text
