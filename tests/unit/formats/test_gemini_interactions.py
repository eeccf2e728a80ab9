"""Checks the format of Google's Interactions API: what is read, and what a window sends."""

import json
import random

import pytest
from google.genai import interactions

from memorystore import (
    Media,
    Reasoning,
    Role,
    ToolCall,
    assistant,
    developer,
    native,
    system,
    tool_result,
    user,
)
from memorystore.v1.conversation_pb2 import Summary
from memorystore_server.formats import KNOWN_FORMATS, complete, render_log, without_reasoning
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.common import PNG, PNG_BASE64
from tests.unit.formats.providers.gemini_interactions import IMAGE
from tests.unit.formats.test_bad_input import damaged
from tests.unit.formats.windows import notes_of, stored, window_of

FORMAT = "gemini.interactions"
SIGNATURE = "gemini+secret+00"
PHOTO = Media(mime_type="image/png", data=PNG)


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def said(kind, *blocks):
    content = [text(block) if isinstance(block, str) else block for block in blocks]
    return {"type": kind, "content": content}


HI = said("user_input", "Hi")
HELLO = said("model_output", "Hello.")
THOUGHT = {"type": "thought", "signature": SIGNATURE}
PLACEHOLDER = {"type": "thought", "signature": "skip_thought_signature_validator"}
CALL = {"type": "function_call", "id": "a", "name": "f", "arguments": {}}
RESULT = {"type": "function_result", "call_id": "a", "name": "f", "result": "1"}
SEARCH = {"type": "google_search_call", "id": "s", "arguments": {"queries": ["news"]}}
FOUND = {"type": "google_search_result", "call_id": "s", "result": []}
A_CALL = ToolCall(id="a", name="f", arguments="{}")
SIGNED = Reasoning(signature=SIGNATURE, provider="gemini")


def messages_of(items):
    return [native(FORMAT, item) if isinstance(item, dict | str) else item for item in items]


def sent(*items):
    """Return the steps and the notes of a window of items and messages, if Google accepts it."""
    window = window_of(FORMAT, *messages_of(items))
    return accepted(FORMAT, window.rendered_json)["input"], notes_of(window)


def reading(item):
    message = stored(FORMAT, item)
    message.ClearField("native")
    return message


def result_of(*content, **fields):
    return tool_result("a", *content, tool_name="f", **fields)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (said("user_input", "See", IMAGE), user("See", PHOTO)),
        ({"type": "user_input", "content": "Hi"}, user("Hi")),
        (said("system_input", "Be brief."), developer("Be brief.")),
        (said("model_output", "At ", "9"), assistant("At ", "9")),
        (
            said("user_input", {"type": "video", "uri": "gs://b/v", "name": "Clip"}),
            user(Media(mime_type="video/*", uri="gs://b/v", name="Clip")),
        ),
        (
            THOUGHT | {"summary": [text("Let me "), text("see.")]},
            assistant(Reasoning(text="Let me see.", signature=SIGNATURE, provider="gemini")),
        ),
        (
            '{"type":"function_call","id":"a","name":"f","arguments":{"a": 1.10},"signature":"s"}',
            assistant(ToolCall(id="a", name="f", arguments='{"a": 1.10}', signature="s")),
        ),
        (RESULT | {"is_error": True}, result_of("1", is_error=True)),
        (RESULT | {"result": [text("1"), IMAGE]}, result_of("1", PHOTO)),
        (RESULT | {"result": {"a": 1}}, result_of('{"a":1}')),
        (RESULT | {"result": [{"type": "sedan"}]}, result_of('[{"type":"sedan"}]')),
        (SEARCH, assistant()),
        (text("Hi"), user("Hi")),
        ({"role": "user", "content": "Hi"}, user("Hi")),
        ({"role": "user", "content": [RESULT]}, result_of("1")),
        ({"role": "model", "content": [THOUGHT, text("4"), CALL]}, assistant(SIGNED, "4", A_CALL)),
    ],
)
def test_what_is_read(item, expected):
    assert reading(item) == expected
    assert not complete(native(FORMAT, item)).is_malformed


