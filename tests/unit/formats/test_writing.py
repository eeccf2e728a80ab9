"""Checks how a window is adapted to each provider's rules, and the notes that report it."""

import json

import pytest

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
from memorystore_server.formats import render_log
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.common import PNG, PNG_BASE64
from tests.unit.formats.windows import notes_of, stored, window_of

FORMATS = CHAT, RESPONSES, ANTHROPIC, GEMINI = (
    "openai.chat",
    "openai.responses",
    "anthropic",
    "gemini",
)
every_format = pytest.mark.parametrize("format", FORMATS)


def request(format, *messages, **fields):
    """Render the messages, check that the provider accepts them, and return (request, notes)."""
    window = window_of(format, *messages, **fields)
    return accepted(format, window.rendered_json), notes_of(window)


def step(id="a", arguments="{}", result="1", **fields):
    """Return a tool call and its result, as two messages."""
    call = ToolCall(id=id, name="f", arguments=arguments)
    return assistant(call), tool_result(id, result, tool_name="f", **fields)


def test_the_system_message_and_the_summary():
    slots = {"system_message": system("Be kind."), "summary": Summary(text="We met.")}
    summary = "Summary of the conversation so far:\n\nWe met."
    plain = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": summary}]
    assert request(CHAT, **slots) == ({"messages": plain}, set())
    assert request(RESPONSES, **slots) == ({"input": plain}, set())
    assert request(ANTHROPIC, **slots)[0] == {
        "system": "Be kind.",
        "messages": [{"role": "user", "content": [{"type": "text", "text": summary}]}],
    }
    assert request(GEMINI, **slots)[0] == {
        "systemInstruction": {"parts": [{"text": "Be kind."}]},
        "contents": [{"role": "user", "parts": [{"text": summary}]}],
    }


