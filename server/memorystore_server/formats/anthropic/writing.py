"""Writes a history as Anthropic's `system` and `messages`."""

import re

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    Media,
    Reasoning,
)

from .. import media
from ..block_messages import CALL_RANK, CONTENT_RANK, Block, MessageSyntax, write_messages
from ..cache_marks import limit_cache_marks
from ..call_ids import CallRules, adapt_calls
from ..compatible import put_calls_last
from ..history import Call, Content, Entry, History, Result, without_blanks
from ..jsontext import (
    as_text,
    edit,
    json_array,
    json_object,
    members,
    quote,
    quote_if_set,
)
from ..signatures import is_redacted
from .reading import PROVIDER
from .repairs import drop_final_thinking, is_plain, repair_native, stored_blocks


def _relabel(entry: Entry) -> str:
    calls, results, blocks = iter(entry.calls), iter(entry.results), []
    for block, text in stored_blocks(entry.item, entry.native):
        if block.get("type") == "tool_use":
            call = next(calls)
            text = edit(text, id=quote(call.id), name=quote(call.name))
        elif block.get("type") == "tool_result":
            text = edit(text, tool_use_id=quote(next(results).call_id))
        blocks.append(text)
    return edit(entry.native, content=json_array(blocks))


# Anthropic refuses a `tool_use` id that has other characters.
_CALL_RULES = CallRules(id_syntax=re.compile(r"[a-zA-Z0-9_-]+"), relabel=_relabel)


def write(history: History) -> str:
    # Most windows are plain conversation, and skip the repairs' passes over every entry.
    needs_repair = history.is_window and not all(map(is_plain, history.entries))
    if needs_repair:
        repair_native(history)
        put_calls_last(history)
    adapt_calls(history, _CALL_RULES)
    if needs_repair:
        drop_final_thinking(history)
    if history.is_window:
        limit_cache_marks(history)
    syntax = MessageSyntax("assistant", "content", _text_block, _entry_blocks)
    return json_object(system=_system_json(history), messages=write_messages(history, syntax))


def _system_json(history: History) -> str | None:
    """Return the value of the request's `system` field, or None if there is nothing to send."""
    if not (entry := history.system):
        return None
    texts = [str(text) for text in without_blanks(history.text_only(entry))]
    if entry.native and texts and len(texts) == len(entry.content):
        # Nothing was left out, so send the stored blocks, which keep fields such as
        # `cache_control`.
        return members(entry.native)["content"]
    if len(texts) > 1:
        return json_array(map(_text_block, texts))
    return quote(texts[0]) if texts else None


def _entry_blocks(entry: Entry, history: History) -> list[Block]:
    if entry.native:
        ranks = {"tool_result": 0, "tool_use": CALL_RANK}
        stored = stored_blocks(entry.item, entry.native)
        return [
            (ranks.get(as_text(block.get("type")), CONTENT_RANK), text) for block, text in stored
        ]
    if (text := entry.plain_text()) and not text.isspace():
        return [(CONTENT_RANK, _text_block(text))]
    blocks = [(0, _result_block(result, history)) for result in entry.results]
    for content in without_blanks(entry.content):
        if block := _content_block(content, entry, history):
            blocks.append((CALL_RANK if isinstance(content, Call) else CONTENT_RANK, block))
    return blocks


def _text_block(text: str) -> str:
    return f'{{"type":"text","text":{quote(text)}}}'


def _content_block(content: Content, entry: Entry, history: History) -> str | None:
    if isinstance(content, str):
        return _text_block(content) if content.strip() else None
    if isinstance(content, Call):
        return json_object(
            type='"tool_use"',
            id=quote(content.id),
            name=quote(content.name),
            input=history.arguments_object(content),
        )
    if isinstance(content, Reasoning):
        block = _thinking_block(content, entry)
    else:
        # Anthropic refuses images and documents in an assistant message.
        block = None if entry.role == ROLE_ASSISTANT else _media_block(content, entry)
    if not block:
        history.note_cannot_carry(entry, content)
    return block


def _thinking_block(reasoning: Reasoning, entry: Entry) -> str | None:
    """Return the block for some reasoning, or None if Anthropic could not verify it."""
    if reasoning.provider != PROVIDER or not reasoning.signature:
        return None
    if (redacted := is_redacted(reasoning, entry)) is None:
        return None
    signature = quote(reasoning.signature)
    if redacted:
        return json_object(type='"redacted_thinking"', data=signature)
    return json_object(type='"thinking"', thinking=quote(reasoning.text), signature=signature)


def _result_block(result: Result, history: History) -> str:
    # Anthropic takes only text beside `is_error`, so a failure with media says so in its text.
    stored = result.stored
    has_media = any(part.HasField("media") for part in stored.parts)
    is_error = stored.is_error and not has_media
    content = without_blanks(history.result_content(result, mark_error=has_media))
    blocks = [block for each in content if (block := _content_block(each, result.entry, history))]
    if is_error and not blocks:
        # Anthropic refuses a result that has `is_error` but no content.
        history.note_adapted(result.entry, "a failed tool's empty result says 'Error'")
        blocks = [_text_block("Error")]
    return json_object(
        type='"tool_result"',
        tool_use_id=quote(result.call_id),
        content=json_array(blocks) if blocks else None,
        is_error="true" if is_error and not stored.is_running else None,
        status='"running"' if stored.is_running else None,
    )


def _media_block(file: Media, entry: Entry) -> str | None:
    """Return an image or document block, or None if Anthropic does not take this media."""
    kind = media.type_of(file)
    is_image, is_text = kind.startswith("image/"), kind.startswith("text/")
    if file_id := media.file_id_for(PROVIDER, file, entry.origin):
        source = json_object(type='"file"', file_id=quote(file_id))
    elif (url := media.public_url(file)) and (is_image or kind == media.PDF):
        source = json_object(type='"url"', url=quote(url))
    elif file.data and (kind in media.IMAGE_TYPES or kind == media.PDF):
        data = quote(media.encode(file))
        source = json_object(type='"base64"', media_type=quote(kind), data=data)
    elif file.data and is_text:
        text = quote(file.data.decode(errors="replace"))
        source = json_object(type='"text"', media_type='"text/plain"', data=text)
    else:
        return None
    if is_image:
        return json_object(type='"image"', source=source)
    return json_object(type='"document"', source=source, title=quote_if_set(file.name))