@pytest.mark.parametrize(
    ("item", "texts"),
    [
        ({"role": "user", "parts": [{"text": "Hi"}]}, []),
        ({"role": "assistant", "content": "Hi"}, ["Hi"]),
        ({"type": "message", "role": "user", "content": "Hi"}, ["Hi"]),
        ({"role": "tool", "tool_call_id": "a", "content": "1"}, []),
        (said("user_input", {"type": "input_text", "text": "Hi"}), []),
        ({"type": "function_call_output", "call_id": "a", "output": "1"}, []),
        ({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}, [""]),
        ({"object": "response", "status": "completed", "output": []}, []),
        ({}, []),
    ],
)
def test_another_formats_message_is_named_and_never_sent(item, texts):
    message = native(FORMAT, item)
    assert complete(message).is_malformed
    assert [part.text for part in message.parts] == texts
    steps, notes = sent(HI, item)
    assert item not in steps
    assert ("NATIVE_NOT_READ", 2) in notes


@pytest.mark.parametrize("dump", ["model_dump_json", "to_json"])
def test_a_whole_interaction_is_sent_as_its_steps(dump):
    steps = [THOUGHT, SEARCH, FOUND, HELLO, CALL]
    whole = interactions.Interaction(status="requires_action", id="v1_x", usage={}, steps=steps)
    item = getattr(whole, dump)()
    assert reading(item) == assistant(SIGNED, "Hello.", A_CALL)
    assert sent(HI, item, RESULT) == ([HI, *steps, RESULT], {("ADAPTED", 2)})
    assert ("NOT_RENDERED", 2) in notes_of(window_of("openai.chat", *messages_of([HI, item])))


@pytest.mark.parametrize("input", [[HI], [RESULT], [HI, HELLO, HI]])
def test_the_input_that_a_fetched_interaction_repeats_is_not_read(input):
    assert reading({"status": "completed", "steps": [*input, HELLO]}) == assistant("Hello.")


def test_an_interaction_without_steps_is_left_out():
    assert sent(HI, {"id": "v1_x", "status": "failed"}) == (
        [HI],
        {("ADAPTED", 2), ("NOT_RENDERED", 2)},
    )


@pytest.mark.parametrize("key", ["content", "outputs"])
def test_an_older_turn_or_interaction_becomes_steps(key):
    older = {"role": "model", key: [THOUGHT, SEARCH, FOUND, text("At "), text("9"), CALL]}
    items = {"role": "user", "content": "Hi"}, older, {"role": "user", "content": [RESULT]}
    assert sent(*items) == (
        [HI, THOUGHT, SEARCH, FOUND, said("model_output", "At ", "9"), CALL, RESULT],
        {("ADAPTED", 1), ("ADAPTED", 2), ("ADAPTED", 3)},
    )
    assert json.loads(render_log(FORMAT, [stored(FORMAT, older)])) == {"input": [older]}


def test_a_lone_block_is_the_users_unless_its_role_is_given():
    assert sent(text("Hi"), stored(FORMAT, text("Hello."), Role.ROLE_ASSISTANT))[0] == [HI, HELLO]


def test_the_system_message_the_summary_and_a_developer_message():
    slots = {"system_message": system("Be ", "kind.", PHOTO), "summary": Summary(text="We met.")}
    window = window_of(FORMAT, developer("Be brief."), **slots)
    assert accepted(FORMAT, window.rendered_json) == {
        "system_instruction": "Be kind.",
        "input": [
            said("user_input", "Summary of the conversation so far:\n\nWe met."),
            said("system_input", "Be brief."),
        ],
    }
    assert notes_of(window) == {("ADAPTED", 0), ("NOT_RENDERED", 0)}


def test_a_system_input_can_be_the_system_message():
    message = stored(FORMAT, said("system_input", "Be kind."), Role.ROLE_SYSTEM)
    window = window_of(FORMAT, system_message=message)
    assert window.rendered_json == '{"system_instruction":"Be kind.","input":[]}'
    assert not window.notes


