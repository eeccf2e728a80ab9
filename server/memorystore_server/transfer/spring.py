"""Imports and exports the table of Spring AI's `JdbcChatMemoryRepository`.

An import reads the schemas of Spring AI 1.x and 2.0, and an export writes that of 2.0.
"""

from pathlib import Path

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_TOOL,
    ROLE_USER,
    ChatMessage,
)
from memorystore_server.store.bulk import Heading
from memorystore_server.transfer.foreign import Layout
from memorystore_server.transfer.records import BadRow
from memorystore_server.transfer.tables import TableWriter, text_of

_ROLES = {"SYSTEM": ROLE_SYSTEM, "USER": ROLE_USER, "ASSISTANT": ROLE_ASSISTANT, "TOOL": ROLE_TOOL}
_TYPES = {role: name for name, role in _ROLES.items()} | {ROLE_DEVELOPER: "SYSTEM"}

_SCHEMA = """
CREATE TABLE SPRING_AI_CHAT_MEMORY (
    conversation_id TEXT NOT NULL,
    content TEXT NOT NULL,
    type TEXT NOT NULL,
    timestamp INTEGER NOT NULL,
    sequence_id INTEGER NOT NULL,
    CHECK (type IN ('USER', 'ASSISTANT', 'SYSTEM', 'TOOL'))
);
CREATE INDEX SPRING_AI_CHAT_MEMORY_CONVERSATION_ID_TIMESTAMP_IDX
ON SPRING_AI_CHAT_MEMORY(conversation_id, timestamp);
CREATE INDEX SPRING_AI_CHAT_MEMORY_CONVERSATION_ID_SEQUENCE_ID_IDX
ON SPRING_AI_CHAT_MEMORY(conversation_id, sequence_id);
"""
# Spring AI's table has no owners. They go in `docs_conversation`, an application's own table, which
# is also where an import looks for them.
_ADD_OWNER = """
CREATE TABLE IF NOT EXISTS docs_conversation (
    conversation_id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO docs_conversation VALUES (?, ?, ?)
"""


def _read_row(content: str, kind: str, is_first: bool) -> ChatMessage:
    if not (role := _ROLES.get(kind)):
        raise BadRow(f"type is none of {', '.join(_ROLES)}")
    # Only a leading system message fills the system slot. A later one stays in the log.
    message = ChatMessage(role=ROLE_DEVELOPER if role == ROLE_SYSTEM and not is_first else role)
    # In the format "spring.ai", the Java adapter stores only what parts cannot hold, such as
    # metadata. The table has nothing of that kind, so the JSON is an empty object.
    message.native.format, message.native.json = "spring.ai", "{}"
    if role != ROLE_TOOL:
        message.parts.add(text=content)
    elif content:
        message.parts.add().tool_result.parts.add(text=content)
    else:
        raise BadRow("the TOOL row is empty: Spring AI 1.x stored neither calls nor results")
    return message


LAYOUT = Layout(
    "Spring AI",
    key="conversation_id",
    order=("sequence_id", "timestamp"),
    content="content",
    read=_read_row,
    role="type",
    time="timestamp",
    has_local_times=True,
    owners="docs_conversation",
)


class Writer(TableWriter):
    """Exports conversations to a new SQLite file with Spring AI 2.0's text-only table."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, _SCHEMA)
        self._position = 0

    def begin(self, heading: Heading) -> None:
        self._position = 0
        super().begin(heading)
        conversation = heading.conversation
        if conversation.owner:
            created = conversation.create_time.ToMilliseconds()
            self._connection.execute(_ADD_OWNER, (self._key, conversation.owner, created))

    def add(self, message: ChatMessage) -> None:
        if message.native.json == "{}":
            # Empty native JSON, as an import stores it, should not be counted as a loss.
            message.ClearField("native")
        self._lose_extras(message)
        self._lose("participants' names", bool(message.name))
        self._lose("tool calls", sum(part.HasField("tool_call") for part in message.parts))
        self._lose("tool results", sum(part.HasField("tool_result") for part in message.parts))
        text = text_of(message.parts)
        if text is None or message.role == ROLE_TOOL:
            self._lose("whole messages")
            return
        time = message.create_time.ToMilliseconds()
        self._connection.execute(
            "INSERT INTO SPRING_AI_CHAT_MEMORY VALUES (?, ?, ?, ?, ?)",
            (self._key, text, _TYPES[message.role], time, self._position),
        )
        self._position += 1
