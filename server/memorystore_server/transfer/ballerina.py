"""Imports and exports the tables of Ballerina's `ballerinax/ai.sqlite` store.

Each row of `chat_messages` holds one message as JSON. An import keeps that JSON as the message's
`native`, so that an export can write it back unchanged. A row of `checkpoints` holds a run that
waits for approval, and becomes an entry of state.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby, zip_longest
from pathlib import Path

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_TOOL,
    ROLE_USER,
    ChatMessage,
    Part,
    ToolCall,
    ToolResult,
)
from memorystore.v1.state_pb2 import StateEntry
from memorystore_server.formats.jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    json_array,
    json_object,
    mend_surrogates,
    quote,
    quote_if_set,
)
from memorystore_server.formats.media import media_part
from memorystore_server.store.bulk import Heading
from memorystore_server.transfer.foreign import Layout, StateTable, parse_row
from memorystore_server.transfer.records import BadRow
from memorystore_server.transfer.tables import TableWriter, text_of

_FORMAT = "ballerina"
_CHECKPOINT_KEY = "ballerina/checkpoint"
_ROLES = {
    "system": ROLE_SYSTEM,
    "user": ROLE_USER,
    "assistant": ROLE_ASSISTANT,
    "function": ROLE_TOOL,
}
_ROLE_NAMES = {role: name for name, role in _ROLES.items()}
_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

_SCHEMA = """
CREATE TABLE chat_messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message_key TEXT NOT NULL,
    message_role TEXT NOT NULL CHECK (message_role IN ('user', 'system', 'assistant', 'function')),
    message_json TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX chat_messages_key_id_idx ON chat_messages (message_key, id);
CREATE UNIQUE INDEX chat_messages_system_uidx ON chat_messages (message_key)
    WHERE message_role = 'system';
