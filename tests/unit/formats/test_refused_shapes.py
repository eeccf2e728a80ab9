"""Shapes that providers are reported to refuse, also in the format that they were written in."""

import json
import re

import pytest

from memorystore import (
    Media,
    Part,
    Reasoning,
    Role,
    ToolCall,
    assistant,
    developer,
    native,
    tool_result,
    user,
)
from memorystore_server.formats import KNOWN_FORMATS, render_log
from tests.unit.formats.providers import accepted
from tests.unit.formats.providers.common import PNG, PNG_BASE64
from tests.unit.formats.windows import notes_of, stored, window_of

CHAT, RESPONSES, ANTHROPIC, GEMINI = "openai.chat", "openai.responses", "anthropic", "gemini"
HI = {"role": "user", "content": "Hi"}
GEMINI_HI = {"role": "user", "parts": [{"text": "Hi"}]}


def sent(format, *items, noted, **fields):
    """Return the messages that a provider gets for its own items, and check which have notes."""
    messages = [stored(format, item) for item in items]
    window = window_of(format, *messages, **fields)
    assert {sequence for _, sequence in notes_of(window)} == set(noted)
    page = render_log(format, messages)
    assert all(message.native.json in page for message in messages)
    return list(json.loads(window.rendered_json).values())[-1]


