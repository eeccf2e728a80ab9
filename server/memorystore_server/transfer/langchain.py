"""LangChain's `SQLChatMessageHistory`: `{type, data}` in each row, and no times."""

import json
from collections.abc import Iterator

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_TOOL,
    ROLE_USER,
    ChatMessage,
    Part,
    Reasoning,
    ToolCall,
    ToolResult,
)
from memorystore_server.formats.jsontext import Object, as_object, as_objects, as_text
from memorystore_server.formats.media import media_part
from memorystore_server.transfer.foreign import Layout, parse_row
from memorystore_server.transfer.records import BadRow

_ROLE_BY_TYPE = {
    **dict.fromkeys(("human", "HumanMessageChunk", "chat", "ChatMessageChunk"), ROLE_USER),
    **dict.fromkeys(("ai", "AIMessageChunk"), ROLE_ASSISTANT),
    **dict.fromkeys(("system", "SystemMessageChunk"), ROLE_SYSTEM),
    **dict.fromkeys(("tool", "ToolMessageChunk", "function", "FunctionMessageChunk"), ROLE_TOOL),
}
# A message of the type `chat` names its own role.
_CHAT_ROLES = {"assistant": ROLE_ASSISTANT, "system": ROLE_SYSTEM, "developer": ROLE_DEVELOPER}


def _read(text: str, _role: str, is_first: bool) -> ChatMessage:
    record = parse_row(text)
    data = as_object(record.get("data"))
    if not (role := _ROLE_BY_TYPE.get(as_text(record.get("type")))):
        raise BadRow("type is not one of LangChain's message types")
    if not isinstance(content := data.get("content"), str | list):
        raise BadRow("data.content is neither a text nor a list")
    if role == ROLE_USER:
        role = _CHAT_ROLES.get(as_text(data.get("role")), role)
    if role == ROLE_SYSTEM and not is_first:
        role = ROLE_DEVELOPER

    name = as_text(data.get("name"))
    message = ChatMessage(id=as_text(data.get("id")), role=role, name=name)
    blocks = [content] if isinstance(content, str) else content
    parts = [part for block in blocks if (part := _part(block))]
    if role == ROLE_TOOL:
        result = ToolResult(
            call_id=as_text(data.get("tool_call_id")),
            name=name,
            parts=[part for part in parts if not part.HasField("reasoning")],
            is_error=data.get("status") == "error",
        )
        parts = [Part(tool_result=result)]
    elif role == ROLE_ASSISTANT and (calls := list(_calls(data))):
        parts = [*(parts if content else ()), *(Part(tool_call=call) for call in calls)]
    message.parts.extend(parts)
    return message


def _calls(data: Object) -> Iterator[ToolCall]:
    # These two lists hold every call. The content may repeat some in a provider's own form.
    calls = as_objects(data.get("tool_calls")) + as_objects(data.get("invalid_tool_calls"))
    for call in calls:
        yield _call(call.get("id"), call.get("name"), call.get("args"))
    if not calls and (extras := as_object(data.get("additional_kwargs"))):
        # Before it had those lists, LangChain kept OpenAI's own fields.
        for call in as_objects(extras.get("tool_calls")):
            function = as_object(call.get("function"))
            yield _call(call.get("id"), function.get("name"), function.get("arguments"))
        if function := as_object(extras.get("function_call")):
            yield _call(None, function.get("name"), function.get("arguments"))


def _call(call_id: object, name: object, arguments: object) -> ToolCall:
    if isinstance(arguments, dict):
        arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
    return ToolCall(id=as_text(call_id), name=as_text(name), arguments=as_text(arguments))


def _part(block: object) -> Part | None:
    match block:
        case str(text) | {"type": "text" | "text-plain", "text": str(text)}:
            return Part(text=text)
        case {"type": "reasoning", "reasoning": str(text)}:
            return Part(reasoning=Reasoning(text=text))
        case {"type": "thinking", "thinking": str(text)}:
            return Part(reasoning=Reasoning(text=text))
        case {"type": "image_url", "image_url": {"url": url} | url}:
            return media_part("image/*", url=url)
        case {"type": "input_audio", "input_audio": {"data": encoded, "format": str(kind)}}:
            return media_part(f"audio/{kind.replace('mp3', 'mpeg')}", encoded=encoded)
        case {"type": "image" | "audio" | "video" | "file" | "document" | "text-plain" as kind}:
            return _media(kind, as_object(block))
    return None


def _media(kind: str, block: Object) -> Part | None:
    """Read LangChain's standard blocks, old and new, and Anthropic's and OpenAI's own."""
    fields = block | as_object(block.get("source") or block.get("file"))
    if "text" in (fields.get("source_type"), fields.get("type")):
        return Part(text=as_text(fields.get("text") or fields.get("data")))
    any_of_kind = f"{kind}/*" if kind in ("image", "audio", "video") else ""
    part = media_part(
        fields.get("mime_type") or fields.get("media_type") or any_of_kind,
        name=fields.get("filename") or as_object(fields.get("extras")).get("filename"),
        encoded=fields.get("base64") or fields.get("data") or fields.get("file_data"),
        url=fields.get("url"),
        file_id=fields.get("id") if fields.get("source_type") == "id" else fields.get("file_id"),
    )
    return part if part.media.WhichOneof("source") else None


LAYOUT = Layout(
    "LangChain",
    key="session_id",
    order=("id",),
    content="message",
    read=_read,
    native_format="langchain",
)