CREATE TABLE checkpoints (
    session_id TEXT PRIMARY KEY,
    approval_json TEXT NOT NULL,
    updated_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
"""


def _read_row(text: str, _role: str = "", _is_first: bool = False) -> ChatMessage:
    record = parse_row(text)
    if not (role := _ROLES.get(as_text(record.get("role")))):
        raise BadRow(f"role is none of {', '.join(_ROLES)}")
    message = ChatMessage(role=role)
    name, parts = as_text(record.get("name")), message.parts
    if role == ROLE_TOOL:
        result = parts.add().tool_result
        result.call_id, result.name = as_text(record.get("id")), name
        parts = result.parts
    else:
        message.name = name
    match record.get("content"):
        case str(content):
            parts.add(text=content)
        case {"strings": list(strings), "insertions": list(insertions)}:
            parts.extend(_template_parts(strings, insertions))
        case None if role in (ROLE_ASSISTANT, ROLE_TOOL):
            pass
        case _:
            raise BadRow("content is neither a text nor a template")
    if role == ROLE_ASSISTANT:
        for call in as_objects(record.get("toolCalls")):
            arguments = _compact_json(call.get("arguments") or {})
            call_id, tool = as_text(call.get("id")), as_text(call.get("name"))
            parts.add(tool_call=ToolCall(id=call_id, name=tool, arguments=arguments))
    return message


def _template_parts(strings: list[object], insertions: list[object]) -> Iterator[Part]:
    """Return the parts of a Ballerina prompt template, with its insertions filled in.

    Strings and insertions alternate, and adjacent texts are joined. For example, the strings ["Hi
    ", "!"] and the insertions ["Ann"] give the single text part "Hi Ann!".
    """
    values = chain.from_iterable(zip_longest(strings, insertions))
    pieces = (piece for value in values for piece in _value_parts(value))
    for is_text, run in groupby(pieces, lambda piece: piece.HasField("text")):
        parts = list(run)
        yield from [Part(text="".join(part.text for part in parts))] if is_text else parts


def _value_parts(value: object) -> list[Part]:
    """Return the parts for one string or insertion of a template.

    A Ballerina document, or a list of them, gives a part each. Any other value becomes text.
    """
    documents = [_document_part(each) for each in (value if isinstance(value, list) else [value])]
    if documents and all(documents):
        return [document for document in documents if document]
    if value is None or value == "":
        return []
    return [Part(text=value if isinstance(value, str) else _compact_json(value))]


def _document_part(value: object) -> Part | None:
    match value:
        case {"type": "text" | "text-chunk", "content": str(text)}:
            return Part(text=text)
        case {"type": "image" | "audio" | "file" | "binary" as kind, "content": content}:
            return _media_part(kind, content, as_object(as_object(value).get("metadata")))
    return None


def _media_part(kind: str, content: object, metadata: Object) -> Part | None:
    part = media_part(
        metadata.get("mimeType") or (f"{kind}/*" if kind in ("image", "audio") else ""),
        name=metadata.get("fileName"),
        url=content,
        file_id=as_object(content).get("fileId"),
    )
    # Ballerina writes a byte array as a JSON list of numbers.
    if isinstance(content, list):
        with suppress(TypeError, ValueError):
            part.media.data = bytes(content)
    return part if part.media.WhichOneof("source") else None


LAYOUT = Layout(
    "Ballerina ai.sqlite",
    key="message_key",
    order=("id",),
    content="message_json",
    read=_read_row,
    native_format=_FORMAT,
    time="created_at",
    state=StateTable("session_id", "approval_json", "updated_at", _CHECKPOINT_KEY),
    left_behind=("checkpoints",),
)


class Writer(TableWriter):
    """Exports conversations to a new SQLite file with Ballerina's tables."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, _SCHEMA)
        self._is_first = True
        # The tool name for each unanswered call id. Ballerina needs the name on a result, where
        # other frameworks leave it out.
        self._open_calls: dict[str, str] = {}

    def begin(self, heading: Heading) -> None:
        self._is_first, self._open_calls = True, {}
        self._lose("owners", bool(heading.conversation.owner))
        super().begin(heading)

    def add(self, message: ChatMessage) -> None:
        for part in message.parts:
            if part.HasField("tool_call"):
                self._open_calls[part.tool_call.id] = part.tool_call.name
        if _has_unchanged_native(message):
            rows = [(_ROLE_NAMES[message.role], message.native.json)]
            # The native JSON is exported whole, so keep it and its parts out of the count of
            # losses.
            message.ClearField("native")
            message.ClearField("parts")
        elif not (rows := list(self._rows_from_parts(message))):
            self._lose("whole messages")
        self._lose_extras(message)
        time = message.create_time.ToDatetime().isoformat(" ", "seconds")
        for role, text in rows:
            self._connection.execute(
                "INSERT INTO chat_messages VALUES (NULL, ?, ?, ?, ?)", (self._key, role, text, time)
            )
            self._is_first = False

    def add_state(self, entry: StateEntry) -> None:
        if entry.key == _CHECKPOINT_KEY:
            with suppress(UnicodeDecodeError):
                time = entry.update_time.ToDatetime().isoformat(" ", "seconds")
                row = self._key, entry.value.decode(), time
                self._connection.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", row)
                return
        super().add_state(entry)

    def _rows_from_parts(self, message: ChatMessage) -> Iterator[tuple[str, str]]:
        """Yield (role, JSON) for each of a message's tool results, and then for the rest of it."""
        for part in message.parts:
            if part.HasField("tool_result"):
                yield "function", self._result_json(part.tool_result)
        text, name = text_of(message.parts), quote_if_set(message.name)
        content = None if text is None else quote(text)
        calls = [
            self._call_json(part.tool_call) for part in message.parts if part.HasField("tool_call")
        ]
        if message.role == ROLE_ASSISTANT:
            if content or calls:
                listed = json_array(calls) if calls else "null"
                fields = {"content": content or "null", "name": name, "toolCalls": listed}
                yield "assistant", json_object(role='"assistant"', **fields)
            return
        self._lose("tool calls", len(calls))
        role = "system" if message.role in (ROLE_SYSTEM, ROLE_DEVELOPER) else "user"
        # The table allows one system row per conversation, so only a leading one is written.
        if content and (role == "user" or self._is_first):
            yield role, json_object(role=quote(role), content=content, name=name)

    def _call_json(self, call: ToolCall) -> str:
        arguments = call.arguments or "{}"
        try:
            parse_row(arguments)
        except BadRow:
            self._lose("tool arguments that are no JSON object")
            arguments = "null"
        self._lose("calls' signatures", bool(call.signature))
        return json_object(
            name=quote(call.name), arguments=mend_surrogates(arguments), id=quote_if_set(call.id)
        )

    def _result_json(self, result: ToolResult) -> str:
        self._lose("media", sum(part.HasField("media") for part in result.parts))
        self._lose("results' error flags", result.is_error)
        text, called = text_of(result.parts), self._open_calls.pop(result.call_id, "")
        return json_object(
            role='"function"',
            content="null" if text is None else quote(text),
            name=quote(result.name or called),
            id=quote_if_set(result.call_id),
        )


def _has_unchanged_native(message: ChatMessage) -> bool:
    """Tell whether a message has Ballerina JSON that still matches its role, name and parts.

    An edit, such as a redaction, may have changed only the parts. Exporting the original JSON would
    then bring the removed text back.
    """
    if message.native.format != _FORMAT:
        return False
    try:
        read = _read_row(message.native.json)
    except BadRow:
        return False
    return (read.role, read.name, read.parts[:]) == (message.role, message.name, message.parts[:])
