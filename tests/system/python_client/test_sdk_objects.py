"""`native` gives the JSON that each provider's SDK sends, which here goes to a mock transport."""

import base64
import dataclasses
import enum
import io
import json
from collections import UserDict
from datetime import UTC, date, datetime

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest
from google import genai
from google.genai import interactions, types

from memorystore import Role, native, text_of

BYTES = b"\xfb\xff\xfe"  # The standard and the URL-safe alphabet spell these differently.
ASK = {"role": "user", "content": "Weather?"}
CITY = '{"city":"Oslo"}'


class Place(pydantic.BaseModel):
    city: str


class Provider:
    """Gives one answer to every request, and keeps the last request's body."""

    def __init__(self, answer, http=httpx2):
        def respond(request):
            self.sent = json.loads(request.content)
            if isinstance(answer, dict):
                return http.Response(200, json=answer)
            events = (
                f"event: {e.get('type', 'message')}\ndata: {json.dumps(e)}\n\n" for e in answer
            )
            return http.Response(
                200, text="".join(events), headers={"content-type": "text/event-stream"}
            )

        self._http = http.Client(transport=http.MockTransport(respond))

    def sdk(self, kind):
        return kind(api_key="none", base_url="http://127.0.0.1", http_client=self._http)

    def google(self):
        options = types.HttpOptions(base_url="http://127.0.0.1", httpx_client=self._http)
        return genai.Client(api_key="none", vertexai=False, http_options=options)


def stored(item):
    return json.loads(native("any", item).native.json)


CLAUDE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "stop_reason": "tool_use",
    "stop_sequence": None,
    "usage": {"input_tokens": 1, "output_tokens": 2},
    "content": [
        {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
        {"type": "text", "text": CITY, "citations": None},
        {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {"parsed_output": None}},
    ],
}
CALL = {"id": "call_1", "type": "function", "function": {"name": "Place", "arguments": CITY}}
CHAT_MESSAGE = {"role": "assistant", "content": CITY, "refusal": None, "tool_calls": [CALL]}
CHAT = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [
        {
            "index": 0,
            "finish_reason": "tool_calls",
            "message": {**CHAT_MESSAGE, "reasoning_content": "Hm."},
        }
    ],
}
RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "model": "m",
    "output": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": CITY, "annotations": []}],
        },
        {
            "type": "function_call",
            "call_id": "c",
            "name": "Place",
            "arguments": CITY,
            "async": True,
        },
    ],
}
GEMINI_CONTENT = {
    "role": "model",
    "parts": [
        {"text": CITY},
        {"inlineData": {"mimeType": "image/png", "data": "-__-"}},
        {"executableCode": {"language": "PYTHON", "code": "1"}},
        {"functionCall": {"name": "f", "args": {"snake_case": None}}, "thoughtSignature": "-__-"},
    ],
}
GEMINI = {"candidates": [{"content": GEMINI_CONTENT, "finishReason": "STOP"}]}
INTERACTION = {
    "id": "i1",
    "status": "requires_action",
    "steps": [
        {"type": "thought", "signature": "c2lnbmVk"},
        {"type": "model_output", "content": [{"type": "text", "text": CITY}]},
        {"type": "function_call", "id": "c1", "name": "f", "arguments": {"unit": None}},
    ],
}


def claude(method="create", answer=CLAUDE, **options):
    messages = Provider(answer).sdk(anthropic.Anthropic).messages
    return getattr(messages, method)(model="m", max_tokens=9, messages=[ASK], **options)


def chat_completion(method="create", **options):
    completions = Provider(CHAT).sdk(openai.OpenAI).chat.completions
    return getattr(completions, method)(model="m", messages=[ASK], **options)


def response(method="create", **options):
    responses = Provider(RESPONSE).sdk(openai.OpenAI).responses
    return getattr(responses, method)(model="m", input=[ASK], **options)


