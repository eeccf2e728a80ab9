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
from .cache_marks import limit_cache_marks
from .call_ids import CallRules, adapt_calls, plain_name
from .compatible import adapt_chat_messages, call_rules
from .history import ATTACHED_BELOW, NO_CONTENT, WAITING_MEDIA, Call, Content, Entry, History
from .jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    edit,
    elements,
    json_array,
    json_object,
    members,
    quote,
    quote_if_set,
)
from .shapes import has_foreign_content

PROVIDER = "openai"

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
# OpenAI returns no reasoning in this API, but compatible services and gateways do, in these fields.
# Mistral puts it in a `thinking` block of the content.
_REASONING_TEXTS = ("reasoning_content", "reasoning")
_REASONING_LISTS = ("reasoning_details", "thinking_blocks")


def messages_in(item: Object, text: str) -> list[str] | None:
    """Unpack a `chat.completion`, of which the first choice counts, or one of its choices."""
    if "role" in item:
        return None
    if choices := as_objects(item.get("choices")):
        item, text = choices[0], next(elements(members(text)["choices"]))
    if not (message := as_object(item.get("message"))):
        return None
    unset = [key for key, value in message.items() if value is None and key != "content"]
    return [edit(members(text)["message"], **dict.fromkeys([*unset, "annotations"]))]


def is_malformed(item: Object) -> bool:
    own_blocks = (*_KNOWN_BLOCKS, "thinking")
    return has_foreign_content(item, "content", own_blocks) or item.get("role") == "model"


def role_of(item: Object) -> Role | None:
    return _ROLES.get(as_text(item.get("role")))


def read(item: Object, text: str) -> list[Part]:
    parts = _read_content(item.get("content"))
    if role_of(item) == ROLE_TOOL:
        call_id, name = as_text(item.get("tool_call_id")), as_text(item.get("name"))
        return [Part(tool_result=ToolResult(call_id=call_id, name=name, parts=parts))]
    if role_of(item) != ROLE_ASSISTANT:
        return parts
    if reasoning := _read_reasoning(item):
        parts.insert(0, Part(reasoning=reasoning))
    for other_text in item.get("refusal"), as_object(item.get("audio")).get("transcript"):
        if as_text(other_text):
            parts.append(Part(text=other_text))
    return parts + [read_call(*pair) for pair in _stored_calls(item, text)]


def _read_reasoning(item: Object) -> Reasoning | None:
    """Return a message's reasoning, with no provider: only the service that wrote it takes it."""
    for key in _REASONING_TEXTS:
        if thought := as_text(item.get(key)):
            return Reasoning(text=thought)
    blocks = [block for key in _REASONING_LISTS for block in as_objects(item.get(key))]
    for block in as_objects(item.get("content")):
        if block.get("type") == "thinking":
            blocks += as_objects(block.get("thinking")) or [block]
    if not blocks:
        return None
    texts = (block.get("text") or block.get("summary") or block.get("thinking") for block in blocks)
    signatures = (as_text(block.get("signature") or block.get("data")) for block in blocks)
    return Reasoning(text="".join(map(as_text, texts)), signature=max(signatures, key=len))


def _stored_calls(item: Object, text: str) -> list[tuple[Object, str]]:
    """Return a message's calls, parsed and as JSON text.

    Some services fill in the fields of a call with empty strings where there is no call.
    """
    calls: list[tuple[Object, str]] = []
    if parsed := as_objects(item.get("tool_calls")):
        calls += zip(parsed, elements(members(text)["tool_calls"]), strict=True)
    # `function_call` is the deprecated form of `tool_calls`: a single call, without an id.
    if function := as_object(item.get("function_call")):
        calls.append(({"function": function}, json_object(function=members(text)["function_call"])))
    return [pair for pair in calls if pair[0].get("id") or any(_tool_of(pair[0]).values())]


def _tool_of(call: Object) -> Object:
    return as_object(call.get("function") or call.get("custom"))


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


