"""The format "openai.chat": OpenAI's Chat Completions API, and services compatible with it.

One stored message is one element of `messages`. `history.Format` describes the public functions.
"""

import re
from collections.abc import Iterator, Sequence

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_TOOL,
    ROLE_USER,
    Media,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
)

from . import media
from .call_ids import CallRules, adapt_calls, plain_name
from .history import ATTACHED_BELOW, NO_CONTENT, Call, Content, Entry, History
from .jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    edit,
    json_array,
    json_object,
    quote,
    quote_if_set,
)

PROVIDER = "openai"

# OpenAI refuses a tool call id that is empty or longer than 40 characters.
_CALL_RULES = CallRules(id_syntax=re.compile(r".{1,40}", re.DOTALL))
_ROLES = {
    "system": ROLE_SYSTEM,
    "developer": ROLE_DEVELOPER,
    "user": ROLE_USER,
    "assistant": ROLE_ASSISTANT,
    "tool": ROLE_TOOL,
    "function": ROLE_TOOL,
}
_ROLE_NAMES = {ROLE_SYSTEM: "system", ROLE_DEVELOPER: "developer", ROLE_ASSISTANT: "assistant"}
_KNOWN_BLOCKS = ("text", "refusal", "image_url", "input_audio", "file")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


def role_of(item: Object) -> Role | None:
    return _ROLES.get(as_text(item.get("role")))


def read(item: Object, text: str) -> list[Part]:
    parts = _read_content(item.get("content"))
    if role_of(item) == ROLE_TOOL:
        call_id, name = as_text(item.get("tool_call_id")), as_text(item.get("name"))
        return [Part(tool_result=ToolResult(call_id=call_id, name=name, parts=parts))]
    if role_of(item) != ROLE_ASSISTANT:
        return parts
    # OpenAI returns no reasoning in this API, but compatible services do, in one of these fields.
    if reasoning := as_text(item.get("reasoning_content")) or as_text(item.get("reasoning")):
        parts.insert(0, Part(reasoning=Reasoning(text=reasoning)))
    for other_text in item.get("refusal"), as_object(item.get("audio")).get("transcript"):
        if as_text(other_text):
            parts.append(Part(text=other_text))
    calls = as_objects(item.get("tool_calls"))
    # `function_call` is the deprecated form of `tool_calls`: a single call, without an id.
    if as_object(item.get("function_call")):
        calls.append({"function": item["function_call"]})
    return parts + [_read_call(call) for call in calls]


def _read_content(content: object) -> list[Part]:
    if isinstance(content, str):
        return [Part(text=content)]
    return [
        _read_block(block) for block in as_objects(content) if block.get("type") in _KNOWN_BLOCKS
    ]


def _read_block(block: Object) -> Part:
    value = block.get(block["type"])
    fields = as_object(value)
    match block["type"]:
        case "image_url":
            return media.media_part("image/*", url=fields.get("url", value))
        case "input_audio":
            kind = as_text(fields.get("format")).replace("mp3", "mpeg") or "*"
            return media.media_part(f"audio/{kind}", encoded=fields.get("data"))
        case "file":
            name, encoded = fields.get("filename"), fields.get("file_data")
            return media.media_part("", name=name, encoded=encoded, file_id=fields.get("file_id"))
    return Part(text=as_text(value))


def _read_call(call: Object) -> Part:
    tool = as_object(call.get("function") or call.get("custom"))
    # Gemini's OpenAI-compatible endpoint puts a call's thought signature in `extra_content`.
    google = as_object(as_object(call.get("extra_content")).get("google"))
    return Part(
        tool_call=ToolCall(
            id=as_text(call.get("id")),
            name=as_text(tool.get("name")),
            arguments=as_text(tool.get("arguments") or tool.get("input")),
            signature=as_text(google.get("thought_signature")),
        )
    )


def has_format_only_content(item: Object) -> bool:
    blocks = as_objects(item.get("content"))
    return bool(item.get("audio")) or any(
        block.get("type") not in _KNOWN_BLOCKS for block in blocks
    )


def without_reasoning(item: Object, text: str) -> str | None:
    rest = edit(text, reasoning_content=None, reasoning=None, reasoning_details=None)
    return None if _is_empty_message(item) else rest


def _is_empty_message(item: Object) -> bool:
    others = ("tool_calls", "function_call", "audio", "refusal")
    return item.get("content") is None and not any(map(item.get, others))


def write(history: History) -> str:
    adapt_calls(history, _CALL_RULES)
    messages = [_message(history.system, history)] if history.system else []
    for group in history.grouped(history.entries):
        first = group[0]
        if len(group) == 1 and (message := _simple_message(first)):
            messages.append(message)
        elif first.results:
            messages += _result_messages(group, history)
        elif first.role == ROLE_ASSISTANT:
            messages += _response_messages(group, history)
        else:
            messages.append(_message(first, history))
    return json_object(messages=json_array(filter(None, messages)))


def _simple_message(entry: Entry) -> str | None:
    """Return the JSON of a message that needs no adapting, or None if it needs a closer look.

    This is the fast path for most messages: plain text, or native JSON with calls or results.
    """
    if entry.native:
        has_content = entry.results or entry.calls or entry.plain_text() is not None
        return entry.native if has_content else None
    if entry.name or (text := entry.plain_text()) is None:
        return None
    role = _ROLE_NAMES.get(entry.role, "user")
    return f'{{"role":"{role}","content":{quote(text)}}}'