@pytest.mark.parametrize(
    "item",
    [
        {"type": "system_input", "added_tools": [{"type": "google_search"}]},
        HELLO | {"error": {"code": 13}},
        said("model_output", "Hello.", {"type": "new"}),
        {"role": "model", "content": [SEARCH, FOUND, text("Hello.")]},
    ],
)
def test_what_only_this_format_has_is_kept_in_it_and_named_elsewhere(item):
    own = json.loads(window_of(FORMAT, *messages_of([HI, item])).rendered_json)["input"]
    assert item in own or SEARCH in own
    window = window_of("openai.responses", *messages_of([HI, item]))
    assert any("only its own format has" in note.text for note in window.notes)


def test_another_models_response_opens_with_a_placeholder_if_it_has_calls():
    foreign = Reasoning(text="Hmm.", signature="anthropic000", provider="anthropic")
    messages = user("Hi"), assistant(foreign, "Hello."), assistant(A_CALL), result_of("1")
    assert sent(*messages, assistant("Hello.")) == (
        [HI, PLACEHOLDER, HELLO, CALL, RESULT, HELLO],
        {("NOT_RENDERED", 2), ("ADAPTED", 2)},
    )


def test_each_image_of_the_model_follows_a_thought():
    picture = said("model_output", IMAGE)
    assert sent(HI, HELLO, THOUGHT, picture)[0] == [HI, PLACEHOLDER, HELLO, THOUGHT, picture]
    assert sent(HI, assistant(PHOTO, PHOTO))[0] == [HI, PLACEHOLDER, picture, PLACEHOLDER, picture]


@pytest.mark.parametrize("signature", ["", None, "not base64!"])
def test_a_thought_without_a_signature_is_left_out(signature):
    thought = {"type": "thought", "signature": signature, "summary": [text("Hmm.")]}
    assert sent(HI, thought, CALL) == (
        [HI, PLACEHOLDER, CALL],
        {("NOT_RENDERED", 2), ("ADAPTED", 3)},
    )


def test_the_signature_on_geminis_call_becomes_a_thought():
    call = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": SIGNATURE}
    steps, _ = sent(
        HI,
        native("gemini", {"role": "model", "parts": [{"text": "Hmm.", "thought": True}, call]}),
        native("gemini", {"parts": [{"functionResponse": {"name": "f", "response": {"a": 1}}}]}),
    )
    id = steps[2]["id"]
    assert steps[1:] == [THOUGHT, CALL | {"id": id}, RESULT | {"call_id": id, "result": '{"a":1}'}]


def test_a_thought_crosses_to_gemini_and_comes_back_from_its_parts():
    thought = THOUGHT | {"summary": [text("Hmm.")]}
    window = window_of("gemini", *messages_of([HI, thought, CALL, RESULT]))
    parts = accepted("gemini", window.rendered_json)["contents"][1]["parts"]
    assert parts[0] == {"text": "Hmm.", "thought": True, "thoughtSignature": SIGNATURE}
    assert sent(HI, reading(thought), CALL) == ([HI, thought, CALL], set())


