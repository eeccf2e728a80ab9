"""Stand-ins for the providers, which check whether a rendered request would be accepted.

Each validates the request against the types of the provider's SDK, and then asserts the rules that
types cannot express, such as that a tool result follows its call.
"""

import json
import re
from collections.abc import Iterator

import anthropic.types
import openai.types.chat
import openai.types.responses
from google.genai.types import Content
from pydantic import TypeAdapter

CHAT_MESSAGE = TypeAdapter(openai.types.chat.ChatCompletionMessageParam)
RESPONSES_ITEM = TypeAdapter(openai.types.responses.ResponseInputItemParam)
ANTHROPIC_MESSAGE = TypeAdapter(anthropic.types.MessageParam)
NAME = re.compile(r"[a-zA-Z0-9_-]+")


def accepted(format, rendered_json):
    """Assert that the provider would accept a rendered request, and return the request parsed.

    The newest tool calls may lack results, because a window can end with calls that are pending.
    """
    request = json.loads(rendered_json)
    # Encode the request as the SDKs do, which fails on NaN and on lone surrogates.
    json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    CHECKS[format](request)
    return request


def materialized(value):
    """Turn nested iterators into lists, because pydantic validates an Iterable only when read."""
    if isinstance(value, dict):
        return {key: materialized(each) for key, each in value.items()}
    if isinstance(value, list | Iterator):
        return [materialized(each) for each in value]
    return value


def check_type(adapter, value):
    # Validation drops unknown keys, so an equal result also proves that the value has none.
    assert materialized(adapter.validate_python(value)) == value


def check_chat(request):
    assert list(request) == ["messages"]
    waiting = []
    for message in request["messages"]:
        check_type(CHAT_MESSAGE, message)
        assert NAME.fullmatch(message.get("name", "none"))
        assert message.get("content") != []
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "only tool messages may follow calls"
        assert message.get("content") is not None or message.get("tool_calls")
        assert message.get("tool_calls") != []
        for call in message.get("tool_calls", []):
            assert 0 < len(call["id"]) <= 40
            assert call["id"] not in waiting
            assert NAME.fullmatch(call["function"]["name"])
            waiting.append(call["id"])


def check_responses(request):
    assert list(request) == ["input"]
    items = request["input"]
    waiting = {}
    for index, item in enumerate(items):
        check_type(RESPONSES_ITEM, item)
        kind = item.get("type", "message")
        if kind.endswith("_call_output"):
            assert waiting.pop(item["call_id"]) + "_output" == kind
        elif "call_id" in item:
            assert 0 < len(item["call_id"]) <= 64
            assert item["call_id"] not in waiting
            assert NAME.fullmatch(item.get("name", "none"))
            waiting[item["call_id"]] = kind
        elif item.get("role") in ("user", "developer", "system"):
            assert not waiting, "a call has no output"
        if kind == "reasoning":
            assert index + 1 < len(items), "reasoning without its following item"
            assert "id" in items[index + 1], "reasoning without its following item"
        # In these tests, an id that ends in `_after_X` marks an item that needs reasoning item X.
        if needed := item.get("id", "").partition("_after_")[2]:
            assert any(each.get("id") == needed for each in items[:index]), "its reasoning is gone"


def check_anthropic(request):
    assert set(request) - {"system"} == {"messages"}
    if "system" in request:
        check_type(ANTHROPIC_MESSAGE, {"role": "system", "content": request["system"]})
    assert [message["role"] for message in request["messages"][:1]] != ["assistant"]
    # Anthropic merges consecutive messages of the same role, so the rules apply after merging.
    turns = []
    for message in request["messages"]:
        check_type(ANTHROPIC_MESSAGE, message)
        content = message["content"]
        assert content, "empty content"
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks)
        else:
            turns.append((message["role"], list(blocks)))
    seen, waiting = set(), []
    for role, blocks in turns:
        assert not waiting or role == "user"
        for block in blocks:
            if block["type"] == "tool_result":
                assert role == "user"
                waiting.remove(block["tool_use_id"])
                assert block.get("content") or not block.get("is_error")
                continue
            assert role == "assistant" or not waiting, "results must come first"
            assert block["type"] != "text" or block["text"].strip()
            assert role == "user" or block["type"] not in ("image", "document")
            if block["type"] in ("thinking", "redacted_thinking"):
                assert role == "assistant"
                assert (block.get("signature") or block["data"]).startswith("anthropic")
            if block["type"] == "tool_use":
                assert role == "assistant"
                assert NAME.fullmatch(block["id"])
                assert NAME.fullmatch(block["name"])
                assert block["id"] not in seen
                seen.add(block["id"])
                waiting.append(block["id"])
        assert role == "assistant" or not waiting or blocks is turns[-1][1]


def check_gemini(request):
    assert set(request) - {"systemInstruction"} == {"contents"}
    if "systemInstruction" in request:
        assert all(part.text for part in Content(**request["systemInstruction"]).parts)
    contents = [Content.model_validate_json(json.dumps(each)) for each in request["contents"]]
    waiting, previous_role = [], None
    for content in contents:
        assert content.role in ("user", "model")
        assert content.parts
        assert all(part.text != "" or part.thought_signature for part in content.parts)
        calls = [part for part in content.parts if part.function_call]
        results = [part.function_response for part in content.parts if part.function_response]
        answered = [(result.id, result.name) for result in results]
        if content is contents[-1] and answered:
            assert all(each in waiting for each in answered)
        else:
            assert sorted(answered, key=str) == sorted(waiting, key=str), "one result for each call"
        assert not results or content.role == "user"
        if calls:
            assert (previous_role, content.role) == ("user", "model")
            assert calls[0].thought_signature
        waiting = [(part.function_call.id, part.function_call.name) for part in calls]
        assert all(name for _, name in waiting)
        previous_role = content.role


CHECKS = {
    "openai.chat": check_chat,
    "openai.responses": check_responses,
    "anthropic": check_anthropic,
    "gemini": check_gemini,
}
