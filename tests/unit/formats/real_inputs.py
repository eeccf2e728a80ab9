"""Items as people really store them, which the first release did not read in full."""

CHAT, RESPONSES, ANTHROPIC, GEMINI = "openai.chat", "openai.responses", "anthropic", "gemini"

USAGE = {"id": "resp_1", "model": "m", "usage": {"total_tokens": 7}}
SAID = {"role": "assistant", "content": "Nine."}
BLOCKS = {"role": "assistant", "content": [{"type": "text", "text": "Nine."}]}
MODEL = {"role": "model", "parts": [{"text": "Nine."}]}
OUTPUT = [
    {"type": "reasoning", "id": "rs", "summary": []},
    {
        "type": "message",
        "id": "msg",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": "Nine.", "annotations": []}],
    },
]
CHOICE = {"index": 0, "message": SAID | {"refusal": None, "annotations": []}}

# Each has a format, a whole response that says "Nine.", and the messages in it.
WHOLE_RESPONSES = [
    (CHAT, USAGE | {"object": "chat.completion", "choices": [CHOICE]}, [SAID]),
    (CHAT, CHOICE, [SAID]),
    (ANTHROPIC, USAGE | BLOCKS | {"type": "message", "stop_reason": "end_turn"}, [BLOCKS]),
    (GEMINI, {"candidates": [{"content": MODEL}], "usageMetadata": {}}, [MODEL]),
    (RESPONSES, USAGE | {"object": "response", "output": OUTPUT}, OUTPUT),
]

PASSAGES = [{"type": "text", "text": "It opens at nine."}, {"type": "text", "text": "Daily."}]
SEARCH_RESULT = {"type": "search_result", "title": "Hours", "source": "kb/7", "content": PASSAGES}
DOCUMENT = {
    "type": "document",
    "title": "Hours",
    "source": {"type": "content", "content": PASSAGES},
}

# Each is a Chat Completions message that says "Nine." and holds reasoning with "SECRET" in it.
WITH_REASONING = [
    SAID | {"reasoning_details": [{"type": "reasoning.text", "text": "SECRET"}]},
    SAID | {"reasoning_details": [{"type": "reasoning.summary", "summary": "SECRET"}]},
    SAID | {"reasoning_details": [{"type": "reasoning.encrypted", "data": "SECRET"}]},
    SAID | {"reasoning": "Hmm.", "reasoning_details": [{"data": "SECRET"}]},
    SAID | {"reasoning": "Hmm.", "provider_specific_fields": {"thinking_blocks": ["SECRET"]}},
    SAID | {"thinking_blocks": [{"type": "thinking", "thinking": "SECRET", "signature": "s"}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": [{"type": "text", "text": "SECRET"}]},
            {"type": "text", "text": "Nine."},
        ],
    },
]

UI_MESSAGE = {"id": "m1", "role": "user", "parts": [{"type": "text", "text": "Nine."}]}
# Each is a message that was sent under the name of a format that it is not in.
MISLABELLED = [
    *((format, UI_MESSAGE) for format in (CHAT, RESPONSES, ANTHROPIC, GEMINI)),
    *((format, MODEL) for format in (CHAT, RESPONSES, ANTHROPIC)),
    *((format, {"role": "user", "content": [{"text": "Nine."}]}) for format in (CHAT, ANTHROPIC)),
    (CHAT, {"role": "user", "content": [{"type": "input_text", "text": "Nine."}]}),
    (CHAT, {"type": "human", "content": "Nine."}),
    (GEMINI, SAID),
    *((format, {"choices": [CHOICE]}) for format in (RESPONSES, ANTHROPIC, GEMINI)),
    *((format, {"candidates": [{"content": MODEL}]}) for format in (CHAT, ANTHROPIC)),
    (CHAT, {"messages": [SAID]}),
    (ANTHROPIC, {"type": "function_call_output", "call_id": "a", "output": "Nine."}),
]


def in_result(*blocks, **fields):
    result = {"type": "tool_result", "tool_use_id": "a", "content": list(blocks), **fields}
    return {"role": "user", "content": [result]}


def all_items():
    """Return (format, item) for all of the above, and for the other items that are read anew."""
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": {"n": 1}}}
    return [
        *((format, whole) for format, whole, _ in WHOLE_RESPONSES),
        *((CHAT, item) for item in WITH_REASONING),
        *MISLABELLED,
        (CHAT, SAID | {"function_call": {"name": "", "arguments": ""}}),
        (CHAT, SAID | {"tool_calls": [call, {}]}),
        (RESPONSES, {"type": "function_call", "call_id": "b", "name": "f", "async": True}),
        (ANTHROPIC, {"role": "user", "content": [SEARCH_RESULT, DOCUMENT]}),
        (ANTHROPIC, in_result(SEARCH_RESULT, DOCUMENT, status="running")),
    ]