def test_the_reasoning_filter():
    assert without_reasoning(stored(FORMAT, THOUGHT)) is None
    assert without_reasoning(stored(FORMAT, {"role": "model", "content": [THOUGHT]})) is None
    turn = '{"role":"model","content":[{"type":"thought"},{"type": "text", "text": "4"}]}'
    rest = '{"role":"model","content":[{"type": "text", "text": "4"}]}'
    assert without_reasoning(stored(FORMAT, turn)) == stored(FORMAT, rest)
    whole = without_reasoning(stored(FORMAT, {"steps": [THOUGHT, CALL]}))
    assert sent(HI, whole)[0] == [HI, PLACEHOLDER, CALL]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (THOUGHT | {"summary": [text("")]}, THOUGHT),
        (said("model_output", "", "Hello."), HELLO),
        (said("model_output", text("Hello.", annotations=[{"source": "a.com"}])), HELLO),
        ({"type": "user_input", "content": "Hi"}, HI),
        (said("user_input", ""), said("user_input", "[no content]")),
        ({"type": "user_input"}, said("user_input", "[no content]")),
        (said("user_input", {"type": "image", "data": PNG_BASE64}), said("user_input", IMAGE)),
        (
            said("user_input", {"type": "image", "uri": "https://a.com/b"}),
            said(
                "user_input", {"type": "image", "uri": "https://a.com/b", "mime_type": "image/jpeg"}
            ),
        ),
        (CALL | {"arguments": None}, CALL),
        (CALL | {"arguments": '{"a":1}'}, CALL | {"arguments": {"a": 1}}),
        (CALL | {"arguments": [1]}, CALL | {"arguments": {"raw_arguments": "[1]"}}),
        (CALL | {"name": "look up"}, CALL | {"name": "look_up"}),
    ],
)
def test_a_step_that_is_refused_is_mended(before, after):
    with pytest.raises((AssertionError, ValueError)):
        accepted(FORMAT, json.dumps({"input": [HI, THOUGHT, before]}))
    assert sent(HI, THOUGHT, before) == ([HI, THOUGHT, after], {("ADAPTED", 3)})


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"name": None}, "1"),
        ({"name": "other"}, "1"),
        ({"call_id": None}, "1"),
        ({"result": ""}, "[no content]"),
        ({"result": None}, "[no content]"),
        ({"result": []}, "[no content]"),
        ({"result": [text("")]}, "[no content]"),
        ({"result": [text(""), IMAGE]}, [IMAGE]),
        ({"result": 0}, "0"),
        ({"result": [{"city": "Oslo"}]}, '[{"city":"Oslo"}]'),
    ],
)
def test_a_result_that_is_refused_is_mended(fields, result):
    steps, notes = sent(HI, THOUGHT, CALL, RESULT | fields)
    assert (steps[3], notes) == (RESULT | {"result": result}, {("ADAPTED", 4)})


@pytest.mark.parametrize(
    "item",
    [
        said("model_output", text("Hello.", annotations=[{"type": "url_citation", "url": "u"}])),
        said("user_input", " ", {"type": "video", "uri": "https://youtu.be/a"}),
        CALL | {"signature": SIGNATURE},
    ],
)
def test_a_step_that_is_accepted_is_not_touched(item):
    assert sent(HI, THOUGHT, item) == ([HI, THOUGHT, item], set())


@pytest.mark.parametrize(
    "empty", [{"type": "model_output"}, said("model_output", ""), assistant("")]
)
def test_an_empty_output_is_left_out(empty):
    steps, notes = sent(HI, empty)
    assert steps == [HI]
    assert ("NOT_RENDERED", 2) in notes


def test_a_repeated_id_is_replaced_and_the_rest_keeps_its_bytes():
    again = '{"type":"function_call","id":"a","name":"f","arguments":{"n": 1.10},"signature":"s"}'
    window = window_of(FORMAT, *messages_of([HI, THOUGHT, CALL, again, RESULT, RESULT]))
    steps = accepted(FORMAT, window.rendered_json)["input"]
    assert steps[3]["id"] == steps[5]["call_id"] != "a"
    assert '"arguments":{"n": 1.10},"signature":"s"}' in window.rendered_json


def test_results_from_parts():
    def result(*content, **fields):
        return sent(HI, THOUGHT, CALL, tool_result("a", *content, **fields))[0][3]

    assert result("1", is_error=True) == RESULT | {"is_error": True}
    assert result("At ", "9", PHOTO)["result"] == [text("At "), text("9"), IMAGE]
    assert result()["result"] == "[no content]"
    assert result("1", Media(mime_type="image/heic", data=b"ftyp")) == RESULT


@pytest.mark.parametrize(
    ("items", "kept", "left_out"),
    [
        ([FOUND, HELLO], [HELLO], {2}),
        ([SEARCH, HI], [HI], {2}),
        ([SEARCH, HI, FOUND, HELLO], [HI, HELLO], {2, 4}),
        ([SEARCH], [SEARCH], set()),
        ([THOUGHT, SEARCH, CALL, RESULT, FOUND, HI], None, set()),
    ],
)
def test_a_hosted_tools_step_needs_its_partner(items, kept, left_out):
    notes = {("NOT_RENDERED", sequence) for sequence in left_out}
    assert sent(HI, *items) == ([HI, *(kept or items)], notes)


def test_a_call_to_an_mcp_server_needs_no_result():
    items = [HI, {"type": "tool_call", "id": "m", "signature": SIGNATURE}, HELLO, HI]
    assert json.loads(window_of(FORMAT, *messages_of(items)).rendered_json) == {"input": items}