def gemini(**config):
    client = Provider(GEMINI, httpx).google()
    return client.models.generate_content(model="m", contents="Weather?", config=config)


def interaction(answer=INTERACTION):
    client = Provider(answer, httpx).google()
    return client.interactions.create(model="m", input="Weather?")


def sent_to_claude(message):
    provider = Provider(CLAUDE)
    provider.sdk(anthropic.Anthropic).messages.create(model="m", max_tokens=9, messages=[message])
    return provider.sent["messages"][0]


def test_anthropic_blocks_are_stored_as_they_are_sent():
    parsed = claude("parse", output_format=Place)
    assert parsed.parsed_output == Place(city="Oslo")
    future = claude(answer={**CLAUDE, "content": [{"type": "future_block", "n": 1}]})
    for reply in claude(), parsed, future:
        message = {"role": "assistant", "content": reply.content}
        assert stored(message) == sent_to_claude(message)
    assert stored(claude()) == stored(parsed) == CLAUDE


def test_a_streamed_anthropic_message_is_stored_as_it_is_sent():
    def block(index, start, delta):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    call = {"type": "tool_use", "id": "toolu_1", "name": "f", "input": {}}
    events = [
        {"type": "message_start", "message": {**CLAUDE, "content": []}},
        *block(0, {"type": "text", "text": ""}, {"type": "text_delta", "text": CITY}),
        *block(1, call, {"type": "input_json_delta", "partial_json": CITY}),
        {"type": "message_stop"},
    ]
    with claude("stream", events, output_format=Place) as stream:
        reply = stream.get_final_message()
    message = {"role": "assistant", "content": reply.content}
    assert stored(message) == sent_to_claude(message)
    assert stored(reply)["content"] == stored(message)["content"]
    assert stored(reply)["content"][1]["input"] == {"city": "Oslo"}


def test_files_and_omitted_keys_are_stored_as_anthropic_sends_them(tmp_path):
    (tmp_path / "photo").write_bytes(BYTES)
    for data in tmp_path / "photo", io.BytesIO(BYTES):
        source = {"type": "base64", "media_type": "image/png", "data": data}
        block = {"type": "image", "source": source, "cache_control": anthropic.omit}
        message = {"role": "user", "content": (block,), "name": anthropic.NOT_GIVEN}
        assert stored(message) == sent_to_claude(message)


def test_a_chat_completion_is_stored_as_it_is_sent():
    message = chat_completion().choices[0].message
    provider = Provider(CHAT)
    provider.sdk(openai.OpenAI).chat.completions.create(model="m", messages=[message])
    assert [stored(message)] == provider.sent["messages"]
    tools = [openai.pydantic_function_tool(Place)]
    parsed = chat_completion("parse", response_format=Place, tools=tools)
    assert parsed.choices[0].message.tool_calls[0].function.parsed_arguments == Place(city="Oslo")
    assert stored(parsed.choices[0].message) == stored(message)
    assert stored(parsed) == stored(chat_completion()) == CHAT


def test_a_response_is_stored_as_it_is_sent():
    parsed = response("parse", text_format=Place, tools=[openai.pydantic_function_tool(Place)])
    assert parsed.output_parsed == Place(city="Oslo")
    for reply in response(), parsed:
        provider = Provider(RESPONSE)
        provider.sdk(openai.OpenAI).responses.create(model="m", input=reply.output)
        assert [stored(item) for item in reply.output] == provider.sent["input"]
        assert stored(reply) == RESPONSE


def test_gemini_objects_are_stored_in_the_apis_spelling():
    parsed = gemini(response_mime_type="application/json", response_schema=Place)
    assert parsed.parsed == Place(city="Oslo")
    assert stored(parsed) == stored(gemini()) == GEMINI
    content = parsed.candidates[0].content
    assert stored(content) == stored({"role": "model", "parts": content.parts}) == GEMINI_CONTENT
    assert stored(types.UserContent("Hi")) == {"role": "user", "parts": [{"text": "Hi"}]}
    assert stored(types.Part(text="Hi", thought=None)) == {"text": "Hi"}


