"""Formats over the wire, where the window's repairs and the writers must work together."""

import json
import os
import random
import re
import subprocess
import sys
import uuid
from pathlib import Path

import grpc
import pytest

import memorystore_server
from memorystore import (
    Client,
    Media,
    MemoryStoreError,
    Reasoning,
    ReasoningFilter,
    ToolCall,
    assistant,
    native,
    tool_result,
    user,
)
from memorystore_server.formats import KNOWN_FORMATS
from tests.unit.formats.conversations import Author, any_message
from tests.unit.formats.providers import accepted

EXAMPLE = Path(__file__).parents[3] / "clients/examples/cross_provider.py"


@pytest.fixture(scope="module")
def server():
    with memorystore_server.running(db=":memory:") as server:
        yield server


@pytest.fixture(scope="module")
def store(server):
    with Client(server.address) as store:
        yield store


@pytest.fixture
def seeds(pytestconfig):
    return range(700 if pytestconfig.getoption("soak") else 60)


def holding(store, messages):
    conversation = str(uuid.uuid4())
    store.append_messages(conversation, messages)
    return conversation


def any_options(rng):
    return {
        "max_messages": rng.choice([1, 3, 6, 12, 1000, 1000]),
        "reasoning": rng.choice(ReasoningFilter.values()),
    }


def check_windows(store, conversation, seed, **options):
    for format in KNOWN_FORMATS:
        window = store.get_window(conversation, format=format, **options).window
        try:
            accepted(format, window.rendered_json)
        except Exception as error:
            error.add_note(f"seed {seed}, {format}, {options}: {window.rendered_json}")
            raise


@pytest.mark.parametrize("source", KNOWN_FORMATS)
def test_a_conversation_reaches_every_format_whole(store, source):
    for seed in range(5):
        author = Author(random.Random(seed))
        messages = author.turn(source) + author.turn(source)
        conversation = holding(store, messages)
        for target in KNOWN_FORMATS:
            window = store.get_window(conversation, format=target, max_messages=1000).window
            accepted(target, window.rendered_json)
            assert all(word in window.rendered_json for word in author.words)
        exact = "[" + ",".join(message.native.json for message in messages) + "]"
        window = store.get_window(conversation, format=source, max_messages=1000).window
        page = next(store.list_messages(conversation, format=source, page_size=100).pages())
        assert exact in window.rendered_json
        assert exact in page.rendered_json