def says(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def chat_call(id="a", name="f", arguments="{}"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def chat_step(id, **fields):
    answer = {"role": "tool", "tool_call_id": id, "content": "1"}
    return [says(None, tool_calls=[chat_call(id)], **fields), answer]


@pytest.mark.parametrize(
    ("item", "mended"),
    [
        (says("A", tool_calls=[]), says("A")),
        (says("A", function_call={"name": "", "arguments": ""}), says("A")),
        (says("A", tool_calls=[chat_call("", "", "")]), says("A")),
        (says("A", name="Dr. Who"), says("A", name="Dr__Who")),
        (says("A", name=""), says("A")),
        (says([], tool_calls=[chat_call()]), says(None, tool_calls=[chat_call()])),
        (
            says(None, tool_calls=[{"id": "a", "function": {"name": "f", "arguments": {"n": 1}}}]),
            says(None, tool_calls=[chat_call(arguments='{"n":1}')]),
        ),
        (
            says(None, tool_calls=[chat_call(name="multi_tool_use.parallel")]),
            says(None, tool_calls=[chat_call(name="multi_tool_use_parallel")]),
        ),
        ({"role": "user", "content": None}, {"role": "user", "content": "[no content]"}),
    ],
)
def test_a_chat_message_is_mended(item, mended):
    assert sent(CHAT, HI, item, noted=[2]) == [HI, mended]
    for target in KNOWN_FORMATS:
        accepted(target, window_of(target, user("Hi"), native(CHAT, item)).rendered_json)


def test_an_empty_function_call_is_no_call():
    message = stored(CHAT, says("A", function_call={"name": "", "arguments": ""}))
    assert message.parts[:] == [Part(text="A")]


def test_the_deprecated_function_call_needs_no_id():
    call = says(None, function_call={"name": "f", "arguments": "{}"})
    items = [HI, call, {"role": "function", "name": "f", "content": "1"}]
    assert sent(CHAT, *items, noted=[]) == items


@pytest.mark.parametrize(("name", "after"), [("maps.find", []), ("f", [says("And so on.")])])
def test_a_deprecated_call_that_has_to_be_rebuilt_gets_an_id(name, after):
    call = says(None, function_call={"name": name, "arguments": "{}"})
    items = HI, call, *after, {"role": "function", "name": name, "content": "1"}
    window = window_of(CHAT, *[native(CHAT, item) for item in items])
    assert accepted(CHAT, window.rendered_json)["messages"][-1]["tool_call_id"]


@pytest.mark.parametrize("target", KNOWN_FORMATS)
@pytest.mark.parametrize("source", [CHAT, RESPONSES, ANTHROPIC, "bedrock.converse", "vercel.ai"])
def test_an_empty_user_message_keeps_its_place(source, target):
    window = window_of(target, user("Hi"), assistant("A"), native(source, HI | {"content": []}))
    accepted(target, window.rendered_json)
    assert ("[no content]" in window.rendered_json, notes_of(window)) == (True, {("ADAPTED", 3)})


def test_a_space_between_texts_still_parts_them_for_anthropic():
    mended = [says([text("Pay 10"), text(" 20")])]
    assert (
        sent(ANTHROPIC, HI, says([text("Pay 10"), text(" "), text("20")]), noted=[2])[1:] == mended
    )
    window = window_of(ANTHROPIC, user("Hi"), assistant("Pay 10", " ", "20"))
    assert json.loads(window.rendered_json)["messages"][1:] == mended


def test_a_documents_context_is_noted_when_it_cannot_cross():
    document = {"type": "document", "source": {"type": "text", "data": "Nine."}, "context": "Old"}
    window = window_of(CHAT, native(ANTHROPIC, HI | {"content": [document]}))
    assert notes_of(window) == {("NOT_RENDERED", 1)}


def test_a_citation_goes_when_its_number_leads_to_another_document():
    other = {"type": "document", "title": "B", "source": {"type": "text", "data": "Ten."}}
    answer = says([text("9", citations=[{"document_index": 0, "document_title": "A"}])])
    assert sent(ANTHROPIC, HI | {"content": [other]}, answer, noted=[2])[1] == says([text("9")])


def test_an_image_in_a_tool_message_follows_it():
    call, result = chat_step("a")
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    *_, result, after = sent(CHAT, HI, call, result | {"content": [text("1"), image]}, noted=[3])
    assert (result["content"], after) == ("1", {"role": "user", "content": [image]})


@pytest.mark.parametrize("id", ["x" * 41, ""])
def test_a_replaced_id_leaves_the_rest_of_a_message_as_it_was(id):
    _, call, result = sent(CHAT, HI, *chat_step(id, reasoning_content="Hmm."), noted=[2, 3])
    assert [call, result] == chat_step(result["tool_call_id"], reasoning_content="Hmm.")
    assert 0 < len(result["tool_call_id"]) <= 40


STEPS = {
    CHAT: chat_step,
    RESPONSES: lambda id: [
        {"type": "custom_tool_call", "call_id": id, "name": "f", "input": "x"},
        {"type": "custom_tool_call_output", "call_id": id, "output": "1"},
    ],
    ANTHROPIC: lambda id: [
        says([{"type": "tool_use", "id": id, "name": "f", "input": {}}]),
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "1"}]},
    ],
    GEMINI: lambda id: [
        {
            "role": "model",
            "parts": [{"function_call": {"id": id, "name": "f"}, "thought_signature": "c2ln"}],
        },
        {"role": "user", "parts": [{"function_response": {"id": id, "name": "f", "response": {}}}]},
    ],
}


@pytest.mark.parametrize("format", STEPS)
def test_an_id_that_two_turns_use_is_replaced_in_the_second(format):
    hi, step = GEMINI_HI if format == GEMINI else HI, STEPS[format]
    messages = sent(format, hi, *step("call_0"), hi, *step("call_0"), noted=[5, 6])
    [new_id] = re.findall(r"call_[0-9a-f]{24}", json.dumps(messages[-1]))
    assert messages == [hi, *step("call_0"), hi, *step(new_id)]


@pytest.mark.parametrize("format", STEPS)
def test_a_pending_call_keeps_the_id_that_its_result_must_have(format):
    hi, step = GEMINI_HI if format == GEMINI else HI, STEPS[format]
    pending = step("call_0")[0]
    assert sent(format, hi, *step("call_0"), hi, pending, noted=[2, 3])[-1] == pending


def marked(words, **mark):
    return text(words, cache_control={"type": "ephemeral", **mark})


