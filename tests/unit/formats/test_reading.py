"""Checks the role and the parts that are read from each format's native JSON."""

import pytest
from google.genai import types

from memorystore import Media, Reasoning, Role, ToolCall, assistant, system, tool_result, user
from tests.unit.formats.providers.common import PNG, PNG_BASE64, PNG_URL
from tests.unit.formats.windows import stored

IMAGE = Media(mime_type="image/png", data=PNG)
# Tool arguments whose text would change if they were parsed and serialised again.
EXACT = '{"z":9007199254740993, "a":1.10}'


def check(format, item, expected):
    message = stored(format, item)
    message.ClearField("native")
    assert message == expected


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"role": "system", "content": ""}, system("")),
        ({"role": "assistant", "content": None}, assistant()),
        ({"role": "assistant", "refusal": "No."}, assistant("No.")),
        (
            {"role": "assistant", "content": "4", "reasoning_content": "2+2"},
            assistant(Reasoning(text="2+2"), "4"),
        ),
        (
            {
                "role": "user",
                "content": [
                    {"type": "image_url", "image_url": {"url": PNG_URL}},
                    {"type": "text", "text": "and"},
                    {"type": "input_audio", "input_audio": {"data": "AAE=", "format": "mp3"}},
                    {"type": "file", "file": {"file_id": "file-1"}},
                ],
            },
            user(
                IMAGE, "and", Media(mime_type="audio/mpeg", data=b"\0\1"), Media(file_id="file-1")
            ),
        ),
        (
            {
                "role": "assistant",
                "tool_calls": [
                    {"id": "a", "function": {"name": "f", "arguments": '{"port":'}},
                    {"id": "b", "custom": {"name": "sh", "input": "ls"}},
                ],
            },
            assistant(
                ToolCall(id="a", name="f", arguments='{"port":'),
                ToolCall(id="b", name="sh", arguments="ls"),
            ),
        ),
        ({"role": "tool", "tool_call_id": "a", "content": "1"}, tool_result("a", "1")),
        ({"role": "function", "name": "f", "content": "1"}, tool_result("", "1", tool_name="f")),
    ],
)
def test_openai_chat(item, expected):
    check("openai.chat", item, expected)


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (
            {"role": "user", "content": [{"type": "input_image", "image_url": PNG_URL}]},
            user(IMAGE),
        ),
        (
            {"type": "reasoning", "summary": [{"text": "Hm"}], "encrypted_content": "s" * 4096},
            assistant(Reasoning(text="Hm", signature="s" * 4096, provider="openai")),
        ),
        (
            {"type": "function_call", "id": "fc", "call_id": "a", "name": "f", "arguments": EXACT},
            assistant(ToolCall(id="a", name="f", arguments=EXACT)),
        ),
        (
            '{"type":"computer_call","call_id":"a","action":{"type": "wait"}}',
            assistant(ToolCall(id="a", name="computer", arguments='{"type": "wait"}')),
        ),
        (
            {
                "type": "computer_call_output",
                "call_id": "a",
                "output": {"type": "computer_screenshot", "image_url": PNG_URL},
            },
            tool_result("a", IMAGE),
        ),
        (
            '{"type":"shell_call_output","call_id":"a","output":[{"stdout":"1"}]}',
            tool_result("a", '[{"stdout":"1"}]'),
        ),
        (
            {"type": "apply_patch_call_output", "call_id": "a", "status": "failed"},
            tool_result("a", is_error=True),
        ),
        ({"type": "web_search_call", "id": "ws"}, assistant()),
    ],
)
def test_openai_responses(item, expected):
    check("openai.responses", item, expected)


def test_anthropic():
    thinking = '{"type":"thinking","thinking":"Hm","signature":"s"}'
    call = f'{{ "type": "tool_use", "id": "a", "name": "f", "input" : {EXACT} }}'
    check(
        "anthropic",
        f' {{"role":"assistant","content":[ {thinking} , {call} ]}}\n',
        assistant(
            Reasoning(text="Hm", signature="s", provider="anthropic"),
            ToolCall(id="a", name="f", arguments=EXACT),
        ),
    )
    source = {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
    content = [{"type": "image", "source": source}]
    result = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": content}
    check(
        "anthropic", {"role": "user", "content": [result]}, tool_result("a", IMAGE, is_error=True)
    )
    with_text = {"role": "user", "content": [result, {"type": "text", "text": "Go on."}]}
    assert stored("anthropic", with_text).role == Role.ROLE_USER


@pytest.mark.parametrize("by_alias", [True, False])
@pytest.mark.parametrize("exclude_none", [True, False])
def test_gemini_in_each_spelling_of_its_sdk(by_alias, exclude_none):
    def dumped(role, *parts):
        content = types.Content(role=role, parts=list(parts))
        return content.model_dump_json(by_alias=by_alias, exclude_none=exclude_none)

    image = types.Part.from_bytes(data=PNG, mime_type="image/png")
    check("gemini", dumped(None, types.Part(text="See"), image), user("See", IMAGE))
    call = types.Part(function_call={"name": "f", "args": {"n": 1}}, thought_signature=b"sig")
    check(
        "gemini",
        dumped("model", types.Part(text="Hm", thought=True), call),
        assistant(
            Reasoning(text="Hm", provider="gemini"),
            ToolCall(name="f", arguments='{"n":1}', signature="c2ln"),
        ),
    )
    for response, expected in [
        ({"output": "1"}, tool_result("", "1", tool_name="f")),
        ({"error": "No"}, tool_result("", "No", tool_name="f", is_error=True)),
        ({"degrees": 12}, tool_result("", '{"degrees":12}', tool_name="f")),
    ]:
        part = types.Part.from_function_response(name="f", response=response)
        check("gemini", dumped("user", part), expected)


def test_the_callers_role_wins():
    message = stored("openai.responses", {"role": "system", "content": "Hi"}, Role.ROLE_DEVELOPER)
    assert message.role == Role.ROLE_DEVELOPER
