"""The OpenAI Agents SDK's `SQLiteSession`: one Responses item a row."""

import re

from memorystore.v1.message_pb2 import ROLE_DEVELOPER, ChatMessage
from memorystore_server.transfer.foreign import Layout, parse_row

# Spares most rows a second parse. The letters could also be escaped.
_MAY_BE_SYSTEM = re.compile(r'"system"|\\u00[67]')


def _read(text: str, _role: str, _is_first: bool) -> ChatMessage:
    message = ChatMessage()
    message.native.format, message.native.json = "openai.responses", text
    if _MAY_BE_SYSTEM.search(text) and parse_row(text).get("role") == "system":
        message.role = ROLE_DEVELOPER  # The SDK expects it in its place, not in the slot.
    return message


LAYOUT = Layout(
    "OpenAI Agents SDK",
    key="session_id",
    order=("id",),
    content="message_data",
    read=_read,
    time="created_at",
    # Of `AdvancedSQLiteSession`.
    left_behind=("message_structure", "turn_usage"),
)