def test_interaction_steps_are_stored_as_they_are_sent():
    photo = interactions.ImageContent(data="+//+", mime_type="image/png", uri=None)
    steps = [interactions.UserInputStep(content=[photo]), *interaction().steps]
    provider = Provider(INTERACTION, httpx)
    client = provider.google()
    client.interactions.create(model="m", input=steps)
    assert [stored(step) for step in steps] == provider.sent["input"]
    assert stored(interaction()) == INTERACTION
    future = {**INTERACTION, "steps": [{"type": "future_step", "n": None}]}
    assert stored(interaction(future)) == future


def test_an_sdk_object_may_hold_cut_text(store, chat):
    block = anthropic.types.TextBlock.construct(type="text", text="cut \ud83d")
    call = anthropic.types.ToolUseBlock.construct(
        type="tool_use", id="t", name="f", input={"cut \ud83d": "cut \ud83d"}
    )
    content = types.Content(role="user", parts=[types.Part(text="cut \ud83d")])
    reply = native("anthropic", {"role": "assistant", "content": [block, call]})
    store.append_messages(chat, [native("gemini", content), reply])
    assert [text_of(message) for message in store.list_messages(chat)] == ["cut \ufffd"] * 2


def test_plain_python_values_become_json():
    class Unit(enum.Enum):
        CELSIUS = "C"

    @dataclasses.dataclass
    class Reading:
        unit: Unit
        place: Place

    class Said(pydantic.BaseModel):
        role: str = "user"
        name: str | None = None

    assert stored(Said()) == {"role": "user"}
    assert stored(Reading(Unit.CELSIUS, Place(city="Oslo"))) == {
        "unit": "C",
        "place": {"city": "Oslo"},
    }
    times = date(2026, 1, 2), datetime(2026, 1, 2, 3, tzinfo=UTC)
    assert stored({"at": times, "in": UserDict(raw=bytearray(BYTES)), "of": iter([1])}) == {
        "at": ["2026-01-02", "2026-01-02T03:00:00+00:00"],
        "in": {"raw": "+//+"},
        "of": [1],
    }
    assert stored([("role", "user")]) == {"role": "user"}


def test_what_is_no_message_is_refused(tmp_path):
    with pytest.raises(TypeError, match="call native for each"):
        native("openai.chat", [ASK, ASK])
    with pytest.raises(TypeError, match="not NoneType"):
        native("openai.chat", None)
    for value in object(), tmp_path:
        with pytest.raises(TypeError, match="not JSON serializable"):
            native("openai.chat", {"data": value})
    loop = {}
    loop["self"] = loop
    with pytest.raises(ValueError, match="contains itself"):
        native("openai.chat", loop)


def converse():
    """Returns a response as boto3 does, with raw bytes."""
    content = [{"text": CITY}, {"image": {"format": "png", "source": {"bytes": BYTES}}}]
    return {
        "ResponseMetadata": {"HTTPStatusCode": 200},
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "end_turn",
    }


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("anthropic", claude),
        ("openai.chat", chat_completion),
        ("openai.responses", response),
        ("gemini", gemini),
        ("gemini.interactions", interaction),
        ("bedrock.converse", converse),
    ],
)
def test_the_server_reads_a_whole_response(store, chat, format, reply):
    assert not store.append_messages(chat, [native(format, reply())]).notes
    [message] = store.list_messages(chat)
    assert (message.role, text_of(message)) == (Role.ROLE_ASSISTANT, CITY)
    media = [part.media.data for part in message.parts if part.HasField("media")]
    assert media == ([BYTES] if format in ("gemini", "bedrock.converse") else [])


def test_raw_bytes_become_standard_base64():
    image = stored(converse())["output"]["message"]["content"][1]["image"]
    assert base64.b64decode(image["source"]["bytes"], validate=True) == BYTES
