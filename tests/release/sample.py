"""The conversations that a released server is given to store: one of every kind of thing."""

import json
import random
from typing import NamedTuple

from google.protobuf.message import Message

from memorystore.v1.message_pb2 import ChatMessage, Part
from tests.support.api import (
    assistant,
    call,
    developer,
    result,
    system,
    thought,
    tool,
    turns,
    user,
)

ODD_ID = "nul\0 {é}:/ 京都 😀"
ODD_OWNER = "bø\0b"
OWNERS = "ada", ODD_OWNER
# Field 1000, a text, as a client with newer protos might send it.
UNKNOWN_FIELD = b"\xc2\x3e\x05later"
DAY = 86_400

NATIVE_TURNS = {
    "openai.chat": [
        {"role": "user", "content": "Weather in Oslo?"},
        {
            "role": "assistant",
            "tool_calls": [
                {"id": "n1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
            ],
        },
        {"role": "tool", "tool_call_id": "n1", "content": "sleet"},
    ],
    "openai.responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather in Bergen?"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {"type": "function_call", "call_id": "n2", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "n2", "output": "rain"},
    ],
    "anthropic": [
        {"role": "user", "content": "Weather in Bodø?"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Look it up.", "signature": "signed"},
                {"type": "tool_use", "id": "n3", "name": "look", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "n3", "content": "wind"}],
        },
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather in Alta?"}]},
        {
            "role": "model",
            "parts": [{"functionCall": {"name": "look", "args": {}}, "thoughtSignature": "c2ln"}],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": {"t": -9}}}]},
    ],
}


class Write(NamedTuple):
    """A write that was made with a request id, and its answer."""

    rpc: str
    request: dict
    response: Message


class Writer:
    """Gives each write a request id, and keeps the write so that a test can retry it."""

    def __init__(self, api):
        self._api = api
        self.writes = []

    def send(self, rpc, conversation_id, **fields):
        request = {"conversation_id": conversation_id, "request_id": f"r{len(self.writes)}"}
        response = getattr(self._api, rpc)(**request, **fields)
        self.writes.append(Write(rpc, request | fields, response))
        return response

    def append(self, conversation_id, *messages, **fields):
        return self.send("AppendMessages", conversation_id, messages=messages, **fields)


def secret_of(tenant):
    """Return a text that only this tenant's owner "ada" stores, to look for after an erasure."""
    return f"adasecret{tenant}"


def fill(api, tenant):
    """Store the sample in the tenant, and return the writes that did so."""
    writer = Writer(api)
    _write_trip(writer, tenant)
    writer.send("ForkConversation", "fork", source_conversation_id="trip", through_sequence=5)
    writer.append("fork", user("A café in Nara?"))

    for format, items in NATIVE_TURNS.items():
        natives = [{"format": format, "json": json.dumps(item, indent=1)} for item in items]
        writer.append("native", *(ChatMessage(native=each) for each in natives), owner="ada")
    writer.append("native", assistant("Cold.", native={"format": "my.own", "json": '{"a": 1}'}))

    trimming = {"capacity": 4, "overflow": "OVERFLOW_TRIM", "trim_count": 2}
    writer.append("trimmed", *turns(2), settings=trimming, owner="ada")
    writer.append("trimmed", *turns(3, start=3))

    # MongoDB and Cassandra cut a row into parts of 32 KiB.
    photo = Part(media={"mime_type": "image/png", "data": random.Random(1).randbytes(100_000)})
    writer.append("large", user("A photo", photo), assistant("Nice. " * 12_000), owner="ada")

    # It is longer than the largest page, and its oldest rows are too many to remove in one commit.
    writer.append("long", *turns(600), owner=ODD_OWNER)
    writer.send("RemoveMessages", "long", oldest=150)

    writer.append(ODD_ID, system("Old."), *turns(1), owner=ODD_OWNER)
    writer.send("ReplaceMessages", ODD_ID, messages=[user(f"nul\0 \x1b\u2028\r\n café {tenant}")])

    writer.send("UpdateConversation", "empty", owner="ada", title="Nothing yet")
    writer.append("emptied", system("Stay."), *turns(1), owner=ODD_OWNER)
    writer.send("RemoveMessages", "emptied", log=True)

    writer.append("reused", user("The first life"), owner=ODD_OWNER)
    writer.send("DeleteConversation", "reused")
    writer.append("reused", ChatMessage.FromString(user("Hi").SerializeToString() + UNKNOWN_FIELD))
    return writer.writes


def _write_trip(writer, tenant):
    """Leave the sequences 1 to 5, 7 and 8, with 7 edited, a summary through 2, and 9 used up."""
    media = [
        Part(media={"mime_type": "image/png", "data": b"\x89PNG\0"}),
        Part(media={"mime_type": "audio/wav", "uri": "https://example.com/a.wav"}),
        Part(media={"mime_type": "application/pdf", "name": "map.pdf", "file_id": "file-1"}),
    ]
    failure = result("c2", "no map")
    failure.tool_result.is_error = True
    failure.tool_result.parts.append(media[0])
    appended = writer.append(
        "trip",
        system("Be brief."),
        user("A café in 京都?", id="m1", name="ada", metadata={"k": "v\0"}),
        assistant("Try Gion.", create_time={"seconds": 1_000_000_000, "nanos": 5000}),
        user(f"And there? {secret_of(tenant)}", *media, token_count=9),
        assistant(
            thought("Look it up.", signature="signed", provider="anthropic"),
            call("c1", '{"is": "sunny"}'),
            call("c2", '{"not JSON'),
        ),
        tool(result("c1", "sunny"), failure),
        assistant("A mistake"),
        assistant("A draft"),
        developer("Answer in Norwegian."),
        user("A second thought"),
        owner="ada",
        settings={"capacity": 5, "ttl": {"seconds": 30 * DAY}},
    )
    writer.send("RemoveMessages", "trip", sequences={"values": [6, 9]})
    edited = writer.send("UpdateMessage", "trip", sequence=7, message=assistant("A fine café."))
    assert appended.sequences == list(range(1, 10))
    summary = {"text": "Ada asked for a place.", "through_sequence": 2}
    writer.send("SaveSummary", "trip", base_etag=edited.conversation.etag, **summary)
    writer.send("UpdateConversation", "trip", title="Kyōto", set_metadata={"topic": "travel"})