@pytest.mark.parametrize("format", [ANTHROPIC, CHAT])
def test_of_too_many_cache_marks_the_system_messages_and_the_newest_stay(format):
    system = stored(format, {"role": "system", "content": [marked("S")]})
    items = [HI | {"content": [marked(f"{n}a"), marked(f"{n}b")]} for n in range(3)]
    messages = sent(format, *items, noted=[1, 2], system_message=system)
    assert [message["content"] for message in messages[-3:]] == [
        [text("0a"), text("0b")],
        [text("1a"), marked("1b")],
        [marked("2a"), marked("2b")],
    ]


def test_a_cache_mark_inside_a_result_counts():
    call, _ = STEPS[ANTHROPIC]("a")
    result = {"type": "tool_result", "tool_use_id": "a", "content": [marked("1")]}
    rest = [HI | {"content": [marked("U")]}] * 4
    messages = sent(ANTHROPIC, HI, call, HI | {"content": [result]}, *rest, noted=[3])
    assert messages[2]["content"] == [result | {"content": [text("1")]}]


def test_a_short_cache_mark_may_not_precede_a_long_one():
    items = [
        HI | {"content": [block]} for block in (marked("a"), marked("b", ttl="1h"), marked("c"))
    ]
    assert sent(ANTHROPIC, *items, noted=[1]) == [HI | {"content": [text("a")]}, *items[1:]]


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
PAGE = {"type": "web_search_result", "url": "https://example.com", "title": "T"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [PAGE]}
CITING = text("Found.", citations=[{"type": "web_search_result_location", "url": PAGE["url"]}])


def test_a_hosted_tools_result_and_citations_go_when_its_call_is_not_in_the_window():
    whole = [HI, says([SEARCH]), says([FOUND, CITING])]
    assert sent(ANTHROPIC, *whole, noted=[]) == whole
    assert sent(ANTHROPIC, HI, whole[2], noted=[2]) == [HI, says([text("Found.")])]


def test_a_hosted_tools_call_goes_once_its_turn_has_ended_without_a_result():
    paused = says([text("Searching."), SEARCH])
    assert sent(ANTHROPIC, HI, paused, noted=[]) == [HI, paused]
    assert sent(ANTHROPIC, HI, paused, HI, noted=[2]) == [HI, says([text("Searching.")]), HI]


def test_a_citation_goes_when_its_document_is_not_in_the_window():
    document = {"type": "document", "source": {"type": "text", "data": "Nine."}}
    answer = says([text("9", citations=[{"type": "char_location", "document_index": 0}])])
    assert sent(ANTHROPIC, HI | {"content": [document]}, answer, noted=[])[1] == answer
    assert sent(ANTHROPIC, HI, answer, noted=[2])[1] == says([text("9")])


def test_thinking_that_nothing_follows_is_left_out():
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "anthropic"}
    assert sent(ANTHROPIC, HI, says([thinking]), HI, noted=[2]) == [HI, HI]
    assert sent(ANTHROPIC, HI, says([text("A"), thinking]), noted=[2]) == [HI, says([text("A")])]
    split = [HI, says([thinking]), says([text("A")])]
    assert sent(ANTHROPIC, *split, noted=[]) == split


