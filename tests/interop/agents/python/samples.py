"""The messages that every language builds: the system message, then the log."""

from memorystore import (
    ChatMessage,
    Media,
    Reasoning,
    Role,
    ToolCall,
    assistant,
    developer,
    system,
    tool_result,
    user,
)
from memorystore.v1.message_pb2 import Native

TEXT = "\ufeffnul \0 emoji 👩🏽‍🚀 accents \u00e9 e\u0301 scripts 漢字 שלום breaks \r\n\u2028"
JSON = '{"odd":  9007199254740993, "max": 18446744073709551615, "nul": "\\u0000"}'


def samples():
    photo = bytes(index % 257 % 256 for index in range(5_000_000))
    nothing = Media(mime_type="image/png", data=b"")
    messages = [
        system(TEXT),
        developer(""),
        user(TEXT, id=TEXT, name=TEXT, metadata={TEXT: TEXT, "empty": ""}, token_count=2**31 - 1),
        user(
            Media(mime_type="image/png", name=TEXT, data=photo),
            Media(mime_type="audio/wav", uri="https://example.com/a.wav"),
            Media(mime_type="application/pdf", file_id="file-1"),
        ),
        assistant(
            Reasoning(text=TEXT, signature="c2ln", provider="anthropic"),
            ToolCall(id="call-1", name="look_up", arguments=JSON, signature="Y2FsbA=="),
        ),
        tool_result("call-1", TEXT, nothing, tool_name="look_up", is_error=True),
        ChatMessage(
            role=Role.ROLE_ASSISTANT, token_count=0, native=Native(format="interop", json=JSON)
        ),
    ]
    for sequence, message in enumerate(messages):
        message.sequence = sequence
        message.create_time.seconds, message.create_time.nanos = 253_402_300_799, 999_999_999
    return messages
