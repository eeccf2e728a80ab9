"""Checks the format "vercel.ai". tests/interop/test_vercel_ai.py does so with the real SDK."""

import json

import pytest

from memorystore import (
    ContextWindow,
    Media,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
    assistant,
    developer,
    native,
    system,
    tool_result,
    user,
)
from memorystore_server.formats import (
    KNOWN_FORMATS,
    complete,
    render_log,
    render_window,
    without_reasoning,
)
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.common import PNG, PNG_BASE64, PNG_URL
from tests.unit.formats.windows import notes_of, stored, window_of

VERCEL = "vercel.ai"
URL = "https://example.com/a.png"
HI = {"role": "user", "content": "Hi"}
TEXT = {"type": "text", "text": "Rain."}
TOOL = {"toolCallId": "a", "toolName": "look"}
CALL = {"type": "tool-call", **TOOL, "input": {}}
RESULT = {"type": "tool-result", **TOOL, "output": {"type": "text", "value": "1"}}
REQUEST = {"type": "tool-approval-request", "approvalId": "ok", "toolCallId": "a"}
APPROVAL = {"type": "tool-approval-response", "approvalId": "ok", "approved": True}
SEARCH = CALL | {"toolCallId": "s", "providerExecuted": True}
FOUND = RESULT | {"toolCallId": "s", "output": {"type": "json", "value": [{"url": URL}]}}
FILE = {"type": "file", "mediaType": "image/png"}
TAGGED = FILE | {"data": {"type": "data", "data": PNG_BASE64}}
IMAGE = Media(mime_type="image/png", data=PNG)