def test_the_user_speaks_first():
    opening = said("user_input", "[the conversation begins]")
    assert sent(THOUGHT, CALL) == ([opening, THOUGHT, CALL], {("ADAPTED", 1)})


FILE = "https://generativelanguage.googleapis.com/v1beta/files/a"


@pytest.mark.parametrize(
    ("file", "block", "note"),
    [
        (Media(mime_type="image/jpeg", data=PNG), IMAGE, None),
        (Media(mime_type="audio/mp3", data=b"ID3"), {"type": "audio", "data": "SUQz"}, None),
        (Media(mime_type="video/quicktime", data=b"a"), {"mime_type": "video/mov"}, None),
        (Media(uri="gs://b/a.pdf"), {"type": "document", "mime_type": "application/pdf"}, None),
        (Media(mime_type="text/csv", data=b"a,b"), {"type": "document"}, None),
        (Media(mime_type="text/markdown", data=b"# A"), text("# A"), "ADAPTED"),
        (Media(mime_type="image/*", uri="https://a.com/b"), {"mime_type": "image/jpeg"}, "ADAPTED"),
        (Media(mime_type="image/*", uri=FILE), {"type": "image", "mime_type": None}, "ADAPTED"),
        (Media(uri="https://youtu.be/a"), {"type": "video", "mime_type": None}, "ADAPTED"),
        (Media(mime_type="image/svg+xml", data=b"<svg/>"), None, "NOT_RENDERED"),
        (Media(mime_type="application/zip", uri="https://a.com/b"), None, "NOT_RENDERED"),
        (Media(mime_type="image/png", file_id="file-abc"), None, "NOT_RENDERED"),
    ],
)
def test_media_from_parts(file, block, note):
    [step], notes = sent(user("See", file))
    rest = [{key: each.get(key) for key in block or ()} for each in step["content"][1:]]
    assert (rest, notes) == ([block] if block else [], {(note, 1)} if note else set())


def test_damaged_older_shapes_and_interactions_can_be_read_and_rendered():
    blocks = [THOUGHT | {"summary": [text("Hmm."), IMAGE]}, SEARCH, FOUND, text("4"), IMAGE, CALL]
    result = RESULT | {"result": [text("1"), IMAGE]}
    originals = [
        {"role": "model", "content": blocks},
        {"role": "user", "content": [result, text("Hi", annotations=[{}])]},
        said("user_input", result),
        {"outputs": blocks},
        {"steps": [HI, THOUGHT, CALL, result, HELLO, {"role": "model", "content": blocks}]},
    ]
    for seed in range(200):
        rng = random.Random(seed)
        items = [damaged(item, rng) for item in originals]
        roles = [None] * 6 + Role.values()
        messages = [stored(FORMAT, i, rng.choice(roles)) for i in items if isinstance(i, dict)]
        messages += filter(None, map(without_reasoning, messages[:]))
        for target in KNOWN_FORMATS:
            assert json.loads(window_of(target, *messages).rendered_json)
            assert json.loads(render_log(target, messages))


@pytest.mark.parametrize(
    "steps",
    [
        [{"role": "user", "content": "Hi"}],
        [HI | {"unknown": 1}],
        [said("user_input", {"type": "input_text", "text": "Hi"})],
        [said("user_input", IMAGE | {"mime_type": "image/svg+xml"})],
        [HELLO],
        [HI, CALL],
        [HI, HELLO, THOUGHT],
        [HI, said("model_output", IMAGE)],
        [HI, {"type": "thought"}],
        [HI, THOUGHT, CALL, HI],
        [HI, THOUGHT, CALL, CALL],
        [HI, THOUGHT, CALL, RESULT | {"name": "g"}],
        [HI, THOUGHT, CALL, RESULT | {"result": [1]}],
        [HI, RESULT],
        [HI, FOUND],
        [HI, SEARCH, HI],
    ],
)
def test_the_stand_in_refuses_a_bad_request(steps):
    with pytest.raises((AssertionError, ValueError)):
        accepted(FORMAT, json.dumps({"input": steps}))
