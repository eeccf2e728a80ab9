"""Writes a history as the `messages` of a Chat Completions request."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    Media,
)

from .. import media
from ..cache_marks import limit_cache_marks
from ..call_ids import CallRules, adapt_calls, plain_name
from ..compatible import adapt_chat_messages, call_rules
from ..history import ATTACHED_BELOW, NO_CONTENT, WAITING_MEDIA, Call, Content, Entry, History
from ..jsontext import (
    json_array,
    json_object,
    quote,
    quote_if_set,
)
from .reading import PROVIDER, is_empty_message, role_of
from .repairs import relabel, repair_native

_ROLE_NAMES = {ROLE_SYSTEM: "system", ROLE_DEVELOPER: "developer", ROLE_ASSISTANT: "assistant"}
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


def _is_deprecated_call(call: Call) -> bool:
    """Tell whether a call is a `function_call`, and any result a message of the role "function"."""
    is_as_stored = call.entry.native and plain_name(call.name) == call.name != ""
    return bool(is_as_stored and call.entry.item.get("function_call")) and all(
        result.entry.native and result.entry.item["role"] == "function" for result in call.results
    )


# OpenAI refuses a tool call id that is empty or longer than 40 characters.
_CALL_RULES = CallRules(
    id_syntax=re.compile(r".{1,40}", re.DOTALL), relabel=relabel, needs_no_id=_is_deprecated_call
)


def write(history: History) -> str:
    if history.is_window:
        for entry in [history.system, *history.entries] if history.system else history.entries:
            if entry.native and role_of(entry.item):
                repair_native(entry, history)
        _rebuild_deprecated_calls_that_merge(history)
    adapt_calls(history, call_rules(history, _CALL_RULES))
    if history.is_window:
        limit_cache_marks(history)
    written = ((entry, text) for entry, text in _messages(history) if text)
    return json_object(messages=json_array(adapt_chat_messages(history, written)))


def _rebuild_deprecated_calls_that_merge(history: History) -> None:
    """A `function_call` that will share a message with others becomes a call that needs an id."""
    if any(entry.calls and entry.item.get("function_call") for entry in history.entries):
        for group in history.grouped(history.entries):
            merged = list(dropwhile(lambda entry: not entry.calls, group))
            for entry in merged if len(merged) > 1 else ():
                history.rebuild(entry, "the calls of one response must share a message")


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
        if not (history.is_window and role_of(first.item) and is_empty_message(first.item)):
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
