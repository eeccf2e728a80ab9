"""Checks how reasoning is removed, and what happens to OpenAI's items that depend on it."""

import json

import pytest

from memorystore import Part, Reasoning, assistant, native, tool_result, user
from memorystore_server.formats import complete, without_reasoning
from tests.unit.formats.providers import accepted
from tests.unit.formats.windows import notes_of, stored, window_of

RESPONSES = "openai.responses"
REASONING = {"type": "reasoning", "id": "rs", "summary": []}
CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}


@pytest.mark.parametrize(
    ("format", "before", "after"),
    [
        (
            "anthropic",
            '{"role":"assistant","content":[{"type":"redacted_thinking"},{"type": "new"}]}',
            '{"role":"assistant","content":[{"type": "new"}]}',
        ),
        (
            "gemini",
            '{"role":"model","parts":[{"thought":true},{"text": "4", "thoughtSignature": "s"}]}',
            '{"role":"model","parts":[{"text": "4", "thoughtSignature": "s"}]}',
        ),
        (
            "openai.chat",
            '{"role":"assistant","reasoning_content":"2+2","content":"\\u0034"}',
            '{"role":"assistant","content":"\\u0034"}',
        ),
    ],
)
def test_the_rest_of_a_native_keeps_its_bytes(format, before, after):
    message = stored(format, before)
    assert without_reasoning(message) == stored(format, after)
    assert message == stored(format, before)


def test_nothing_is_left_of_reasoning_alone():
    assert without_reasoning(stored(RESPONSES, REASONING)) is None
    assert without_reasoning(assistant(Reasoning(text="Hmm."))) is None


def test_a_frameworks_own_form_goes_with_the_reasoning_in_it():
    message = native("langchain", {"thinking": "Hmm."})
    message.MergeFrom(assistant(Reasoning(text="Hmm."), Part(text="4")))
    complete(message)
    assert without_reasoning(message) == assistant("4")


def test_items_lose_their_ids_with_their_reasoning():
    text = [{"type": "output_text", "text": "Wait.", "annotations": []}]
    said = {"type": "message", "role": "assistant", "content": text, "phase": "commentary"}
    items = [native(RESPONSES, item | {"id": "x_after_rs"}) for item in (said, CALL)]
    items[0].sequence, items[1].sequence = 3, 4
    window = window_of(RESPONSES, user("Hi"), *items, filtered=[2])
    assert accepted(RESPONSES, window.rendered_json)["input"][1:] == [
        {"role": "assistant", "content": "Wait.", "phase": "commentary"},
        CALL,
    ]
    assert notes_of(window) == {("ADAPTED", 3), ("ADAPTED", 4)}


@pytest.mark.parametrize("after", [[], [user("Hello?")], [assistant("Another model.")]])
def test_reasoning_that_its_item_does_not_follow_is_left_out(after):
    window = window_of(RESPONSES, user("Hi"), native(RESPONSES, REASONING), *after)
    assert len(accepted(RESPONSES, window.rendered_json)["input"]) == 1 + len(after)
    assert notes_of(window) == {("NOT_RENDERED", 2)}


def test_an_item_loses_its_id_if_another_writer_parted_it_from_its_reasoning():
    call = native(RESPONSES, CALL | {"id": "fc_after_rs"})
    window = window_of(RESPONSES, user("Hi"), native(RESPONSES, REASONING), user("Well?"), call)
    assert accepted(RESPONSES, window.rendered_json)["input"][2:] == [CALL]


def test_a_computer_call_with_a_plain_result_becomes_a_function_call():
    call = {"type": "computer_call", "id": "cu_after_rs", "call_id": "a", "action": {"x": 1}}
    items = [native(RESPONSES, item) for item in (REASONING, call)]
    window = window_of(RESPONSES, user("Hi"), *items, tool_result("a", "No result yet."))
    _, call, _ = accepted(RESPONSES, window.rendered_json)["input"]
    assert (call["type"], json.loads(call["arguments"])) == ("function_call", {"x": 1})


def test_thinking_without_text_is_sent_only_when_its_kind_is_known():
    hidden = [
        {"type": "thinking", "thinking": "", "signature": "anthropic1"},
        {"type": "redacted_thinking", "data": "anthropic2"},
    ]
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    step = stored("anthropic", {"role": "assistant", "content": [*hidden, call]}), tool_result("a")
    # The second response repeats a call id, so it is rebuilt from its parts. Its stored JSON still
    # shows the type of each thinking block. The next window has only parts to go by.
    window = window_of("anthropic", user("Hi"), *step, *step)
    assert accepted("anthropic", window.rendered_json)["messages"][3]["content"][:2] == hidden
    window = window_of("anthropic", user("Hi"), assistant(*step[0].parts))
    assert accepted("anthropic", window.rendered_json)["messages"][1]["content"] == [call]
    assert notes_of(window) == {("NOT_RENDERED", 2)}
