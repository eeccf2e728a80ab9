"""UpdateConversation, DeleteConversation, ForkConversation and ListConversations."""

from datetime import timedelta

from memorystore.v1.conversation_pb2 import OVERFLOW_KEEP, OVERFLOW_TRIM, Settings
from tests.support.api import refused, sequences, system, texts, turns, unique, user


def test_update_creates_and_changes_only_what_it_names(api, chat):
    created = chat.update(title="One", set_metadata={"a": "1", "b": "2"}).conversation
    assert created.create_time == created.last_message_time
    assert created.create_time.seconds == api.clock.now
    api.clock.advance(5)
    state = chat.update(set_metadata={"b": "3", "c": "4"}, remove_metadata=["a", "b"]).conversation
    assert (state.title, dict(state.metadata)) == ("One", {"b": "3", "c": "4"})
    assert state.last_message_time == created.last_message_time
    assert state.etag != created.etag
    assert state == chat.get()
    assert chat.update(title="").conversation.title == ""


def test_settings_are_replaced_whole_and_shown_with_the_defaults(chat):
    chat.update(settings={"capacity": 3, "overflow": OVERFLOW_TRIM, "ttl": {"seconds": 99}})
    assert chat.update(title="t").conversation.settings.capacity == 3
    assert chat.update(settings={"trim_count": 4}).conversation.settings == Settings(
        capacity=20, overflow=OVERFLOW_KEEP, trim_count=4, ttl={}
    )
    assert not chat.get().HasField("expire_time")


def test_unset_settings_follow_the_servers_defaults(serve):
    api = serve(max_messages=4, overflow="trim", trim_count=2, ttl=timedelta(seconds=90.5))
    chat = api.chat(*turns(3), settings={"overflow": 0, "ttl": {"seconds": 60}})
    assert chat.get().settings == Settings(
        capacity=4, overflow=OVERFLOW_TRIM, trim_count=2, ttl={"seconds": 60}
    )
    assert sequences(chat.log()) == [3, 4, 5, 6]
    api.restart(max_messages=9)
    assert (chat.get().settings.capacity, chat.get().is_full) == (9, False)


def test_a_deleted_conversation_leaves_nothing_to_the_next_of_its_id(api, chat):
    owner = unique()
    chat.append(system("S"), *turns(120), owner=owner, settings={"capacity": 3})
    chat.summarize(2)
    chat.update(title="t")
    assert chat.delete().removed_count == 240
    assert (chat.get().etag, chat.log(), api.listed(owner=owner)) == ("", [], [])
    assert chat.append(user("new"), owner="another").sequences == [1]
    api.server.sweep()
    page = chat.page()
    assert texts(page.messages) == ["new"]
    assert not page.HasField("system_message")
    assert not page.HasField("summary")
    assert (page.conversation.title, page.conversation.settings.capacity) == ("", 20)


def test_a_fork_copies_settings_owner_slots_and_sequences(api):
    source = api.chat(system("S"), *turns(4), owner="ada", settings={"capacity": 5})
    source.remove(1, 6)
    source.summarize(2)
    fork = source.fork()
    original, copy = source.page(), fork.page()
    for field in "system_message", "summary", "messages":
        assert getattr(copy, field) == getattr(original, field)
    for field in "owner", "settings", "message_count", "is_full", "first_sequence":
        assert getattr(copy.conversation, field) == getattr(original.conversation, field)
    assert copy.conversation.etag != original.conversation.etag
    assert fork.window() == source.window()

    assert fork.append(user("mine")).sequences == [9]
    fork.edit(3, user("edited"))
    assert source.page() == original
    source.delete()
    assert sequences(fork.log()) == [2, 3, 4, 5, 7, 8, 9]


def test_a_fork_up_to_a_sequence_has_the_summary_only_if_it_ends_by_then(api):
    source = api.chat(system("S"), *turns(3))
    source.summarize(4)
    for through, has_summary in (0, False), (3, False), (4, True), (2**63 - 1, True):
        page = source.fork(through_sequence=through).page()
        assert sequences(page.messages) == list(range(1, min(through, 6) + 1))
        assert page.HasField("summary") == has_summary
        assert page.HasField("system_message")


def test_a_fork_needs_a_source_and_a_free_id(api):
    source, taken = api.chat(user("a")), api.chat(user("b"))
    for id in taken.id, source.id:
        with refused("CONVERSATION_EXISTS"):
            source.fork(id)
    assert texts(taken.log()) == ["b"]
    target = api.chat()
    with refused("CONVERSATION_NOT_FOUND"):
        api.chat().fork(target.id)
    assert not target.get().etag


def test_conversations_are_listed_by_their_last_message(serve):
    api = serve()
    a, b, c = (api.chat(user("x"), owner=owner) for owner in ("ada", "", "ada"))
    assert api.listed() == [c.id, b.id, a.id]
    a.append(user("y"))
    b.update(title="a rename is no message")
    assert api.listed(page_size=1) == [a.id, c.id, b.id]
    assert api.listed(owner="ada") == [a.id, c.id]
    page = api.ListConversations(page_size=3)
    assert (list(page.conversations), page.next_page_token) == ([a.get(), c.get(), b.get()], "")


def test_a_listing_repeats_nothing_under_writes(api):
    owner = unique()
    chats = [api.chat(user("x"), owner=owner) for _ in range(6)][::-1]
    first = api.ListConversations(owner=owner, page_size=2)
    chats[0].append(user("listed already"))
    chats[1].delete()
    chats[1].append(user("created again"), owner=owner)
    chats[2].update(title="renamed")
    rest = api.listed(owner=owner, page_size=2, page_token=first.next_page_token)
    assert [state.id for state in first.conversations] + rest == [chat.id for chat in chats]


def test_a_listing_is_bounded_in_bytes(api):
    owner = unique()
    chats = [api.chat() for _ in range(52)]
    for chat in chats:
        chat.update(owner=owner, set_metadata={"k": "x" * 65_000})
    pages = list(api.pages("ListConversations", owner=owner))
    assert max(page.ByteSize() for page in pages) < 3 << 20
    assert [state.id for page in pages for state in page.conversations][::-1] == [
        chat.id for chat in chats
    ]