def test_a_failed_tools_result_reaches_anthropic_as_text_or_without_the_flag():
    call, _ = STEPS[ANTHROPIC]("a")
    source = {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
    image, failed = {"type": "image", "source": source}, {"type": "tool_result", "tool_use_id": "a"}
    for content, mended in (
        ("", {"content": [text("Error")], "is_error": True}),
        ([text("No."), image], {"content": [text("Error: No."), image]}),
    ):
        result = HI | {"content": [failed | {"content": content, "is_error": True}]}
        assert sent(ANTHROPIC, HI, call, result, noted=[3])[2]["content"] == [failed | mended]


def test_blank_text_inside_a_result_is_removed():
    call, _ = STEPS[ANTHROPIC]("a")
    result = {"type": "tool_result", "tool_use_id": "a", "content": [text(""), text("1")]}
    messages = sent(ANTHROPIC, HI, call, HI | {"content": [result]}, noted=[3])
    assert messages[2]["content"] == [result | {"content": [text("1")]}]


def test_an_image_is_sent_as_the_type_that_it_is():
    source = {"type": "base64", "media_type": "image/jpeg", "data": PNG_BASE64}
    [message] = sent(ANTHROPIC, HI | {"content": [{"type": "image", "source": source}]}, noted=[1])
    assert message["content"][0]["source"] == source | {"media_type": "image/png"}
    window = window_of(ANTHROPIC, user(Media(mime_type="image/jpeg", data=PNG)))
    assert json.loads(window.rendered_json)["messages"] == [message]


def test_a_system_message_stays_among_anthropics_messages_only_after_a_users():
    instruction = stored(ANTHROPIC, {"role": "system", "content": "S"}, Role.ROLE_DEVELOPER)
    window = window_of(ANTHROPIC, instruction, user("Hi"), instruction)
    roles = [message["role"] for message in json.loads(window.rendered_json)["messages"]]
    assert (roles, notes_of(window)) == (["user", "user", "system"], {("ADAPTED", 1)})


@pytest.mark.parametrize(
    ("call_key", "key"),
    [("functionCall", "thoughtSignature"), ("function_call", "thought_signature")],
)
def test_geminis_first_call_gets_a_signature(call_key, key):
    call = {call_key: {"name": "f", "args": {}}}
    parts = [{"text": "A"}, call, call]
    _, calls = sent(GEMINI, GEMINI_HI, {"role": "model", "parts": parts}, noted=[2])
    assert calls["parts"] == [parts[0], call | {key: "skip_thought_signature_validator"}, call]


@pytest.mark.parametrize(
    ("kind", "url", "guess"),
    [
        ("image/*", "https://example.com/photo?id=7", "image/jpeg"),
        ("", "https://youtu.be/abc", "video/mp4"),
        ("", "https://example.com/paper", "application/pdf"),
    ],
)
def test_a_url_reaches_gemini_with_a_media_type(kind, url, guess):
    window = window_of(GEMINI, user(Media(mime_type=kind, uri=url)))
    [content] = accepted(GEMINI, window.rendered_json)["contents"]
    assert content["parts"] == [{"fileData": {"mimeType": guess, "fileUri": url}}]
    assert notes_of(window) == {("ADAPTED", 1)}


def test_geminis_own_contents_are_mended():
    file = {"file_uri": "https://example.com/a.png"}
    parts = [{"text": ""}, {"file_data": file}]
    [content] = sent(GEMINI, {"role": "user", "parts": parts}, noted=[1])
    assert content["parts"] == [{"file_data": file | {"mime_type": "image/png"}}]
    call, result = STEPS[GEMINI]("a")
    assert sent(GEMINI, GEMINI_HI, call, result | {"role": "function"}, noted=[3])[2] == result


def test_a_responses_item_loses_what_only_output_may_have():
    reasoning = {"type": "reasoning", "id": "r", "summary": []}
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
    dumped = reasoning | {"status": None}, call | {"parsed_arguments": {}}
    assert sent(RESPONSES, HI, *dumped, noted=[2, 3]) == [HI, reasoning, call]


def test_openais_reasoning_goes_when_the_next_message_has_no_id():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    assert sent(RESPONSES, HI, reasoning, says("A"), noted=[2]) == [HI, says("A")]
    for whole in [reasoning, says("A", id="msg_1")], [reasoning | {"id": "other"}, says("A")]:
        assert sent(RESPONSES, *whole, noted=[]) == whole


def test_a_responses_text_block_must_fit_its_role():
    item = says([{"type": "input_text", "text": "A"}])
    assert sent(RESPONSES, HI, item, noted=[2]) == [HI, says("A")]


def test_hosted_responses_items_go_only_in_pairs():
    request = {"type": "mcp_approval_request", "id": "m"}
    approval = {"type": "mcp_approval_response", "approval_request_id": "m", "approve": True}
    search = {"type": "tool_search_call", "call_id": "s"}
    found = {"type": "tool_search_output", "call_id": "s"}
    for whole in [HI, request], [HI, request, approval, HI], [HI, search, found]:
        assert sent(RESPONSES, *whole, noted=[]) == whole
    for alone in request, approval, found:
        assert sent(RESPONSES, HI, alone, HI, noted=[2]) == [HI, HI]


def test_texts_reach_responses_with_nothing_between_them():
    window = window_of(RESPONSES, assistant("It opens at ", "9", " daily."))
    assert json.loads(window.rendered_json)["input"] == [says("It opens at 9 daily.")]


def request_for(provider, format, *messages):
    window = window_of(format, *messages, provider=provider)
    return list(json.loads(window.rendered_json).values())[-1], notes_of(window)


def call(id):
    return ToolCall(id=id, name="f", arguments="{}")


@pytest.mark.parametrize("format", [RESPONSES, ANTHROPIC])
@pytest.mark.parametrize("source", ["parts", "messages", RESPONSES, ANTHROPIC])
def test_deepseek_gets_no_text_between_calls(source, format):
    use = {"type": "tool_use", "name": "f", "input": {}}
    item = {"type": "function_call", "name": "f", "arguments": "{}"}
    response = {
        "parts": [assistant(call("a"), "Also", call("b"))],
        "messages": [assistant(call("a")), assistant("Also"), assistant(call("b"))],
        RESPONSES: [
            native(RESPONSES, each)
            for each in (item | {"call_id": "a"}, says("Also"), item | {"call_id": "b"})
        ],
        ANTHROPIC: [native(ANTHROPIC, says([use | {"id": "a"}, text("Also"), use | {"id": "b"}]))],
    }[source]
    messages = user("Hi"), *response, tool_result("a", "1"), tool_result("b", "2")
    window = window_of(format, *messages, provider="deepseek")
    rendered = window.rendered_json
    accepted(format, rendered)
    assert rendered.index("Also") < rendered.index('"a"') < rendered.index('"b"')
    assert "ADAPTED" in {code for code, _ in notes_of(window)}
    if format == RESPONSES:
        usual = window_of(format, *messages).rendered_json
        assert usual.index('"a"') < usual.index("Also")


def test_deepseek_gets_reasoning_content_and_no_developer_role():
    own = says("C", reasoning_content="Kept.")
    messages = developer("D"), assistant("A"), assistant(Reasoning(text="Hmm."), "B")
    assert request_for("deepseek", CHAT, *messages, native(CHAT, own))[0] == [
        {"role": "system", "content": "D"},
        says("A", reasoning_content=""),
        says("B", reasoning_content="Hmm."),
        own,
    ]


def test_mistral_gets_its_order_of_roles_its_ids_and_no_unknown_field():
    step = [native(CHAT, item) for item in chat_step("call_abc", reasoning_content="Hmm.")]
    log = developer("S"), user("Hi", name="ann"), *step, developer("D"), user("Well?")
    messages, notes = request_for("mistral", CHAT, *log)
    id = messages[3]["tool_call_id"]
    assert re.fullmatch(r"[a-zA-Z0-9]{9}", id)
    assert messages == [
        {"role": "system", "content": "S"},
        HI,
        *chat_step(id),
        says("[no content]"),
        {"role": "user", "content": "D"},
        {"role": "user", "content": "Well?"},
    ]
    assert notes == {("ADAPTED", sequence) for sequence in range(1, 6)}
    usual = [message["role"] for message in request_for("", CHAT, *log)[0]]
    assert usual == ["developer", "user", "assistant", "tool", "developer", "user"]