def _message(entry: Entry, history: History) -> str | None:
    if entry.native:
        return entry.native
    if not entry.content:
        history.note_left_out(entry, "a message with no content")
        return None
    role = _ROLE_NAMES.get(entry.role, "user")
    content = entry.content if role == "user" else history.text_only(entry)
    return json_object(
        role=quote(role), content=_content_json(content, entry, history), name=_name_json(entry)
    )


def _name_json(entry: Entry) -> str | None:
    """Return the participant's name as JSON, in the characters that OpenAI allows, or None."""
    return quote_if_set(entry.name and plain_name(entry.name))


def _response_messages(group: list[Entry], history: History) -> Iterator[str | None]:
    """Yield the assistant messages for the entries of one model response.

    OpenAI refuses anything but tool messages after a message with tool calls. So the first entry
    with calls and all the entries after it are merged into one message. Entries directly before it
    are merged in too, as long as neither they nor it has native JSON to preserve.
    """
    start = next((index for index, entry in enumerate(group) if entry.calls), len(group))
    while 0 < start < len(group) and not group[start].native and not group[start - 1].native:
        start -= 1
    for entry in group[:start]:
        yield _assistant_message([entry], history)
    if group[start:]:
        yield _assistant_message(group[start:], history)


def _assistant_message(entries: list[Entry], history: History) -> str | None:
    """Merge entries into one assistant message, or return None if there is nothing to send.

    OpenAI refuses an assistant message that has neither content nor tool calls.
    """
    first = entries[0]
    if first.native and len(entries) == 1:
        if not (history.is_window and role_of(first.item) and _is_empty_message(first.item)):
            return first.native
        history.note_left_out(first, "a message with no content")
        return None
    texts: list[str] = []
    for entry in entries:
        history.rebuild(entry, "the calls of one response must share a message")
        texts += history.text_only(entry)
        if not entry.content:
            history.note_left_out(entry, "a message with no content")
    calls = [_call_json(call) for entry in entries for call in entry.calls]
    if not texts and not calls:
        return None
    return json_object(
        role='"assistant"',
        content=_content_json(texts, first, history) if texts else "null",
        name=_name_json(first),
        tool_calls=json_array(calls) if calls else None,
    )


def _call_json(call: Call) -> str:
    function = json_object(name=quote(call.name), arguments=quote(call.stored.arguments or "{}"))
    return json_object(id=quote(call.id), type='"function"', function=function)


def _result_messages(group: list[Entry], history: History) -> Iterator[str | None]:
    """Yield a tool message for each result, and then whatever else the entries hold.

    OpenAI takes only text in a tool message, so the results' media follows in a user message.
    """
    attachments: list[str] = []
    for entry in group:
        if entry.native:
            yield entry.native
            continue
        for result in entry.results:
            content = history.result_content(result, mark_error=True)
            texts = [text for text in content if isinstance(text, str)]
            files = [file for file in content if isinstance(file, Media)]
            if blocks := _content_blocks(files, entry, history):
                history.note_adapted(entry, "a result's media follows in a user message")
                attachments += blocks
            if not texts:
                texts = [ATTACHED_BELOW if blocks else NO_CONTENT if files else ""]
            yield json_object(
                role='"tool"',
                tool_call_id=quote(result.call_id),
                content=_content_json(texts, entry, history),
            )
    if attachments:
        yield json_object(role='"user"', content=json_array(attachments))
    for entry in group:
        if entry.content and not entry.native:
            yield _message(entry, history)


def _content_json(content: Sequence[Content], entry: Entry, history: History) -> str:
    """Return the value of `content`: a string for a single text, otherwise a list of blocks."""
    if len(content) == 1 and isinstance(content[0], str):
        return quote(content[0])
    blocks = _content_blocks(content, entry, history)
    return json_array(blocks) if blocks else quote(NO_CONTENT)


def _content_blocks(content: Sequence[Content], entry: Entry, history: History) -> list[str]:
    blocks = []
    for piece in content:
        if isinstance(piece, str):
            blocks.append(json_object(type='"text"', text=quote(piece)))
        elif isinstance(piece, Media) and (block := _media_block(piece, entry)):
            blocks.append(block)
        else:
            history.note_cannot_carry(entry, piece)
    return blocks


def _media_block(file: Media, entry: Entry) -> str | None:
    """Return the content block for some media, or None if this API does not take it."""
    kind = media.type_of(file)
    has_data = bool(file.data)
    if kind.startswith("image/"):
        is_inline = has_data and kind in media.IMAGE_TYPES
        url = media.data_url(file) if is_inline else media.public_url(file)
        return url and json_object(type='"image_url"', image_url=json_object(url=quote(url)))
    if has_data and kind in _AUDIO_FORMATS:
        audio = json_object(data=quote(media.encode(file)), format=quote(_AUDIO_FORMATS[kind]))
        return json_object(type='"input_audio"', input_audio=audio)
    if has_data and kind.startswith("text/"):
        return json_object(type='"text"', text=quote(file.data.decode(errors="replace")))
    if has_data and kind == media.PDF:
        name, url = file.name or "file.pdf", media.data_url(file)
        fields = json_object(filename=quote(name), file_data=quote(url))
        return json_object(type='"file"', file=fields)
    if kind in ("", media.PDF) and (file_id := media.file_id_for(PROVIDER, file, entry.origin)):
        return json_object(type='"file"', file=json_object(file_id=quote(file_id)))
    return None
