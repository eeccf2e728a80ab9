"""Converts the stored messages of one entry to a Pydantic AI message, whoever wrote them."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC
from typing import Any

from pydantic_ai import messages as ai

from memorystore import ChatMessage, Media, Part, Role
from memorystore.adapters._pydantic_ai.write import FORMAT, binaries_in

_URLS: dict[str, Any] = {"image": ai.ImageUrl, "audio": ai.AudioUrl, "video": ai.VideoUrl}


def from_stored(stored: Sequence[ChatMessage]) -> ai.ModelMessage:
    first, *others = shares = [_from_native(each) or _from_parts(each) for each in stored]
    if not others:
        return first
    whole: Any = copy.copy(first)
    whole.parts = [part for share in shares if share.kind == first.kind for part in share.parts]
    message: ai.ModelMessage = whole
    return message


def _from_native(stored: ChatMessage) -> ai.ModelMessage | None:
    if stored.native.format != FORMAT:
        return None
    inline = [part.media.data for part in stored.parts if part.media.HasField("data")]
    try:
        [message] = ai.ModelMessagesTypeAdapter.validate_json(f"[{stored.native.json}]")
        for binary, data in zip(binaries_in(message), inline, strict=True):
            binary.data = data
    except ValueError:
        # The server does not validate this format, so another writer may have stored any JSON.
        return None
    return message


def _from_parts(stored: ChatMessage) -> ai.ModelMessage:
    """Reasoning is left out, because only the provider that signed it would accept it."""
    time = stored.create_time.ToDatetime(UTC)
    if stored.role == Role.ROLE_ASSISTANT:
        return ai.ModelResponse(list(_response_parts(stored)), timestamp=time)
    parts: list[ai.ModelRequestPart] = [
        ai.ToolReturnPart(
            result.name,
            _content(result.parts),
            result.call_id,
            timestamp=time,
            outcome="failed" if result.is_error else "success",
        )
        for part in stored.parts
        if part.HasField("tool_result")
        for result in [part.tool_result]
    ]
    if content := _content(stored.parts):
        is_instruction = stored.role in (Role.ROLE_SYSTEM, Role.ROLE_DEVELOPER)
        if is_instruction and isinstance(content, str):
            parts.append(ai.SystemPromptPart(content, timestamp=time))
        else:
            parts.append(ai.UserPromptPart(content, timestamp=time))
    return ai.ModelRequest(parts, timestamp=time)


def _response_parts(stored: ChatMessage) -> Iterator[ai.ModelResponsePart]:
    # A model splits a sentence, as at each citation, so the texts are joined.
    if text := "".join(part.text for part in stored.parts):
        yield ai.TextPart(text)
    for part in stored.parts:
        if part.HasField("tool_call"):
            call = part.tool_call
            yield ai.ToolCallPart(call.name, call.arguments or None, call.id)
        elif part.media.HasField("data"):
            yield ai.FilePart(_media(part.media))


def _content(parts: Iterable[Part]) -> Any:
    items = [
        part.text or _media(part.media) for part in parts if part.text or part.HasField("media")
    ]
    return "\n\n".join(items) if all(isinstance(item, str) for item in items) else items


def _media(media: Media) -> Any:
    if media.HasField("data"):
        return ai.BinaryContent.narrow_type(
            ai.BinaryContent(media.data, media_type=media.mime_type)
        )
    if not media.uri:
        # An uploaded file is known to one provider, and the log does not say which.
        return f"[a file: {media.name or media.file_id}]"
    kind, _, subtype = media.mime_type.partition("/")
    media_type = None if subtype in ("", "*") else media.mime_type
    return _URLS.get(kind, ai.DocumentUrl)(media.uri, media_type=media_type)


def pair_results(messages: Iterable[ai.ModelMessage]) -> None:
    """Give each call an id and each result its tool's name, where a framework left them out."""
    waiting: list[ai.ToolCallPart] = []
    for number, message in enumerate(messages):
        for index, part in enumerate(message.parts):
            if isinstance(part, ai.ToolCallPart):
                part.tool_call_id = part.tool_call_id or f"call_{number}_{index}"
                waiting.append(part)
            elif isinstance(part, ai.ToolReturnPart):
                field = "tool_call_id" if part.tool_call_id else "tool_name"
                calls = (each for each in waiting if getattr(each, field) == getattr(part, field))
                if call := next(calls, None):
                    waiting.remove(call)
                    part.tool_call_id = call.tool_call_id
                    part.tool_name = part.tool_name or call.tool_name
