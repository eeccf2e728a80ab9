"""UpdateMessage, ReplaceMessages and RemoveMessages."""

import pytest

from tests.support.api import assistant, refused, sequences, system, texts, turns, user


@pytest.fixture
def chat(api):
    """S, then U1 to A3 as 1 to 6, with a summary through 2."""
    chat = api.chat(system("S"), *turns(3))
    chat.summarize(2)
    return chat


def slots(chat):
    page = chat.page()
    return [name for name in ("system_message", "summary") if page.HasField(name)]


def test_an_edit_keeps_sequence_and_time(api, chat):
    before = chat.log()
    api.clock.advance(10)
    edited = assistant("[redacted]", id="new", sequence=99, create_time={"seconds": 1})
    state = chat.edit(4, edited).conversation
    edited.sequence = 4
    edited.create_time.CopyFrom(before[3].create_time)
    assert chat.log() == [*before[:3], edited, *before[4:]]
    assert state.last_message_time == before[-1].create_time


def test_an_edit_needs_a_stored_message(api, chat):
    chat.remove(3)
    chat.remove(oldest=1)
    for sequence in 1, 3, 7, 2**63 - 1:
        with refused("MESSAGE_NOT_FOUND"):
            chat.edit(sequence, user("x"))
    with refused("MESSAGE_NOT_FOUND"):
        api.chat().edit(1, user("x"))


def test_replace_makes_the_whole_content_slots_included(chat):
    chat.update(title="kept")
    response = chat.replace(user("new"), assistant("newer"))
    assert response.sequences == sequences(chat.log()) == [7, 8]
    assert (slots(chat), response.conversation.title) == ([], "kept")
    chat.replace(system("S2"))
    assert (slots(chat), chat.log()) == (["system_message"], [])


def test_replace_after_a_sequence_regenerates_and_rewinds(chat):
    assert chat.replace(assistant("again"), after_sequence=3).sequences == [7]
    assert texts(chat.log()) == ["U1", "A1", "U2", "again"]
    assert chat.replace(after_sequence=5).conversation.last_sequence == 3
    assert chat.replace(user("on"), after_sequence=2**63 - 1).sequences == [8]
    assert slots(chat) == ["system_message", "summary"]
    chat.replace(after_sequence=0)
    assert (slots(chat), chat.log()) == (["system_message"], [])


def test_replace_creates(api):
    state = api.chat().replace(user("a"), owner="ada").conversation
    assert (state.owner, state.message_count) == ("ada", 1)


@pytest.mark.parametrize(
    ("target", "kept", "kept_slots"),
    [
        ({"oldest": 3}, [4, 5, 6], ["system_message", "summary"]),
        ({"oldest": 2**31 - 1}, [], ["system_message", "summary"]),
        ({"newest": 4}, [1, 2], ["system_message", "summary"]),
        ({"newest": 5}, [1], ["system_message"]),
        ({"newest": 99}, [], ["system_message"]),
        ({"sequences": {"values": [6, 3, 3, 2**62]}}, [1, 2, 4, 5], ["system_message", "summary"]),
        ({"sequences": {"values": [1]}}, [2, 3, 4, 5, 6], ["system_message"]),
        ({"log": True}, [], ["system_message"]),
        ({"system_message": True}, [1, 2, 3, 4, 5, 6], ["summary"]),
        ({"summary": True}, [1, 2, 3, 4, 5, 6], ["system_message"]),
    ],
)
def test_removal(chat, target, kept, kept_slots):
    response = chat.remove(**target)
    state = response.conversation
    assert (response.removed_count, state.message_count) == (6 - len(kept), len(kept))
    assert state.first_sequence == min(kept, default=0)
    assert state.last_sequence == max(kept, default=0)
    assert (sequences(chat.log()), slots(chat)) == (kept, kept_slots)
    assert chat.append(user("next")).sequences == [7]


def test_counts_pass_over_gaps(chat):
    chat.remove(2, 5)
    assert chat.remove(oldest=2).removed_count == 2
    assert chat.remove(newest=1).conversation.last_sequence == 4
    assert sequences(chat.log()) == [4]


def test_long_stretches_are_gone_at_once_and_stay_gone(api):
    chat = api.chat(*turns(300))
    assert chat.remove(oldest=250).removed_count == 250
    assert chat.remove(newest=200).removed_count == 200
    assert sequences(chat.log()) == list(range(251, 401))
    chat.replace(*turns(2))
    assert sequences(chat.page(newest_first=True).messages) == [604, 603, 602, 601]
    api.server.sweep()
    assert sequences(chat.log()) == [601, 602, 603, 604]


def test_a_write_that_changes_nothing_keeps_the_etag(api):
    chat = api.chat(*turns(1), owner="ada")
    etag = chat.update(title="t", set_metadata={"k": "v"}).conversation.etag
    for response in (
        chat.append(owner="ada", request_id="empty"),
        chat.edit(1, user("U1")),
        chat.replace(after_sequence=2),
        chat.remove(9),
        chat.remove(summary=True),
        chat.remove(system_message=True),
        chat.update(title="t", set_metadata={"k": "v"}, remove_metadata=["x"], settings={}),
    ):
        assert response.conversation.etag == etag
    assert chat.get().etag == etag