def test_anthropics_system_blocks_keep_their_cache_control():
    blocks = [{"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}]
    message = stored(ANTHROPIC, {"role": "system", "content": blocks})
    assert request(ANTHROPIC, system_message=message)[0]["system"] == blocks


def test_geminis_system_instruction_comes_back_as_written():
    message = stored(GEMINI, '{ "parts": [{"text": "Be kind."}] }', Role.ROLE_SYSTEM)
    window = window_of(GEMINI, system_message=message)
    assert window.rendered_json == f'{{"systemInstruction":{message.native.json},"contents":[]}}'
    assert not window.notes


@every_format
def test_a_developer_message_keeps_its_place(format):
    body, notes = request(format, user("1"), assistant("2"), developer("Be brief."))
    [messages] = body.values()
    has_role = format in (CHAT, RESPONSES)
    assert messages[2]["role"] == ("developer" if has_role else "user")
    assert notes == (set() if has_role else {("ADAPTED", 3)})


@every_format
def test_a_message_stored_under_another_role_is_written_in_that_role(format):
    item = {"role": "model", "parts": [{"text": "Hi"}]}
    item = item if format == GEMINI else {"role": "assistant", "content": "Hi"}
    body, notes = request(format, stored(format, item, Role.ROLE_USER))
    assert (body, notes) == (request(format, user("Hi"))[0], {("ADAPTED", 1)})


@every_format
def test_arguments_keep_their_bytes(format):
    exact = '{"z":9007199254740993, "a":1.10}'
    rendered = window_of(format, user("Hi"), *step(arguments=exact)).rendered_json
    assert (json.dumps(exact) if format in (CHAT, RESPONSES) else exact) in rendered


@pytest.mark.parametrize("arguments", ['{"port":', "[1]", '{"a":NaN}', '{"a":1},"b":{}'])
def test_arguments_that_are_no_object_are_wrapped_where_one_is_needed(arguments):
    messages = user("Hi"), *step(arguments=arguments)
    body, notes = request(ANTHROPIC, *messages)
    assert body["messages"][1]["content"][0]["input"] == {"raw_arguments": arguments}
    assert notes == {("ADAPTED", 2)}
    call = request(GEMINI, *messages)[0]["contents"][1]["parts"][0]["functionCall"]
    assert call["args"] == {"raw_arguments": arguments}
    assert request(RESPONSES, *messages)[0]["input"][1]["arguments"] == arguments


def test_a_failed_tool():
    messages = user("Hi"), *step(result="No.", is_error=True)
    assert request(CHAT, *messages)[0]["messages"][2]["content"] == "Error: No."
    assert request(RESPONSES, *messages)[0]["input"][2]["output"] == "Error: No."
    assert request(ANTHROPIC, *messages)[0]["messages"][2]["content"][0]["is_error"] is True
    result = request(GEMINI, *messages)[0]["contents"][2]["parts"][0]["functionResponse"]
    assert result == {"id": "a", "name": "f", "response": {"error": "No."}}


@pytest.mark.parametrize(
    ("id", "kept_by"),
    [
        ("toolu_01-A", FORMATS),
        ("functions.f:0", (CHAT, RESPONSES, GEMINI)),
        ("x" * 41, (RESPONSES, ANTHROPIC, GEMINI)),
        ("x" * 65, (ANTHROPIC, GEMINI)),
        ("", (GEMINI,)),
    ],
)
def test_an_id_is_kept_wherever_it_is_allowed(id, kept_by):
    for format in FORMATS:
        body = json.dumps(request(format, user("Hi"), *step(id))[0])
        assert (body.count(': "call_'), body.count(f'id": "{id}"')) == (
            (0, 2 if id else 0) if format in kept_by else (2, 0)
        )


def test_an_id_that_each_response_reuses_is_replaced_after_its_first_use():
    messages = user("Hi"), *step("0"), *step("0"), *step("0")
    for format in CHAT, RESPONSES, ANTHROPIC:
        assert request(format, *messages)[1] == {("ADAPTED", 4), ("ADAPTED", 6)}


def test_a_changed_id_is_the_same_on_every_page():
    call, result = (json.loads(render_log(ANTHROPIC, [message])) for message in step("a.b"))
    [call], [result] = call["messages"][0]["content"], result["messages"][0]["content"]
    assert call["id"] == result["tool_use_id"] != "a.b"


def test_gemini_gets_the_results_of_a_response_together_and_in_the_calls_order():
    (first, one), (second, two) = step("a"), step("b")
    own = native(GEMINI, {"parts": [{"functionResponse": {"id": "a", "name": "f"}}]})
    for result in one, own:
        _, calls, results = request(GEMINI, user("Hi"), first, second, two, result)[0]["contents"]
        assert [part["functionResponse"]["id"] for part in results["parts"]] == ["a", "b"]
        signatures = [part.get("thoughtSignature") for part in calls["parts"]]
        assert signatures == ["skip_thought_signature_validator", None]


@pytest.mark.parametrize("format", [ANTHROPIC, GEMINI])
def test_the_user_speaks_first(format):
    body, notes = request(format, *step())
    [messages] = body.values()
    assert (len(messages), messages[0]["role"]) == (3, "user")
    assert ("ADAPTED", 1) in notes


def test_empty_content_is_not_sent():
    blank, call = {"type": "text", "text": " "}, {"type": "tool_use", "id": "a", "name": "f"}
    call["input"] = {}
    body, notes = request(
        ANTHROPIC,
        user(""),
        native(ANTHROPIC, {"role": "assistant", "content": []}),
        native(ANTHROPIC, {"role": "assistant", "content": [blank, call]}),
    )
    assert body["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "[no content]"}]},
        {"role": "assistant", "content": [call]},
    ]
    assert notes >= {("ADAPTED", 1), ("NOT_RENDERED", 2), ("ADAPTED", 3)}
    for format, empty in [
        (GEMINI, {"role": "model"}),
        (GEMINI, {"role": "model", "parts": [{"text": ""}]}),
        (CHAT, {"role": "assistant"}),
    ]:
        assert (
            request(format, user("Hi"), native(format, empty))[0] == request(format, user("Hi"))[0]
        )


@pytest.mark.parametrize(
    ("file", "taken_by"),
    [
        (Media(mime_type="image/png", data=PNG), FORMATS),
        (Media(mime_type="IMAGE/JPG", data=PNG), FORMATS),
        (Media(mime_type="image/*", uri="https://example.com/a.png?w=1"), FORMATS),
        (Media(mime_type="image/heic", data=PNG), [GEMINI]),
        (Media(mime_type="image/png", uri="gs://bucket/a.png"), [GEMINI]),
        (Media(mime_type="audio/wav", data=b"RIFF"), [CHAT, RESPONSES, GEMINI]),
        (Media(mime_type="video/mp4", data=b"ftyp"), [GEMINI]),
        (Media(name="a.pdf", data=b"%PDF"), FORMATS),
        (Media(uri="https://example.com/a.pdf"), [RESPONSES, ANTHROPIC, GEMINI]),
        (Media(mime_type="text/csv", data=b"a,b"), FORMATS),
        (Media(file_id="file-abc"), [CHAT, RESPONSES]),
        (Media(file_id="file_011C"), [ANTHROPIC]),
        (Media(), []),
    ],
)
def test_media_goes_to_the_providers_that_take_it(file, taken_by):
    for format in FORMATS:
        body, notes = request(format, user("See", file))
        [[message]] = body.values()
        blocks = message.get("content") or message["parts"]
        assert (len(blocks), notes) == (
            (2, set()) if format in taken_by else (1, {("NOT_RENDERED", 1)})
        )


@every_format
def test_a_tools_image_reaches_the_model(format):
    image = Media(mime_type="image/png", data=PNG)
    (first, one), (second, two) = step("a", result=image), step("b")
    body, _ = request(format, user("Hi"), first, second, one, two)
    assert json.dumps(body).count(PNG_BASE64) == 1


@pytest.mark.parametrize("format", [CHAT, GEMINI])
def test_a_tools_image_waits_for_the_other_results_where_it_needs_a_user_message(format):
    (first, one), (second, _) = step("a", result=Media(mime_type="image/png", data=PNG)), step("b")
    body, notes = request(format, user("Hi"), first, second, one)
    assert PNG_BASE64 not in json.dumps(body)
    assert ("NOT_RENDERED", 4) in notes


@pytest.mark.parametrize("provider", [ANTHROPIC, GEMINI])
@every_format
def test_reasoning_goes_to_its_own_provider_alone(format, provider):
    reasoning = Reasoning(text="Hmm.", signature=f"{provider}+signature".ljust(20, "0"))
    reasoning.provider = provider
    body, notes = request(format, user("Hi"), assistant(reasoning, "Hello."))
    is_own = format == provider
    assert ("Hmm." in str(body), reasoning.signature in str(body)) == (is_own, is_own)
    assert notes == (set() if is_own else {("NOT_RENDERED", 2)})


def test_a_hosted_tools_block_is_named_when_left_out():
    content = [{"type": "server_tool_use", "id": "s"}, {"type": "text", "text": "Found."}]
    body, notes = request(CHAT, native(ANTHROPIC, {"role": "assistant", "content": content}))
    assert body == {"messages": [{"role": "assistant", "content": "Found."}]}
    assert notes == {("NOT_RENDERED", 1)}
