"""Writes a history as the `input` of a Responses request."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    Media,
)

from .. import media
from ..call_ids import CallRules, adapt_calls
from ..compatible import put_calls_last
from ..history import NO_CONTENT, Call, Content, Entry, History
from ..jsontext import (
    as_objects,
    as_text,
    edit,
    json_array,
    json_object,
    quote,
    quote_if_set,
)
from .links import repair_links
from .reading import PROVIDER, ROLES

_ROLE_NAMES = {role: name for name, role in ROLES.items()}


def _relabel(entry: Entry) -> str:
    if entry.calls:
        [call] = entry.calls
        has_name = entry.item["type"] in ("function_call", "custom_tool_call")
        return edit(
            entry.native, call_id=quote(call.id), name=quote(call.name) if has_name else None
        )
    [result] = entry.results
    key = "id" if entry.item["type"] == "local_shell_call_output" else "call_id"
    name = quote(result.name) if entry.item.get("name") else None
    return edit(entry.native, **{"call_id": None, key: quote(result.call_id), "name": name})


# OpenAI refuses a `call_id` that is empty or longer than 64 characters.
_CALL_RULES = CallRules(id_syntax=re.compile(r".{1,64}", re.DOTALL), relabel=_relabel)


def write(history: History) -> str:
    if history.is_window:
        for entry in history.entries:
            if entry.native:
                _repair_native(entry, history)
    adapt_calls(history, _CALL_RULES)
    if history.is_window:
        repair_links(history)
        put_calls_last(history)
    items: list[str] = []
    for entry in [history.system, *history.entries] if history.system else history.entries:
        if entry.native:
            items.append(entry.native)
        elif (text := entry.plain_text()) is not None and not entry.item:
            # The fast path for plain text. A rebuilt entry skips it, to keep its item's `phase`.
            role = _ROLE_NAMES.get(entry.role, "user")
            items.append(f'{{"role":"{role}","content":{quote(text)}}}')
        else:
            items += _items_from_parts(entry, history)
    return json_object(input=json_array(items))


def _repair_native(entry: Entry, history: History) -> None:
    """Correct an item that OpenAI refuses as input, though its own SDK may have written it."""
    item = entry.item
    if "role" in item and isinstance(item.get("content"), list):
        wrong = ("text", "input_text" if item["role"] == "assistant" else "output_text")
        if any(block.get("type") in wrong for block in as_objects(item["content"])):
            history.rebuild(entry, "its type of text block does not fit its role")
            return
    # The Python SDK's `model_dump` writes "status": null, and its `parse` adds the other field.
    if item.get("status", "") is None or "parsed_arguments" in item:
        status = quote_if_set(as_text(item.get("status")))
        native = edit(entry.native, status=status, parsed_arguments=None)
        history.amend(entry, native, "fields that only a response may have were removed")


def _items_from_parts(entry: Entry, history: History) -> Iterator[str]:
    for result in entry.results:
        content = history.result_content(result, mark_error=True) or [""]
        yield json_object(
            type='"function_call_output"',
            call_id=quote(result.call_id),
            output=_content_json(content, entry, history),
        )
    if not entry.content:
        if not entry.results:
            history.note_left_out(entry, "a message with no content")
    elif entry.role == ROLE_ASSISTANT:
        yield from _assistant_items(entry, history)
    elif entry.role in (ROLE_SYSTEM, ROLE_DEVELOPER):
        texts = history.text_only(entry)
        yield json_object(
            role=quote(_ROLE_NAMES[entry.role]), content=_content_json(texts, entry, history)
        )
    else:
        yield json_object(role='"user"', content=_content_json(entry.content, entry, history))


def _assistant_items(entry: Entry, history: History) -> Iterator[str]:
    """Yield an item for each run of text and each tool call in an assistant entry."""
    phase = quote_if_set(as_text(entry.item.get("phase")))
    for is_text, run in groupby(entry.content, lambda content: isinstance(content, str)):
        if is_text:
            # OpenAI takes the model's text as a list of blocks only in an item with an id that it
            # issued. So the texts are joined, with nothing between them: a provider may split a
            # sentence into several, as Anthropic does around a citation.
            text = quote("".join(map(str, run)))
            yield json_object(role='"assistant"', content=text, phase=phase)
            continue
        for content in run:
            if isinstance(content, Call):
                yield json_object(
                    type='"function_call"',
                    call_id=quote(content.id),
                    name=quote(content.name),
                    arguments=quote(content.stored.arguments or "{}"),
                    **{"async": "true" if content.stored.is_async else None},
                )
            else:
                history.note_cannot_carry(entry, content)


def _content_json(content: Sequence[Content], entry: Entry, history: History) -> str:
    """Return `content` or `output`: a string for a single text, otherwise a list of blocks."""
    if len(content) == 1 and isinstance(content[0], str):
        return quote(content[0])
    blocks = []
    for piece in content:
        if isinstance(piece, str):
            blocks.append(json_object(type='"input_text"', text=quote(piece)))
        elif isinstance(piece, Media) and (block := _media_block(piece, entry)):
            blocks.append(block)
        else:
            history.note_cannot_carry(entry, piece)
    return json_array(blocks) if blocks else quote(NO_CONTENT)


def _media_block(file: Media, entry: Entry) -> str | None:
    """Return the content block for some media, or None if this API does not take it."""
    kind = media.type_of(file)
    file_id = quote_if_set(media.file_id_for(PROVIDER, file, entry.origin))
    url = quote_if_set(media.public_url(file))
    data = quote(media.data_url(file)) if file.data else None
    if kind.startswith("image/"):
        url = url or (data if kind in media.IMAGE_TYPES else None)
        block = json_object(type='"input_image"', detail='"auto"', image_url=url, file_id=file_id)
        return block if url or file_id else None
    if kind.startswith("audio/"):
        block = json_object(type='"input_audio"', audio_url=data, file_id=file_id)
        return block if data or file_id else None
    if data and (kind == media.PDF or kind.startswith("text/")):
        name = file.name or ("file.pdf" if kind == media.PDF else "file.txt")
        return json_object(type='"input_file"', filename=quote(name), file_data=data)
    if (url or file_id) and not kind.startswith("video/"):
        return json_object(type='"input_file"', file_url=url, file_id=file_id)
    return None
