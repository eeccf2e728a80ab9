"""Capacity, trimming and SaveSummary."""

import pytest

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from tests.support.api import (
    assistant,
    call,
    refused,
    result,
    sequences,
    steps,
    system,
    texts,
    tool,
    turns,
    user,
)


def trimming(capacity, trim_count=1):
    return {"capacity": capacity, "overflow": OVERFLOW_TRIM, "trim_count": trim_count}


def test_by_default_a_full_log_keeps_everything(chat):
    assert not chat.append(system("S"), *turns(9), user("U10")).conversation.is_full
    assert chat.append(assistant("A10")).conversation.is_full
    assert chat.append(*turns(5)).conversation.message_count == 30


@pytest.mark.parametrize(
    ("messages", "settings", "first_kept"),
    [
        pytest.param(turns(2), trimming(4), 1, id="full but not past it"),
        pytest.param([*turns(2), user("U3")], trimming(4), 3, id="on to a turn's start"),
        pytest.param([user("U")] * 7, trimming(6, 4), 5, id="one multiple"),
        pytest.param([user("U")] * 11, trimming(6, 4), 9, id="two multiples"),
        pytest.param(turns(3), trimming(4, 100), 5, id="never the newest turn"),
        pytest.param([*turns(1), user("U2"), *steps(4)], trimming(2), 3, id="a long turn"),
        pytest.param(steps(3), trimming(3), 5, id="no turns"),
    ],
)
def test_trim_deletes_in_the_same_write(chat, messages, settings, first_kept):
    response = chat.append(system("S"), *messages, settings=settings)
    assert response.sequences == list(range(1, len(messages) + 1))
    assert response.conversation.first_sequence == first_kept
    page = chat.page()
    assert sequences(page.messages) == list(range(first_kept, len(messages) + 1))
    assert page.HasField("system_message")


def test_a_lower_capacity_trims_at_the_next_append(api):
    chat = api.chat(*turns(150))
    assert chat.update(settings=trimming(3)).conversation.message_count == 300
    chat.append(user("new"))
    assert texts(chat.log()) == ["U150", "A150", "new"]


def test_a_summary_stands_for_the_older_log_in_windows_alone(api):
    chat = api.chat(system("S"), *turns(3), settings={"capacity": 4})
    assert chat.get().is_full
    state = chat.summarize(4, "so far").conversation
    assert (state.is_full, state.message_count, len(chat.log())) == (False, 6, 6)
    window = chat.window()
    assert (window.summary.text, window.summary.through_sequence) == ("so far", 4)
    assert window.summary.create_time.seconds == api.clock.now
    assert (texts(window.messages), window.omitted_count) == (["U3", "A3"], 0)


def test_a_summary_must_end_a_turn_and_not_go_back(api):
    chat = api.chat(*turns(2), user("U3"), assistant(call("a"), call("b")), tool(result("a")))
    chat.summarize(4)
    for through in 2, 5, 6, 7, 8, 2**63 - 1:
        with refused("INVALID_FIELD", "through_sequence"):
            chat.summarize(through)
    chat.summarize(4, "reworded")
    assert chat.window().summary.text == "reworded"
    chat.append(tool(result("b")))
    chat.summarize(8)
    assert not chat.window().messages


def test_appends_and_trims_do_not_spoil_a_summary(api):
    chat = api.chat(*turns(3), settings=trimming(6))
    etag = chat.get().etag
    chat.append(system("S"), *turns(2, start=4))
    chat.remove(oldest=2)
    chat.update(title="t")
    chat.summarize(4, base_etag=etag)
    window = chat.window()
    assert (window.summary.through_sequence, sequences(window.messages)) == (4, [7, 8, 9, 10])


@pytest.mark.parametrize(
    "rewrite",
    [
        pytest.param(lambda chat: chat.edit(1, user("[redacted]")), id="edit"),
        pytest.param(lambda chat: chat.remove(6), id="remove"),
        pytest.param(lambda chat: chat.remove(newest=1), id="newest"),
        pytest.param(lambda chat: chat.remove(log=True), id="log"),
        pytest.param(lambda chat: chat.replace(*turns(3)), id="replace"),
        pytest.param(lambda chat: chat.delete(), id="delete"),
        pytest.param(lambda chat: (chat.delete(), chat.append(*turns(3))), id="re-create"),
    ],
)
def test_a_summary_of_a_rewritten_log_is_refused(api, rewrite):
    chat = api.chat(*turns(3))
    etag = chat.get().etag
    rewrite(chat)
    before = chat.page()
    with refused("ETAG_MISMATCH", "base_etag"):
        chat.summarize(2, base_etag=etag)
    assert chat.page() == before


def test_an_edit_drops_only_a_summary_that_covers_it(api):
    chat = api.chat(*turns(2))
    chat.summarize(2)
    chat.edit(3, user("after"))
    assert chat.page().HasField("summary")
    chat.edit(2, assistant("[redacted]"))
    assert not chat.page().HasField("summary")
    assert len(chat.window().messages) == 4


def test_a_summary_of_trimmed_messages_is_refused_once_the_content_is_replaced(chat):
    etag = chat.append(*turns(1)).conversation.etag
    chat.remove(oldest=2)
    chat.replace(*turns(1, start=2))
    with refused("ETAG_MISMATCH"):
        chat.summarize(2, base_etag=etag)