def read_call(call: Object, text: str) -> Part:
    tool = _tool_of(call)
    arguments = tool.get("arguments") or tool.get("input")
    # Some services, such as Ollama, give the arguments as an object.
    if text and as_object(as_object(call.get("function")).get("arguments")):
        arguments = members(members(text)["function"])["arguments"]
    # Gemini's OpenAI-compatible endpoint puts a call's thought signature in `extra_content`.
    google = as_object(as_object(call.get("extra_content")).get("google"))
    return Part(
        tool_call=ToolCall(
            id=as_text(call.get("id")),
            name=as_text(tool.get("name")),
            arguments=as_text(arguments),
            signature=as_text(google.get("thought_signature")),
        )
    )


def has_format_only_content(item: Object) -> bool:
    blocks = as_objects(item.get("content"))
    return bool(item.get("audio") or item.get("images")) or any(
        block.get("type") not in _KNOWN_BLOCKS for block in blocks
    )


def without_reasoning(item: Object, text: str) -> str | None:
    changes: dict[str, str | None] = dict.fromkeys(_REASONING_TEXTS + _REASONING_LISTS)
    if blocks := as_objects(item.get("content")):
        pairs = zip(blocks, elements(members(text)["content"]), strict=True)
        rest = [written for block, written in pairs if block.get("type") != "thinking"]
        changes["content"] = json_array(rest) if rest else "null"
        item = item | {"content": rest}
    return None if _is_empty_message(item) else edit(text, **changes)


def _is_empty_message(item: Object) -> bool:
    others = ("tool_calls", "function_call", "audio", "refusal")
    return item.get("content") in (None, []) and not any(map(item.get, others))


def _relabel(entry: Entry) -> str:
    if entry.item.get("role") == "tool":
        [result] = entry.results
        name = quote(result.name) if entry.item.get("name") else None
        return edit(entry.native, tool_call_id=quote(result.call_id), name=name)
    if entry.results or entry.item.get("function_call"):
        return ""
    return edit(entry.native, tool_calls=_stored_calls_json(entry))


def _stored_calls_json(entry: Entry) -> str:
    """Return an entry's `tool_calls`, each with every field that OpenAI requires."""
    calls = []
    for call, (fields, text) in zip(
        entry.calls, _stored_calls(entry.item, entry.native), strict=True
    ):
        kind = "custom" if fields.get("custom") and not fields.get("function") else "function"
        arguments = call.stored.arguments or ("" if kind == "custom" else "{}")
        key = "input" if kind == "custom" else "arguments"
        tool = json_object(name=quote(call.name), **{key: quote(arguments)})
        calls.append(edit(text, id=quote(call.id), type=quote(kind), **{kind: tool}))
    return json_array(calls)


def _is_deprecated_call(call: Call) -> bool:
    """Tell whether a call is a `function_call`, and any result a message of the role "function"."""
    return bool(call.entry.native and call.entry.item.get("function_call")) and all(
        result.entry.native and result.entry.item["role"] == "function" for result in call.results
    )


# OpenAI refuses a tool call id that is empty or longer than 40 characters.
_CALL_RULES = CallRules(
    id_syntax=re.compile(r".{1,40}", re.DOTALL), relabel=_relabel, needs_no_id=_is_deprecated_call
)


def write(history: History) -> str:
    if history.is_window:
        for entry in [history.system, *history.entries] if history.system else history.entries:
            if entry.native and role_of(entry.item):
                _repair_native(entry, history)
    adapt_calls(history, call_rules(history, _CALL_RULES))
    if history.is_window:
        limit_cache_marks(history)
    written = ((entry, text) for entry, text in _messages(history) if text)
    return json_object(messages=json_array(adapt_chat_messages(history, written)))


