"""Large calls give the same answers as small ones, and their work stays off the event loop."""

import json

import pytest

from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server import formats
from memorystore_server.operations import write_notes
from memorystore_server.store import views
from tests.conformance.harness import Follower
from tests.support.api import (
    assistant,
    refused,
    result,
    sequences,
    steps,
    system,
    tool,
    turns,
    user,
)


def parts(count):
    return user(*["x"] * count)


def native(content):
    message = json.dumps({"role": "user", "content": content})
    return ChatMessage(native={"format": "anthropic", "json": message})


def first_event(chat):
    watch = chat.send("WatchConversation", tail=5)
    try:
        return next(watch)
    finally:
        watch.cancel()


READS = {
    "window": lambda chat: chat.window(max_messages=7),
    "rendered window": lambda chat: chat.window(format="gemini", max_tokens=200),
    "page": lambda chat: chat.page(page_size=9, newest_first=True, format="openai.chat"),
    "event": first_event,
    "export": lambda chat: list(chat.api.ExportOwner(owner=chat.id)),
}


def test_a_read_gives_the_same_in_the_event_loop_and_in_a_helper(api, monkeypatch):
    chat = api.chat()
    chat.append(*turns(10), native("Look it up."), *steps(10), owner=chat.id)
    small = {name: read(chat) for name, read in READS.items()}
    monkeypatch.setattr(views, "SMALL_COST", 1)
    assert {name: read(chat) for name, read in READS.items()} == small
    monkeypatch.setattr(views, "HUGE_COST", 1)
    assert {name: read(chat) for name, read in READS.items()} == small


LARGE = {
    "bytes": lambda: [user("word " * 120_000)],
    "parts": lambda: [parts(5000)],
    "parts of a result": lambda: [
        *steps(1)[:1],
        tool({"tool_result": {"call_id": "c0", "parts": [{"text": ""}] * 5000}}),
    ],
    "blocks of JSON": lambda: [native([{"type": "unknown"}] * 5000)],
    "messages": lambda: turns(400),
}


@pytest.mark.parametrize("kind", LARGE)
def test_nothing_large_is_admitted_or_rendered_in_the_server_process(api, monkeypatch, kind):
    def fail(*_, **__):
        raise AssertionError

    for name in "estimate_tokens", "render_window", "render_log":
        monkeypatch.setattr(formats, name, fail)
    messages = LARGE[kind]() * 3
    chat = api.chat(*messages)
    assert chat.window(format="anthropic", max_messages=5000).rendered_json
    assert chat.page(format="anthropic", page_size=1000).rendered_json
    assert chat.get().message_count == len(messages)


def test_a_window_of_more_rows_than_one_read_holds_is_whole(api):
    chat = api.chat(*turns(2200))
    window = chat.window(max_messages=4300)
    assert sequences(window.messages) == list(range(101, 4401))
    assert window.omitted_count == 100


def test_a_large_edit_keeps_the_summary_only_if_the_content_stays(api):
    chat = api.chat(parts(5000), assistant("A"), user("U"))
    chat.summarize(2)
    chat.edit(1, user(*["x"] * 5000, metadata={"feedback": "up"}))
    assert chat.page().HasField("summary")
    chat.edit(1, parts(4999))
    assert not chat.page().HasField("summary")
    assert len(chat.log()[0].parts) == 4999


def test_the_limit_on_parts_counts_those_of_native_json_too(serve):
    api = serve(max_write_parts=5000)
    chat = api.chat(parts(4999))
    for message in parts(5000), native([{"type": "text", "text": "x"}] * 5001):
        with refused("LIMIT_EXCEEDED", "--max-write-parts"):
            chat.append(message)
    with refused("LIMIT_EXCEEDED", "--max-write-parts"):
        chat.append(*[tool(result("c0"))] * 2000)
    assert chat.get().message_count == 1


def test_one_append_is_read_once_however_many_watch(api):
    chat = api.chat(*turns(1))
    followers = [Follower(chat) for _ in range(60)]
    for follower in followers:
        follower.take()

    def append_and_deliver():
        chat.append(user("news"))
        for follower in followers:
            assert sequences(follower.take().messages) == [3]

    reads, _, _ = api.engine.cost_of(append_and_deliver)
    for follower in followers:
        follower.close()
    assert reads <= 3


def test_the_system_message_that_is_kept_is_encoded_once_for_the_notes(api, monkeypatch):
    encoded, real = [], write_notes._content_of
    monkeypatch.setattr(write_notes, "_content_of", lambda m: encoded.append(m) or real(m))
    response = api.chat().append(*[system("old")] * 50, system("new", id="1"), system("new"))
    assert len(response.notes) == 50
    assert len(encoded) == 52


def test_a_watch_does_not_send_large_slots_with_every_few_messages(api):
    chat = api.chat(system("word " * 60_000), *[user("word " * 4000)] * 50)
    follower = Follower(chat)
    assert len(follower.catch_up()) == 1
    follower.close()


def test_more_keys_than_metadata_can_hold_are_refused_by_their_number(api):
    keys = [str(number) for number in range(40_000)]
    for fields in {"set_metadata": dict.fromkeys(keys, "")}, {"remove_metadata": keys}:
        with refused("LIMIT_EXCEEDED", "more keys than fit"):
            api.chat().update(**fields)
