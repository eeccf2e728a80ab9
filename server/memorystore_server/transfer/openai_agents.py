"""Imports the table of the OpenAI Agents SDK's `SQLiteSession`.

Each row holds one item of the Responses API, which is stored as native JSON in that format.
"""

import re

from memorystore.v1.message_pb2 import ROLE_DEVELOPER, ChatMessage
from memorystore_server.transfer.foreign import Layout, parse_row

# A quick test that saves parsing most rows here, since they are parsed again when they are stored.
# A system message contains "system", unless some of those letters are written as `\u00..` escapes.
_MAY_BE_SYSTEM = re.compile(r'"system"|\\u00[67]')


def _read_row(text: str, _role: str, _is_first: bool) -> ChatMessage:
    message = ChatMessage()
    message.native.format, message.native.json = "openai.responses", text
    if _MAY_BE_SYSTEM.search(text) and parse_row(text).get("role") == "system":
        # The SDK expects to read a system message back at its position among the items. As
        # ROLE_SYSTEM it would move to the system slot, while ROLE_DEVELOPER keeps it in the log.
        message.role = ROLE_DEVELOPER
    return message


LAYOUT = Layout(
    "OpenAI Agents SDK",
    key="session_id",
    order=("id",),
    content="message_data",
    read=_read_row,
    time="created_at",
    # `AdvancedSQLiteSession` adds these tables. They are reported, but not imported.
    left_behind=("message_structure", "turn_usage"),
)
