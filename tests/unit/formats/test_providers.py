"""Checks that the stand-ins in providers/ can fail, by giving them invalid requests."""

import json

import pytest

from tests.unit.formats.providers import accepted

HI = {"role": "user", "content": "Hi"}
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}


@pytest.mark.parametrize(
    ("format", "field", "messages"),
    [
        ("openai.chat", "messages", [HI | {"content": [{"type": "image_url"}]}]),
        ("openai.chat", "messages", [HI | {"unknown": 1}]),
        ("openai.chat", "messages", [{"role": "assistant", "tool_calls": [CALL]}, HI]),
        ("openai.responses", "input", [HI | {"content": [{"type": "text", "text": "Hi"}]}]),
        ("openai.responses", "input", [{"type": "reasoning", "id": "r", "summary": []}, HI]),
        ("anthropic", "messages", [HI, {"role": "assistant", "content": [USE | {"input": "1"}]}]),
        ("anthropic", "messages", [HI, {"role": "assistant", "content": [USE]}, HI]),
        ("gemini", "contents", [{"role": "user", "parts": [{"txt": "Hi"}]}]),
        ("gemini", "contents", [{"role": "user", "parts": [{"functionResponse": {"name": "f"}}]}]),
    ],
)
def test_a_bad_request_is_refused(format, field, messages):
    with pytest.raises((AssertionError, ValueError)):
        accepted(format, json.dumps({field: messages}))
