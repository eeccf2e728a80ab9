"""The format "openai.responses": OpenAI's Responses API.

One stored message is one item of `input` or `output`, so a model response is often several
messages: its reasoning, its text and each tool call. responses_links.py handles the dependencies
between them. `history.Format` describes the public functions.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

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
from .call_ids import CallRules, adapt_calls
from .compatible import put_calls_last
from .history import NO_CONTENT, Call, Content, Entry, History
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
from .responses_links import repair_links
from .shapes import has_foreign_content

PROVIDER = "openai"

_ROLES = {
    "system": ROLE_SYSTEM,
    "developer": ROLE_DEVELOPER,
    "user": ROLE_USER,
    "assistant": ROLE_ASSISTANT,
}
_ROLE_NAMES = {role: name for name, role in _ROLES.items()}
# The types of call that the agent runs and answers, each with the fields that may hold its
# arguments. Calls that OpenAI runs itself, such as `web_search_call`, get no parts.
_ARGUMENT_KEYS_BY_CALL_TYPE = {
    "function_call": ("arguments",),
    "custom_tool_call": ("input",),
    "computer_call": ("action", "actions"),
    "shell_call": ("action",),
    "local_shell_call": ("action",),
    "apply_patch_call": ("operation",),
}
_ROLE_BY_TYPE = {
    "reasoning": ROLE_ASSISTANT,
    **dict.fromkeys(_ARGUMENT_KEYS_BY_CALL_TYPE, ROLE_ASSISTANT),
    **{f"{call}_output": ROLE_TOOL for call in _ARGUMENT_KEYS_BY_CALL_TYPE},
}
_TEXT_BLOCKS = ("input_text", "output_text", "text", "refusal")
# Each type of media block, with the media type to assume if the block reveals none.
_MEDIA_BLOCKS = {
    "input_image": "image/*",
    "computer_screenshot": "image/*",
    "input_audio": "audio/*",
    "input_file": "",
}
_KNOWN_BLOCKS = (*_TEXT_BLOCKS, *_MEDIA_BLOCKS)


def messages_in(item: Object, text: str) -> list[str] | None:
    if "type" in item or "role" in item or not isinstance(output := item.get("output"), list):
        return None
    pairs = zip(output, elements(members(text)["output"]), strict=True)
    return [written for each, written in pairs if isinstance(each, dict)]


def is_malformed(item: Object) -> bool:
    if item.get("type") not in (None, "message"):
        return False
    # An item with an id alone refers to one that OpenAI has stored.
    if not role_of(item):
        return set(item) - {"type"} != {"id"}
    return has_foreign_content(item, "content", _KNOWN_BLOCKS) or bool(item.get("tool_calls"))


def role_of(item: Object) -> Role | None:
    kind = as_text(item.get("type")) or "message"
    return _ROLES.get(as_text(item.get("role"))) if kind == "message" else _ROLE_BY_TYPE.get(kind)


def read(item: Object, text: str) -> list[Part]:
    kind = as_text(item.get("type")) or "message"
    if kind == "message":
        return _read_content(item.get("content"))
    if kind == "reasoning":
        blocks = as_objects(item.get("content")) or as_objects(item.get("summary"))
        thought = "\n\n".join(as_text(block.get("text")) for block in blocks)
        signature = as_text(item.get("encrypted_content"))
        return [Part(reasoning=Reasoning(text=thought, signature=signature, provider=PROVIDER))]
    call_id, name = as_text(item.get("call_id")), as_text(item.get("name"))
    if kind in _ARGUMENT_KEYS_BY_CALL_TYPE:
        key = next(
            (key for key in _ARGUMENT_KEYS_BY_CALL_TYPE[kind] if item.get(key) is not None), None
        )
        arguments = "" if key is None else _text_or_json(item, text, key)
        name = name or kind.removesuffix("_call")
        is_async = item.get("async") is True
        call = ToolCall(id=call_id, name=name, arguments=arguments, is_async=is_async)
        return [Part(tool_call=call)]
    # This type of output refers to its call in `id`, where the others use `call_id`.
    if kind == "local_shell_call_output":
        call_id = call_id or as_text(item.get("id"))
    output = item.get("output")
    if kind == "shell_call_output" and output:
        output = _text_or_json(item, text, "output")
    parts = _read_content([output] if isinstance(output, dict) else output)
    failed = item.get("status") == "failed"
    return [Part(tool_result=ToolResult(call_id=call_id, name=name, parts=parts, is_error=failed))]


def _text_or_json(item: Object, text: str, key: str) -> str:
    """Return a field's value if it is a string, otherwise its JSON text as it was written."""
    value = item[key]
    return value if isinstance(value, str) else members(text)[key]


def _read_content(content: object) -> list[Part]:
    if isinstance(content, str):
        return [Part(text=content)]
    return [
        _read_block(block) for block in as_objects(content) if block.get("type") in _KNOWN_BLOCKS
    ]


def _read_block(block: Object) -> Part:
    if block["type"] in _TEXT_BLOCKS:
        return Part(text=as_text(block.get("text") or block.get("refusal")))
    return media.media_part(
        _MEDIA_BLOCKS[block["type"]],
        name=block.get("filename"),
        encoded=block.get("file_data"),
        url=block.get("image_url") or block.get("file_url") or block.get("audio_url"),
        file_id=block.get("file_id"),
    )


def has_format_only_content(item: Object) -> bool:
    if item.get("type") in ("reasoning", "shell_call_output"):
        return False
    content = item.get("content") or item.get("output")
    blocks = [content] if as_object(content) else as_objects(content)
    return any(as_object(block).get("type") not in _KNOWN_BLOCKS for block in blocks)


def without_reasoning(item: Object, text: str) -> str | None:
    """Return None: reasoning is a whole item in this format, so nothing is left without it."""
    return None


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