def test_every_window_of_a_shared_conversation_is_accepted(store, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        author = Author(rng)
        messages = [
            each for format in rng.choices(KNOWN_FORMATS, k=3) for each in author.turn(format)
        ]
        check_windows(store, holding(store, messages), seed, **any_options(rng))


def test_every_window_is_accepted_after_crashes_and_interruptions(store, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        author = Author(rng)
        messages = []
        for format in rng.choices(KNOWN_FORMATS, k=3):
            turn = author.turn(format)
            messages += turn[: rng.randint(1, len(turn))]
        # Anywhere but between a reasoning item and its items, which one call appends together.
        gaps = [at for at, message in enumerate(messages) if "_after_" not in message.native.json]
        for at in sorted(rng.sample(gaps, 2), reverse=True):
            messages.insert(at, user("Are you there?"))
        check_windows(store, holding(store, messages), seed, **any_options(rng))


def test_every_window_of_senseless_messages_is_accepted(store, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        messages = [*(any_message(rng) for _ in range(12)), user("Well?")]
        check_windows(store, holding(store, messages), seed, **any_options(rng))


def test_reasoning_stays_with_its_call_under_every_limit(store):
    items = [{"role": "user", "content": "Go."}]
    for n in range(3):
        call = {"type": "function_call", "call_id": f"c{n}", "name": "f", "arguments": "{}"}
        items += [
            {"type": "reasoning", "id": f"rs{n}", "summary": []},
            call | {"id": f"fc_after_rs{n}"},
            {"type": "function_call_output", "call_id": f"c{n}", "output": "Done."},
        ]
    conversation = holding(store, [native("openai.responses", item) for item in items])
    for limit in range(1, 11):
        window = store.get_window(
            conversation, format="openai.responses", max_messages=limit
        ).window
        steps = max(1, (limit - 1) // 3)
        assert json.loads(window.rendered_json)["input"] == items[:1] + items[-3 * steps :]


def test_an_answer_is_accepted_wherever_the_window_cuts_its_response(store):
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}
    said = {"type": "message", "role": "assistant", "status": "completed"}
    said["content"] = [{"type": "output_text", "text": "Found.", "annotations": []}]
    items = [
        {"role": "user", "content": "Go."},
        {"type": "reasoning", "id": "rs", "summary": []},
        search | {"id": "ws_after_rs"},
        said | {"id": "msg_after_rs"},
    ]
    conversation = holding(store, [native("openai.responses", item) for item in items])
    for limit in range(1, 5):
        window = store.get_window(
            conversation, format="openai.responses", max_messages=limit
        ).window
        assert "Found." in str(accepted("openai.responses", window.rendered_json))


def test_all_that_is_accepted_comes_back_after_a_restart(tmp_path):
    image = Media(mime_type="image/png", data=bytes(range(256)))
    exact = '{"z":9007199254740993, "a":1}'
    messages = [
        user("Before\0", image, "after"),
        assistant(Reasoning(signature="s" * 4096, provider="anthropic")),
        assistant(ToolCall(id="a", name="f", arguments=exact)),
        assistant(ToolCall(id="b", name="f", arguments='{"port":')),
        tool_result("a", "1"),
        tool_result("b", "2"),
        native("anthropic", r'{ "content": "half \ud83d", "role": "user" }'),
    ]
    with (
        memorystore_server.running(db=str(tmp_path / "db")) as server,
        Client(server.address) as store,
    ):
        conversation = holding(store, messages)
    with (
        memorystore_server.running(db=str(tmp_path / "db")) as server,
        Client(server.address) as store,
    ):
        *read, last = store.list_messages(conversation)
        rendered = store.get_window(conversation, format="anthropic").window.rendered_json
    assert [each.parts for each in read] == [each.parts for each in messages[:-1]]
    assert last.native == messages[-1].native
    assert f'"input":{exact}' in rendered
    assert r'"input":{"raw_arguments":"{\"port\":"}' in rendered
    assert r"half \ufffd" in rendered


def test_audio_does_not_push_short_turns_out_of_a_token_budget(store):
    audio = user(Media(mime_type="audio/wav", data=bytes(300_000)))
    conversation = holding(store, [user("Hi"), assistant("Hello")] * 3 + [audio])
    assert len(store.get_window(conversation, max_tokens=4000).window.messages) == 7


def contradiction():
    message = native("anthropic", {"role": "user", "content": "secret"})
    message.parts.add(text="another secret")
    return message


@pytest.mark.parametrize(
    "bad",
    [
        native("anthropic", '["secret"]'),
        native("langchain", '{"secret":'),
        native("gemini", '{"secret":' * 101 + "1" + "}" * 101),
        contradiction(),
    ],
)
def test_a_bad_native_is_refused_by_its_index_and_nothing_is_stored(store, bad):
    with pytest.raises(MemoryStoreError, match=r"messages\[1\]") as refusal:
        store.append_messages("refused", [user("Hi"), bad])
    assert refusal.value.code == grpc.StatusCode.INVALID_ARGUMENT
    assert "secret" not in str(refusal.value)
    assert list(store.list_messages("refused")) == []


def test_an_unknown_format_is_refused_with_the_known_ones(store):
    known = ".*".join(map(re.escape, KNOWN_FORMATS))
    with pytest.raises(MemoryStoreError, match=known):
        store.get_window("any", format="openai")
    with pytest.raises(MemoryStoreError, match=known):
        list(store.list_messages("any", format="openai"))


def test_the_example(server):
    environment = os.environ | {"MEMORYSTORE_ADDRESS": server.address}
    output = subprocess.check_output([sys.executable, EXAMPLE], env=environment, text=True)
    _, for_anthropic, for_openai = re.split(r"(?m)^\w+ is sent.*$", output)
    assert accepted("anthropic", for_anthropic)["messages"][1]["content"] == [
        {"type": "tool_use", "id": "call_1", "name": "get_weather", "input": {"city": "Oslo"}}
    ]
    assert accepted("openai.chat", for_openai)["messages"][-1] == {
        "role": "assistant",
        "content": "It is 4 °C and raining in Oslo, so take an umbrella.",
    }