def _repair_native(entry: Entry, history: History) -> None:
    """Correct what compatible services and SDKs write into a message, and OpenAI refuses."""
    item, changes = entry.item, dict[str, str | None]()
    if len(item) == 2 and isinstance(item.get("content"), str):
        return
    if entry.results:
        has_media = any(part.HasField("media") for part in entry.results[0].stored.parts)
        if has_media or (item["role"] == "tool" and item.get("content") in (None, [])):
            history.rebuild(entry, "a tool message must hold text, and nothing else")
            return
    elif item["role"] != "assistant" and item.get("content") in (None, []):
        changes["content"] = quote(NO_CONTENT)
    elif item.get("content") == []:
        changes["content"] = "null"
    allowed_name = plain_name(as_text(item.get("name"))) or None
    if item.get("name") != allowed_name and not entry.results:
        changes["name"] = allowed_name and quote(allowed_name)
    has_function_call = any(as_object(item.get("function_call")).values())
    if item.get("function_call") is not None and not has_function_call:
        changes["function_call"] = None
    if (calls := item.get("tool_calls")) is not None:
        if not entry.calls or (has_function_call and not calls):
            changes["tool_calls"] = None
        elif has_function_call:
            history.rebuild(entry, "it has calls in two forms")
            return
        elif not (isinstance(calls, list) and all(map(_is_whole_call, as_objects(calls)))):
            changes["tool_calls"] = _stored_calls_json(entry)
    if changes:
        history.amend(entry, edit(entry.native, **changes), "empty or invalid fields were mended")


def _is_whole_call(call: Object) -> bool:
    tool = as_object(call.get(as_text(call.get("type"))))
    return bool(tool.get("name")) and isinstance(tool.get("arguments", tool.get("input")), str)


def _messages(history: History) -> Iterator[tuple[Entry, str | None]]:
    if history.system:
        yield history.system, _message(history.system, history)
    for group in history.grouped(history.entries):
        first = group[0]
        if len(group) == 1 and (message := _simple_message(first)):
            yield first, message
        elif first.results:
            yield from _result_messages(group, history)
        elif first.role == ROLE_ASSISTANT:
            yield from _response_messages(group, history)
        else:
            yield first, _message(first, history)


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


def _response_messages(group: list[Entry], history: History) -> Iterator[tuple[Entry, str | None]]:
    """Yield the assistant messages for the entries of one model response.

    OpenAI refuses anything but tool messages after a message with tool calls. So the first entry
    with calls and all the entries after it are merged into one message. Entries directly before it
    are merged in too, as long as neither they nor it has native JSON to preserve.
    """
    start = next((index for index, entry in enumerate(group) if entry.calls), len(group))
    while 0 < start < len(group) and not group[start].native and not group[start - 1].native:
        start -= 1
    for entry in group[:start]:
        yield entry, _assistant_message([entry], history)
    if group[start:]:
        yield group[start], _assistant_message(group[start:], history)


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


def _result_messages(group: list[Entry], history: History) -> Iterator[tuple[Entry, str | None]]:
    """Yield a tool message for each result, and then whatever else the entries hold.

    OpenAI takes only text in a tool message, so the results' media follows in a user message.
    """
    attachments: list[str] = []
    must_wait = history.awaits_results_after(group[-1])
    for entry in group:
        if entry.native:
            yield entry, entry.native
            continue
        for result in entry.results:
            content = history.result_content(result, mark_error=True)
            texts = [text for text in content if isinstance(text, str)]
            files = [file for file in content if isinstance(file, Media)]
            if (blocks := _content_blocks(files, entry, history)) and must_wait:
                history.note_left_out(entry, WAITING_MEDIA)
            elif blocks:
                history.note_adapted(entry, "a result's media follows in a user message")
                attachments += blocks
            if not texts:
                texts = [ATTACHED_BELOW if blocks else NO_CONTENT if files else ""]
            yield (
                entry,
                json_object(
                    role='"tool"',
                    tool_call_id=quote(result.call_id),
                    content=_content_json(texts, entry, history),
                ),
            )
    if attachments:
        yield group[-1], json_object(role='"user"', content=json_array(attachments))
    for entry in group:
        if entry.content and not entry.native:
            yield entry, _message(entry, history)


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