def said(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def tool(*blocks):
    return {"role": "tool", "content": list(blocks)}


def options(package, **values):
    return {"providerOptions": {package: values}}


def thought(package=None, text="Hmm.", **values):
    return {"type": "reasoning", "text": text} | (options(package, **values) if package else {})


def result(kind, value):
    return RESULT | {"output": {"type": kind, "value": value}}


def rendered(*messages, format=VERCEL, **fields):
    """Return the accepted request and the notes of a window. A dict is a message of the SDK's."""
    messages = [native(VERCEL, each) if isinstance(each, dict) else each for each in messages]
    window = window_of(format, *messages, **fields)
    return accepted(format, window.rendered_json), notes_of(window)


def sent(*messages, **fields):
    request, notes = rendered(*messages, **fields)
    return request["messages"], notes


def step(role, block):
    """Return a sound conversation in which the message of some role opens with a block."""
    blocks = {"user": [TEXT], "assistant": [TEXT, CALL], "tool": [RESULT]}
    blocks[role] = [block, *(each for each in blocks[role] if each["type"] != block["type"])]
    return [{"role": role, "content": content} for role, content in blocks.items()]


@pytest.mark.parametrize(
    ("block", "file"),
    [
        ({"type": "image", "image": PNG_BASE64}, Media(mime_type="image/*", data=PNG)),
        ({"type": "image", "image": PNG_URL}, IMAGE),
        ({"type": "image", "image": PNG_BASE64, "mimeType": "image/png"}, IMAGE),
        (FILE | {"data": PNG_BASE64, "mediaType": "image"}, Media(mime_type="image/*", data=PNG)),
        (TAGGED | {"filename": "a"}, Media(mime_type="image/png", name="a", data=PNG)),
        (FILE | {"data": {"type": "Buffer", "data": list(PNG)}}, IMAGE),
        (FILE | {"data": dict(enumerate(PNG))}, IMAGE),
        (FILE | {"data": {"type": "data", "data": dict(enumerate(PNG))}}, IMAGE),
        (FILE | {"data": {"type": "Buffer", "data": [256]}}, {}),
        (FILE | {"data": {"type": "Buffer", "data": 10**12}}, {"data": b""}),
        (FILE | {"data": {}}, {}),
        (FILE | {"data": URL}, {"uri": URL}),
        (FILE | {"data": {"type": "url", "url": URL}}, {"uri": URL}),
        (FILE | {"data": {"type": "text", "text": "é"}}, {"data": "é".encode()}),
        (FILE | {"data": "file-abc"}, {"file_id": "file-abc"}),
        (FILE | {"data": {"anthropic": "file_01"}}, {"file_id": "file_01"}),
        (FILE | {"data": {"type": "reference", "reference": {"google": URL}}}, {"uri": URL}),
        (FILE | {"data": {"xai": "file-abc"}}, {}),
    ],
)
def test_every_form_of_a_file_is_read(block, file):
    file = Media(mime_type="image/png", **file) if isinstance(file, dict) else file
    assert stored(VERCEL, {"role": "user", "content": [block]}).parts[:] == [Part(media=file)]


@pytest.mark.parametrize(
    ("fields", "content", "is_error"),
    [
        ('"output":{"type":"text","value":"1"}', "1", False),
        ('"output":{"type":"json","value":{"a": 1.10}}', '{"a": 1.10}', False),
        ('"output":{"type":"json","value":null}', "null", False),
        ('"output":{"type":"error-text","value":"No."}', "No.", True),
        ('"output":{"type":"error-json","value":[1]}', "[1]", True),
        ('"output":{"type":"execution-denied","reason":"No."}', "No.", True),
        ('"output":{"type":"execution-denied"}', "The call was denied.", True),
        ('"output":{"a": 1}', '{"a": 1}', False),
        ('"result":"No.","isError":true', "No.", True),
        ('"result":1,"experimental_content":[{"type":"text","text":"One."}]', "One.", False),
    ],
)
def test_every_kind_of_output_is_read(fields, content, is_error):
    block = '{"type":"tool-result","toolCallId":"a","toolName":"look",' + fields + "}"
    message = stored(VERCEL, '{"role":"tool","content":[' + block + "]}")
    expected = ToolResult(call_id="a", name="look", parts=[Part(text=content)], is_error=is_error)
    assert (message.role, message.parts[:]) == (Role.ROLE_TOOL, [Part(tool_result=expected)])


@pytest.mark.parametrize(
    ("block", "file"),
    [
        (TAGGED, IMAGE),
        *((FILE | {"type": kind, "data": PNG_BASE64}, IMAGE) for kind in ("media", "image-data")),
        (FILE | {"type": "file-data", "data": PNG_BASE64}, IMAGE),
        ({"type": "image-url", "url": URL}, Media(mime_type="image/*", uri=URL)),
        ({"type": "file-url", "url": URL}, Media(uri=URL)),
        ({"type": "file-id", "fileId": "file_01"}, Media(file_id="file_01")),
        (
            {"type": "image-file-reference", "providerReference": {"openai": "file-a"}},
            Media(mime_type="image/*", file_id="file-a"),
        ),
    ],
)
def test_every_form_of_a_tools_file_is_read(block, file):
    [part] = stored(VERCEL, tool(result("content", [block]))).parts
    assert part.tool_result.parts[:] == [Part(media=file)]


def test_a_calls_input_keeps_its_bytes_both_ways():
    exact = '{"z":9007199254740993, "a":1.10}'
    message = stored(VERCEL, json.dumps(said(CALL)).replace("{}", exact))
    assert message.parts[0].tool_call.arguments == exact
    assert exact in window_of(VERCEL, user("Hi"), assistant(*message.parts)).rendered_json
    assert stored(VERCEL, said(CALL | {"input": "ls"})).parts[0].tool_call.arguments == "ls"


@pytest.mark.parametrize(
    ("block", "provider"),
    [
        (thought("anthropic", signature="s"), "anthropic"),
        (thought("anthropic", redactedData="s"), "anthropic"),
        (thought("bedrock", signature="s"), "anthropic"),
        (thought("amazonBedrock", redactedContent="s"), "bedrock"),
        (thought("google", thoughtSignature="s"), "gemini"),
        (thought("vertex", thoughtSignature="s"), "gemini"),
        (thought("azure", itemId="rs", reasoningEncryptedContent="s"), "openai"),
        (thought() | {"signature": "s"}, "anthropic"),
        (thought("xai", reasoningEncryptedContent="s"), ""),
    ],
)
def test_a_signature_is_read_with_its_provider(block, provider):
    expected = Reasoning(text="Hmm.", signature=provider and "s", provider=provider)
    assert stored(VERCEL, said(block)).parts[0].reasoning == expected


@pytest.mark.parametrize(
    ("reasoning", "block"),
    [
        (("Hmm.", "s", "anthropic"), thought("anthropic", signature="s")),
        (("Hmm.", "sign", "gemini"), thought("google", thoughtSignature="sign")),
        (("", "s", "openai"), thought("openai", "", reasoningEncryptedContent="s")),
        (("", "s", "bedrock"), thought("amazonBedrock", "", redactedContent="s")),
        (("Hmm.", "", ""), thought()),
        (("Hmm.", "", "anthropic"), None),
        (("", "s", "anthropic"), None),
        (("", "s", ""), None),
    ],
)
def test_a_signature_is_written_for_its_providers_package_alone(reasoning, block):
    reasoning = Reasoning(**dict(zip(("text", "signature", "provider"), reasoning, strict=True)))
    messages, notes = sent(HI, assistant(reasoning, "Rain."))
    assert messages[1]["content"] == ([block, TEXT] if block else "Rain.")
    assert notes == (set() if block else {("NOT_RENDERED", 2)})


def test_thinking_without_text_keeps_its_kind_in_both_directions():
    own = [thought("anthropic", "", signature="anthropic1")]
    own += [thought("anthropic", "", redactedData="anthropic2"), TEXT]
    theirs = [{"type": "thinking", "thinking": "", "signature": "anthropic1"}]
    theirs += [{"type": "redacted_thinking", "data": "anthropic2"}, TEXT]
    assert sent(HI, native("anthropic", said(*theirs))) == ([HI, said(*own)], set())
    assert sent(HI, said(*own), format="anthropic")[0][1] == said(*theirs)


def test_geminis_signature_on_a_call_crosses_both_ways():
    signed = CALL | options("google", thoughtSignature="gemini00")
    response = rendered(HI, said(signed), format="gemini")[0]["contents"][1]
    assert response["parts"][0]["thoughtSignature"] == "gemini00"
    assert sent(HI, native("gemini", response)) == ([HI, said(signed)], set())


@pytest.mark.parametrize(
    "item",
    [
        {"id": "1", "role": "user", "parts": [TEXT, {"type": "step-start"}]},
        {"id": "1", "role": "user", "content": "Rain.", "parts": [TEXT]},
        {"role": "user", "content": [TEXT, {"type": "image_url", "image_url": {"url": URL}}]},
        {"role": "user", "content": [TEXT, {"type": "image", "source": {}}]},
        {"role": "assistant", "content": "Rain.", "tool_calls": [{"id": "a"}]},
        {"role": "tool", "tool_call_id": "a", "content": "Rain."},
    ],
)
def test_a_ui_message_or_another_formats_is_noted_and_keeps_its_words(item):
    assert complete(native(VERCEL, item)).is_malformed
    for format in KNOWN_FORMATS:
        request, notes = rendered(HI, item, format=format)
        assert ("NATIVE_NOT_READ", 2) in notes
        assert json.dumps(request).count("Rain.") == 1


@pytest.mark.parametrize(
    "item", [{}, TEXT, {"role": "model", "parts": [{"text": "Hi"}]}, {"messages": [HI]}]
)
def test_what_is_no_message_is_never_sent(item):
    assert complete(native(VERCEL, item)).is_malformed
    messages, notes = sent(HI, item)
    assert (messages, ("NATIVE_NOT_READ", 2) in notes) == ([HI], True)


@pytest.mark.parametrize(
    "whole",
    [
        {"id": "r", "modelId": "m", "messages": [said(TEXT)]},
        {"responseMessages": [said(TEXT)]},
        {"text": "Rain.", "response": {"messages": [said(TEXT)]}},
    ],
)
def test_a_whole_response_gives_its_message(whole):
    assert not complete(native(VERCEL, whole)).is_malformed
    assert stored(VERCEL, whole).parts[:] == [Part(text="Rain.")]
    assert sent(HI, whole) == ([HI, said(TEXT)], {("ADAPTED", 2)})


def test_a_callers_own_parts_are_kept():
    message = native(VERCEL, HI)
    message.MergeFrom(user("Hello"))
    complete(message)
    assert message.parts[:] == [Part(text="Hello")]


BARE = {"type": "tool-result", **TOOL}
# For each case, the role of a message, a block of it that the SDK refuses, and the mended block.
MENDED = {
    "args": ("assistant", {"type": "tool-call", **TOOL, "args": {}}, CALL),
    "no input": ("assistant", {"type": "tool-call", **TOOL}, CALL),
    "nulls": ("assistant", CALL | {"providerExecuted": None, "providerOptions": None}, CALL),
    "metadata": ("assistant", CALL | {"providerMetadata": {"a": {}}}, CALL | options("a")),
    "signature": ("assistant", thought() | {"signature": "s"}, thought("anthropic", signature="s")),
    "redacted": (
        "assistant",
        {"type": "redacted-reasoning", "data": "s"},
        thought("anthropic", "", redactedData="s"),
    ),
    "source": ("assistant", {"type": "source", "url": URL}, TEXT),
    "result": ("tool", BARE | {"result": "1"}, RESULT),
    "failure": ("tool", BARE | {"result": [1], "isError": True}, result("error-json", [1])),
    "bare output": ("tool", BARE | {"output": {"a": 1}}, result("json", {"a": 1})),
    "text that is none": ("tool", result("text", {"a": 1}), result("json", {"a": 1})),
    "media": (
        "tool",
        result("content", [FILE | {"type": "media", "data": PNG_BASE64}]),
        result("content", [TAGGED]),
    ),
    "experimental content": (
        "tool",
        BARE | {"result": 1, "experimental_content": [{"type": "image", "data": PNG_BASE64}]},
        result("content", [TAGGED]),
    ),
    "a tool's URL": (
        "tool",
        result("content", [FILE | {"data": {"type": "url", "url": URL}}]),
        result("content", [FILE | {"type": "file-url", "url": URL}]),
    ),
    "URL": ("user", FILE | {"data": {"type": "url", "url": URL}}, FILE | {"data": URL}),
    "mimeType": (
        "user",
        {"type": "file", "data": URL, "mimeType": "image/png"},
        FILE | {"data": URL},
    ),
    "Buffer": (
        "user",
        FILE | {"data": {"type": "Buffer", "data": list(PNG)}},
        FILE | {"data": PNG_BASE64},
    ),
    "Uint8Array": (
        "user",
        {"type": "image", "image": dict(enumerate(PNG))},
        {"type": "image", "image": PNG_BASE64, "mediaType": "image/png"},
    ),
    "data URL as data": (
        "user",
        FILE | {"data": {"type": "data", "data": PNG_URL}},
        FILE | {"data": PNG_BASE64},
    ),
}


@pytest.mark.parametrize(("role", "before", "after"), MENDED.values(), ids=MENDED)
def test_a_block_that_the_sdk_refuses_is_mended_in_place(role, before, after):
    items = [item | options("kept") for item in step(role, before)]
    messages, notes = sent(*items)
    assert messages == [item | options("kept") for item in step(role, after)]
    assert notes == {("ADAPTED", 1 + [item["role"] for item in items].index(role))}
    page = [stored(VERCEL, item) for item in items]
    assert all(message.native.json in render_log(VERCEL, page) for message in page)


def test_a_message_that_cannot_be_mended_is_written_from_its_parts():
    lost = {"role": "user", "content": [TEXT, FILE | {"data": {}}]}
    assert sent(lost) == ([HI | {"content": "Rain."}], {("ADAPTED", 1), ("NOT_RENDERED", 1)})
    misplaced = {"role": "user", "content": [RESULT]}
    assert sent(HI, said(CALL), misplaced) == ([HI, said(CALL), tool(RESULT)], {("ADAPTED", 3)})
    messages, _ = sent(HI, said(CALL, RESULT, TEXT))
    assert messages[1:] == [said(CALL), tool(RESULT), said() | {"content": "Rain."}]


def test_a_block_of_an_unknown_type_stays_in_its_format():
    item = said({"type": "newest"}, TEXT)
    window = window_of(VERCEL, user("Hi"), native(VERCEL, item))
    assert (json.loads(window.rendered_json)["messages"][1], window.notes[:]) == (item, [])


@pytest.mark.parametrize(
    "items",
    [
        [said(SEARCH, FOUND, TEXT)],
        [said({"type": "custom", "kind": "openai.compaction"}, TEXT)],
        [said(FILE | {"type": "reasoning-file", "data": PNG_BASE64}, TEXT)],
        [said(CALL, REQUEST), tool(APPROVAL), tool(RESULT)],
        [said(CALL), tool(result("content", [TEXT, {"type": "custom"}]))],
    ],
)
def test_what_only_the_sdk_has_comes_back_and_is_noted_elsewhere(items):
    assert sent(HI, *items) == ([HI, *items], set())
    for format in set(KNOWN_FORMATS) - {VERCEL}:
        assert "NOT_RENDERED" in dict(rendered(HI, *items, format=format)[1])


def test_the_system_prompt_goes_into_instructions():
    own = {"role": "system", "content": "Be kind."} | options("anthropic", cacheControl={"a": 1})
    two = [{"role": "system", "content": text} for text in ("Be kind.", "Be brief.")]
    for message, instructions in [
        (system("Be kind."), "Be kind."),
        (system("Be kind.", "Be brief."), two),
        (stored(VERCEL, own), own),
        (stored(VERCEL, {"role": "system", "content": [TEXT]}), "Rain."),
        (stored(VERCEL, HI, Role.ROLE_SYSTEM), "Hi"),
        (stored(VERCEL, {"role": "system", "content": ""}), None),
    ]:
        assert rendered(HI, system_message=message)[0].get("instructions") == instructions


def test_an_instruction_in_the_log_is_written_as_the_users():
    own = stored(VERCEL, {"role": "system", "content": "Hi"}, Role.ROLE_DEVELOPER)
    for message in own, developer("Hi"), {"role": "developer", "content": "Hi"}:
        assert sent(HI, message) == ([HI, HI], {("ADAPTED", 2)})


def test_the_user_speaks_first():
    messages, notes = sent(said(TEXT))
    assert (messages[0]["role"], messages[1:], notes) == ("user", [said(TEXT)], {("ADAPTED", 1)})


def test_blank_content_is_not_sent():
    blank = TEXT | {"text": "\n\n"}
    messages, notes = sent(HI | {"content": ""}, said(), said(blank, CALL))
    assert messages == [HI | {"content": "[no content]"}, said(CALL)]
    assert notes >= {("ADAPTED", 1), ("NOT_RENDERED", 2), ("ADAPTED", 3)}
    signed = said(CALL, TEXT | {"text": ""} | options("google", thoughtSignature="s"))
    assert sent(HI, signed) == ([HI, signed], set())


def test_texts_read_as_they_were_written():
    messages, notes = sent(HI, assistant("It opens at", " ", "9", " daily."))
    assert "".join(block["text"] for block in messages[1]["content"]) == "It opens at 9 daily."
    assert not notes


@pytest.mark.parametrize(
    ("file", "block", "code"),
    [
        (Media(mime_type="IMAGE/JPG", data=PNG), FILE | {"data": PNG_BASE64}, None),
        (Media(mime_type="image/*", uri=URL), FILE | {"data": URL}, None),
        (
            Media(name="a.pdf", data=b"%PDF"),
            FILE | {"data": "JVBERg==", "mediaType": "application/pdf", "filename": "a.pdf"},
            None,
        ),
        (
            Media(mime_type="image/*", uri=URL[:-4]),
            FILE | {"data": URL[:-4], "mediaType": "image/jpeg"},
            "ADAPTED",
        ),
        (Media(mime_type="text/csv", data=b"Rain."), TEXT, "ADAPTED"),
        (Media(mime_type="image/png", uri="gs://bucket/a.png"), None, "NOT_RENDERED"),
        (Media(file_id="file-abc"), None, "NOT_RENDERED"),
        (Media(data=b"?"), None, "NOT_RENDERED"),
    ],
)
def test_media_is_written_in_a_form_that_survives_json(file, block, code):
    [message], notes = sent(user("Rain.", file))
    assert message["content"] == ([TEXT, block] if block else "Rain.")
    assert notes == ({(code, 1)} if code else set())


@pytest.mark.parametrize(
    ("content", "is_error", "expected"),
    [
        (["1"], False, RESULT),
        ([], False, result("text", "")),
        (["No."], True, result("error-text", "No.")),
        ([], True, result("error-text", "Error")),
        (["Rain.", IMAGE], False, result("content", [TEXT, TAGGED])),
        (["No.", IMAGE], True, result("content", [TEXT | {"text": "Error: No."}, TAGGED])),
        (["Rain.", "Rain."], False, result("content", [TEXT, TEXT])),
    ],
)
def test_a_result_is_written_with_its_calls_name(content, is_error, expected):
    call = assistant(ToolCall(id="a", name="look"))
    messages, _ = sent(HI, call, tool_result("a", *content, is_error=is_error))
    assert messages == [HI, said(CALL), tool(expected)]


def window_for(provider, *messages):
    window = ContextWindow(messages=messages)
    render_window(VERCEL, window, provider=provider)
    return window


PROVIDERS = ("", "anthropic", "gemini", "openai")
# Files, each with the values of `WindowOptions.provider` for which it is sent.
FILES = [
    (IMAGE, PROVIDERS),
    (Media(mime_type="image/*", uri=URL[:-4]), PROVIDERS),
    (Media(uri="https://example.com/a.pdf"), PROVIDERS),
    (Media(mime_type="application/pdf", data=b"%PDF"), PROVIDERS),
    (Media(mime_type="text/csv", data=b"a,b"), PROVIDERS),
    (Media(mime_type="audio/wav", data=b"RIFF"), ["gemini"]),
    (Media(mime_type="video/*", uri="https://example.com/a"), ["gemini"]),
    (Media(mime_type="image/png", uri="gs://bucket/a.png"), ["gemini"]),
    (Media(file_id="file-abc"), ["openai"]),
    (Media(mime_type="image/*", file_id="file_01"), ["anthropic"]),
    (Media(), []),
]


@pytest.mark.parametrize(("file", "takers"), FILES)
def test_a_file_that_only_some_take_needs_its_provider_to_be_named(file, takers):
    for provider in PROVIDERS:
        window = window_for(provider, user("See", file))
        [message] = accepted(VERCEL, window.rendered_json)["messages"]
        is_left_out = provider not in takers
        assert (message["content"] == "See") == is_left_out
        assert (("NOT_RENDERED", 0) in notes_of(window)) == is_left_out


def test_a_named_provider_gets_only_its_own_reasoning_and_gemini_the_models_image():
    reasoning = Reasoning(text="Hmm.", signature="s", provider="anthropic")
    for provider in PROVIDERS:
        request = window_for(provider, user("Hi"), assistant(reasoning, IMAGE, "See")).rendered_json
        assert ("Hmm." in request) == (provider in ("", "anthropic"))
        assert (PNG_BASE64 in request) == (provider == "gemini")


def test_the_calls_of_one_response_share_a_message():
    second = CALL | {"toolCallId": "b"}
    results = tool(RESULT), tool(RESULT | {"toolCallId": "b"})
    messages, notes = sent(HI, said(CALL), assistant(ToolCall(id="b", name="look")), *results)
    assert (messages, notes) == ([HI, said(CALL, second), *results], {("ADAPTED", 2)})


def test_only_another_formats_call_gets_an_id_and_a_name_that_suit_every_provider():
    labels = {"toolCallId": "functions.f:0", "toolName": "maps.find"}
    own = stored(VERCEL, said(CALL | labels))
    assert own.native.json in window_of(VERCEL, user("Hi"), own).rendered_json
    messages, notes = sent(HI, assistant(*own.parts), tool(RESULT | labels))
    [call], [answer] = messages[1]["content"], messages[2]["content"]
    assert (call["toolCallId"][:5], call["toolName"]) == ("call_", "maps_find")
    assert answer == RESULT | {key: call[key] for key in labels}
    assert notes == {("ADAPTED", 2), ("ADAPTED", 3)}


def test_a_repeated_id_is_replaced_in_its_request_too_but_never_while_it_is_pending():
    first = [said(CALL, REQUEST), tool(APPROVAL), tool(RESULT)]
    again = [said(CALL, REQUEST | {"approvalId": "2"}), tool(APPROVAL | {"approvalId": "2"})]
    messages, notes = sent(HI, *first, *again)
    call, request = messages[1]["content"]
    assert call["toolCallId"] == request["toolCallId"] != "a"
    assert (messages[4:], notes) == (again, {("ADAPTED", 2), ("ADAPTED", 4)})


def test_an_approval_that_would_run_its_call_again_is_removed():
    answered = [HI, said(CALL, REQUEST), tool(RESULT)]
    assert sent(*answered, tool(APPROVAL))[0] == answered
    approved = [HI, said(CALL, REQUEST), tool(APPROVAL)]
    messages, notes = sent(*approved, tool(APPROVAL))
    assert (messages, ("ADAPTED", 4) in notes) == (approved, True)
    together = [HI, said(CALL, REQUEST), tool(RESULT, APPROVAL)]
    assert sent(*together) == (together, set())


def test_an_approval_without_its_request_or_its_call_is_removed():
    assert sent(HI, said(CALL), tool(APPROVAL, RESULT)) == (
        [HI, said(CALL), tool(RESULT)],
        {("ADAPTED", 3)},
    )
    assert sent(HI, said(TEXT, REQUEST), tool(APPROVAL))[0] == [HI, said(TEXT)]


def test_a_pending_approval_is_moved_into_the_last_message():
    other = {"toolCallId": "b"}
    response = said(CALL, CALL | other, REQUEST)
    messages, notes = sent(HI, response, tool(APPROVAL), tool(RESULT | other))
    assert messages == [HI, response, tool(APPROVAL, RESULT | other)]
    assert notes == {("ADAPTED", 3), ("ADAPTED", 4)}


def test_the_denial_of_a_hosted_tools_call_is_no_result_of_the_agents():
    denied = APPROVAL | {"approved": False, "providerExecuted": True}
    denial = FOUND | {"output": {"type": "execution-denied"}}
    marked = FOUND | {"output": denial["output"] | options("openai", approvalId="ok")}
    for answers in [tool(denied, denial)], [tool(denied), tool(marked)]:
        items = [HI, said(SEARCH, REQUEST | {"toolCallId": "s"}), *answers, said(TEXT), HI]
        assert not any(stored(VERCEL, answer).parts for answer in answers)
        assert sent(*items) == (items, set())


def test_a_hosted_tools_block_needs_its_partner():
    deferred = [HI, said(SEARCH, CALL), tool(RESULT), said(FOUND, TEXT), HI]
    assert sent(*deferred) == (deferred, set())
    assert sent(HI, said(TEXT, SEARCH)) == ([HI, said(TEXT, SEARCH)], set())
    for block in FOUND, SEARCH:
        assert sent(HI, said(block, TEXT), HI) == ([HI, said(TEXT), HI], {("ADAPTED", 2)})


def test_a_citation_needs_its_search_result():
    citation = {"type": "web_search_result_location", "url": URL}
    cited = said(TEXT | options("anthropic", citations=[citation]))
    whole = [HI, said(SEARCH, FOUND, TEXT), HI, cited]
    assert sent(*whole) == (whole, set())
    assert sent(HI, cited) == ([HI, said(TEXT | options("anthropic"))], {("ADAPTED", 2)})


@pytest.mark.parametrize(
    "last", [thought("anthropic", signature="anthropic"), thought("openai", itemId="rs")]
)
def test_reasoning_that_nothing_follows_is_removed(last):
    messages, notes = sent(HI, said(TEXT, last), HI, said(last), HI, said(thought()))
    assert messages == [HI, said(TEXT), HI, HI]
    assert notes >= {("NOT_RENDERED", 2), ("NOT_RENDERED", 4), ("NOT_RENDERED", 6)}
    assert sent(HI, assistant(Reasoning(text="Hmm.")))[0] == [HI]
    assert sent(HI, said(TEXT, thought())) == ([HI, said(TEXT, thought())], set())


def test_the_filter_keeps_the_bytes_of_the_rest():
    rest = '{"type": "text", "text": "\\u0034"}'
    before = '{"role":"assistant","content":[{"type":"reasoning-file"},' + rest + "]}"
    after = '{"role":"assistant","content":[' + rest + "]}"
    assert without_reasoning(stored(VERCEL, before)) == stored(VERCEL, after)
    assert without_reasoning(stored(VERCEL, said(thought()))) is None


def test_openais_item_ids_go_with_their_reasoning():
    reasoning = thought("openai", itemId="rs")
    text = TEXT | options("openai", itemId="msg_after_rs", phase="final_answer")
    expected = [HI, said(TEXT | options("openai", phase="final_answer"))]
    assert sent(HI, without_reasoning(stored(VERCEL, said(reasoning, text)))) == (expected, set())
    searched = without_reasoning(stored(VERCEL, said(reasoning, SEARCH, FOUND, text)))
    assert sent(HI, searched) == (expected, {("ADAPTED", 2)})
    assert sent(HI, said(reasoning, SEARCH, text), HI) == ([*expected, HI], {("ADAPTED", 2)})
    later = stored(VERCEL, said(text))
    later.sequence = 3
    assert sent(HI, later, filtered=[2]) == (expected, {("ADAPTED", 3)})


@pytest.mark.parametrize("mark", [("anthropic", "cacheControl"), ("bedrock", "cachePoint")])
def test_the_system_prompts_cache_mark_stays_and_then_the_newest(mark):
    marked, unmarked = options(mark[0], **{mark[1]: {"type": "a"}}), options(mark[0])

    def conversation(old):
        output = tool(result("content", [TEXT | old]))
        return [HI | old, said(CALL | old), output, said(TEXT | marked), HI | marked, HI | marked]

    prompt = {"role": "system", "content": "Be kind."} | marked
    request, notes = rendered(*conversation(marked), system_message=stored(VERCEL, prompt))
    assert request == {"instructions": prompt, "messages": conversation(unmarked)}
    assert notes == {("ADAPTED", 1), ("ADAPTED", 2), ("ADAPTED", 3)}


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "system", "content": "Be kind."}, HI],
        [{"role": "user", "parts": [TEXT]}],
        [HI | {"providerOptions": None}],
        [HI | {"content": [FILE | {"data": {"type": "url", "url": URL}}]}],
        [HI | {"content": ""}],
        [said(TEXT)],
        [HI, said(thought())],
        [HI, said(CALL), HI],
        [HI, said(CALL), tool(BARE | {"result": 1})],
        [HI, tool(RESULT)],
        [HI, said(FOUND)],
        [HI, said(SEARCH), HI],
        [HI, said(CALL, REQUEST), tool(RESULT), tool(APPROVAL)],
        [HI, said(thought("google", thoughtSignature="anthropic+secret"), TEXT)],
        [HI, said(TEXT | options("openai", itemId="msg_after_rs"))],
        [HI | options("anthropic", cacheControl={})] * 5,
    ],
)
def test_the_stand_in_refuses_a_bad_request(messages):
    with pytest.raises((AssertionError, ValueError)):
        accepted(VERCEL, json.dumps({"messages": messages}))
