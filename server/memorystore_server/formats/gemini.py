"""The format "gemini": Google's Gemini API.

One stored message is one element of `contents`. The elements of its `parts` are called blocks here,
to tell them from the neutral `Part`. Field names are read both in the REST API's camelCase and in
the Python SDK's snake_case. `history.Format` describes the public functions.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_USER,
    Media,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
)

from . import media
from .block_messages import CONTENT_RANK, Block, MessageSyntax, write_messages
from .call_ids import CallRules, adapt_calls
from .history import (
    ATTACHED_BELOW,
    NO_CONTENT,
    WAITING_MEDIA,
    Call,
    Content,
    Entry,
    History,
    Result,
)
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

PROVIDER = "gemini"

_ROLES = {
    "system": ROLE_SYSTEM,
    "user": ROLE_USER,
    "function": ROLE_USER,
    "tool": ROLE_USER,
    "model": ROLE_ASSISTANT,
}
_SNAKE_CASE = {
    "displayName": "display_name",
    "fileData": "file_data",
    "fileUri": "file_uri",
    "functionCall": "function_call",
    "functionResponse": "function_response",
    "inlineData": "inline_data",
    "mimeType": "mime_type",
    "thoughtSignature": "thought_signature",
}
_BLOCK_KINDS = ("text", "functionCall", "functionResponse", "inlineData", "fileData")
_BASE64 = re.compile(r"(?:[\w+/-]{4})*+(?:[\w+/-]{2}(?:==)?|[\w+/-]{3}=?)?", re.ASCII)
# Gemini 3 refuses a step whose first tool call has no thought signature. Google documents this
# value as the one to use for calls that another model made.
PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"
# Gemini requires the media type of a URL. If only its kind is known, the commonest type stands in.
_COMMONEST_TYPES = {"image/*": "image/jpeg", "audio/*": "audio/mpeg", "video/*": "video/mp4"}
# The URLs whose type Gemini knows without being told.
SELF_DESCRIBING_URL = re.compile(
    rf"{re.escape(media.GEMINI_FILES_URL)}|https://(?:(?:www\.|m\.)?youtube\.com|youtu\.be)/"
)

Value = TypeVar("Value")


def _get_field(fields: Mapping[str, Value], key: str) -> Value | None:
    """Return a field by its camelCase name, or else by the same name in snake_case."""
    return fields.get(key, fields.get(_SNAKE_CASE.get(key, key)))


def _key_in(fields: Object, key: str) -> str:
    """Return the spelling that a field has in an object, or would have if it were added."""
    snake_case = _SNAKE_CASE[key]
    is_snake_case = snake_case in fields or any("_" in other for other in fields)
    return snake_case if is_snake_case and key not in fields else key


def _block_kind(block: Object) -> str | None:
    """Return the name of the field that holds a block's content, or None if it is unknown."""
    # The Python SDK writes null for unset fields, so the presence of a key is not enough.
    for kind in _BLOCK_KINDS:
        if _get_field(block, kind) is not None:
            return kind
    return None


def messages_in(item: Object, text: str) -> list[str] | None:
    """Unpack a `GenerateContentResponse`, of which the first candidate counts, or a candidate."""
    if "role" in item or "parts" in item:
        return None
    if candidates := as_objects(item.get("candidates")):
        item, text = candidates[0], next(elements(members(text)["candidates"]))
    if not as_object(item.get("content")):
        return [] if candidates else None
    return [edit(members(text)["content"], role='"model"')]


def is_malformed(item: Object) -> bool:
    # Gemini's blocks have no `type`, so none of the types that other formats use is its own.
    return has_foreign_content(item, "parts", ()) or item.get("role") == "assistant"


def role_of(item: Object) -> Role | None:
    # `role` is optional in Gemini's API, where a message without it is the user's.
    return _ROLES.get(as_text(item.get("role")) or ("user" if "parts" in item else ""))


def read(item: Object, text: str) -> list[Part]:
    blocks = as_objects(item.get("parts"))
    # Only calls and results need their block's original text, to keep their JSON byte for byte.
    has_tools = any(_block_kind(block) in ("functionCall", "functionResponse") for block in blocks)
    pairs = _stored_blocks(item, text) if has_tools else ((block, "") for block in blocks)
    return [part for pair in pairs if (part := _read_block(*pair)) is not None]


def _stored_blocks(item: Object, text: str) -> Iterator[tuple[Object, str]]:
    """Yield each block of an item, parsed and as JSON text."""
    if blocks := as_objects(item.get("parts")):
        yield from zip(blocks, elements(members(text)["parts"]), strict=True)


def _read_block(block: Object, text: str) -> Part | None:
    signature = as_text(_get_field(block, "thoughtSignature"))
    if block.get("thought") is True and _block_kind(block) in ("text", None):
        thought = as_text(block.get("text"))
        return Part(reasoning=Reasoning(text=thought, signature=signature, provider=PROVIDER))
    if (kind := _block_kind(block)) == "text":
        return Part(text=as_text(block["text"]))
    if not kind or not (fields := as_object(_get_field(block, kind))):
        return None
    if kind in ("inlineData", "fileData"):
        return _read_media(fields)
    written = members(_get_field(members(text), kind) or "{}")
    call_id, name = as_text(fields.get("id")), as_text(fields.get("name"))
    if kind == "functionCall":
        args = "" if fields.get("args") is None else written["args"]
        return Part(tool_call=ToolCall(id=call_id, name=name, arguments=args, signature=signature))
    response = as_object(fields.get("response"))
    result = ToolResult(call_id=call_id, name=name, is_error=bool(response.get("error")))
    # A response of just {"output": "..."} or {"error": "..."} is read as that text. Any other
    # response is kept whole, as JSON text.
    if len(response) == 1 and isinstance(
        only_text := response.get("output", response.get("error")), str
    ):
        result.parts.add(text=only_text)
    elif fields.get("response") is not None:
        result.parts.add(text=written["response"])
    for inner in as_objects(fields.get("parts")):
        result.parts.append(_read_media(as_object(_get_field(inner, _block_kind(inner) or ""))))
    return Part(tool_result=result)


def _read_media(fields: Object) -> Part:
    return media.media_part(
        _get_field(fields, "mimeType"),
        name=_get_field(fields, "displayName"),
        encoded=fields.get("data"),
        url=_get_field(fields, "fileUri"),
    )


def has_format_only_content(item: Object) -> bool:
    return not all(
        _block_kind(block) or block.get("thought") for block in as_objects(item.get("parts"))
    )


def without_reasoning(item: Object, text: str) -> str | None:
    rest = [
        written
        for block, written in _stored_blocks(item, text)
        if block.get("thought") is not True or _block_kind(block) not in ("text", None)
    ]
    return edit(text, parts=json_array(rest)) if rest else None


def _edit_blocks(entry: Entry, change: Callable[[Object, str], str | None]) -> str:
    """Return an entry's native JSON with each block passed through `change`. None removes it."""
    blocks = (change(*pair) for pair in _stored_blocks(entry.item, entry.native))
    return edit(entry.native, parts=json_array(filter(None, blocks)))


def _edit_content(block: Object, text: str, **changes: str | None) -> str:
    """Return a block's JSON with some fields of its call, result or file changed."""
    key = _key_in(block, str(_block_kind(block)))
    return edit(text, **{key: edit(members(text)[key], **changes)})


def _has_content(block: Object, kind: str) -> bool:
    """Tell whether a block is of some kind, and is one from which a part was read."""
    return _block_kind(block) == kind and bool(as_object(_get_field(block, kind)))


def _relabel(entry: Entry) -> str:
    calls = ((call.id, call.name) for call in entry.calls)
    results = ((result.call_id, result.name) for result in entry.results)

    def relabel_block(block: Object, text: str) -> str:
        for kind, labels in ("functionCall", calls), ("functionResponse", results):
            if _has_content(block, kind):
                id, name = next(labels)
                return _edit_content(block, text, id=quote_if_set(id), name=quote(name))
        return text

    return _edit_blocks(entry, relabel_block)


# Gemini takes any call id, or none, and also allows `.` and `:` in a tool's name.
_CALL_RULES = CallRules(
    re.compile(r".*", re.DOTALL), re.compile(r"[a-zA-Z0-9_.:-]{1,128}"), relabel=_relabel
)


def write(history: History) -> str:
    if history.is_window:
        for entry in history.entries:
            if entry.native and role_of(entry.item):
                _repair_native(entry, history)
    adapt_calls(history, _CALL_RULES)
    _prepare_steps(history)
    contents = write_messages(history, MessageSyntax("model", "parts", _text_block, _entry_blocks))
    return json_object(systemInstruction=_system_json(history), contents=contents)


def _repair_native(entry: Entry, history: History) -> None:
    """Gemini refuses roles other than "user" and "model", empty blocks, and URLs of no type."""
    blocks = as_objects(entry.item.get("parts"))
    if entry.role == ROLE_DEVELOPER:
        history.rebuild(entry, "`contents` has no role for instructions")
        return
    if all(map(_is_empty, blocks)):
        history.rebuild(entry, "it is empty")
        return
    if entry.item.get("role") in ("function", "tool"):
        history.amend(entry, edit(entry.native, role='"user"'), "results are sent as the user's")
    if any(map(_is_empty, blocks)):
        native = _edit_blocks(entry, lambda block, text: None if _is_empty(block) else text)
        history.amend(entry, native, "an empty part was removed")
    if any(map(_missing_type, blocks)):
        history.amend(entry, _edit_blocks(entry, _with_type), "a URL's media type was guessed")


def _is_empty(block: Object) -> bool:
    return not any(block.values())


def _missing_type(block: Object) -> str | None:
    """Return the media type to add to a block that holds a URL without one."""
    fields = as_object(_get_field(block, "fileData"))
    if _block_kind(block) != "fileData" or not fields or _get_field(fields, "mimeType"):
        return None
    file = _read_media(fields).media
    return None if SELF_DESCRIBING_URL.match(file.uri) else type_of_url(file)


def _with_type(block: Object, text: str) -> str:
    if not (kind := _missing_type(block)):
        return text
    key = _key_in(as_object(_get_field(block, "fileData")), "mimeType")
    return _edit_content(block, text, **{key: quote(kind)})


def _prepare_steps(history: History) -> None:
    """Adjust the tool calls and results to Gemini's rules.

    The first call of a response gets the placeholder signature if it has no valid signature. Media
    in results moves to a user message after them, because only some Gemini models accept media
    inside a function response.
    """
    entries = []
    for group in history.grouped(history.entries):
        entries += group
        if len(group) == 1 and not (group[0].calls or group[0].results):
            continue
        first_call = next((call for entry in group for call in entry.calls), None)
        if first_call and not signature_json(first_call.stored.signature):
            _sign(first_call, history)
        must_wait = history.awaits_results_after(group[-1])
        for entry in group:
            files = _result_media(entry, history) if entry.results and not entry.native else []
            if files and must_wait:
                history.note_left_out(entry, WAITING_MEDIA)
            elif files:
                history.note_adapted(entry, "a result's media follows in a user message")
                entries.append(Entry(entry.sequence, ROLE_USER, content=files))
    history.entries = entries


def _sign(call: Call, history: History) -> None:
    """Give the first call of an entry the placeholder signature."""
    entry, how = call.entry, "a call got the signature for calls of other models"
    if not entry.native:
        history.note_adapted(entry, how)
        call.stored = ToolCall(arguments=call.stored.arguments, signature=PLACEHOLDER_SIGNATURE)
    elif history.is_window:
        blocks = list(_stored_blocks(entry.item, entry.native))
        at = next(at for at, (block, _) in enumerate(blocks) if _has_content(block, "functionCall"))
        texts = [text for _, text in blocks]
        key = _key_in(blocks[at][0], "thoughtSignature")
        texts[at] = edit(texts[at], **{key: quote(PLACEHOLDER_SIGNATURE)})
        history.amend(entry, edit(entry.native, parts=json_array(texts)), how)


def _result_media(entry: Entry, history: History) -> list[Content]:
    """Return the media in an entry's results that Gemini takes, and note the rest as left out."""
    content = (each for result in entry.results for each in history.result_content(result))
    files: list[Content] = []
    for each in content:
        if isinstance(each, Media) and _can_carry(each):
            files.append(each)
        else:
            history.note_cannot_carry(entry, each)
    return files


def signature_json(signature: str) -> str | None:
    """Return a signature as JSON, or None if it is empty or not base64, which Gemini requires."""
    return quote_if_set(signature) if _BASE64.fullmatch(signature) else None


def _system_json(history: History) -> str | None:
    """Return the request's `systemInstruction`, or None if there is nothing to send."""
    if not (entry := history.system):
        return None
    texts = [text for text in history.text_only(entry) if text]
    if entry.native and texts and len(texts) == len(entry.content):
        return entry.native
    return json_object(parts=json_array(map(_text_block, texts))) if texts else None


def _entry_blocks(entry: Entry, history: History) -> list[Block]:
    # Results are ranked in the order of their calls. When calls have no ids, that order is all that
    # tells Gemini which result answers which call to the same tool.
    numbers = (result.call_number for result in entry.results)
    if entry.native:
        return [
            (next(numbers, 0) if _block_kind(block) == "functionResponse" else CONTENT_RANK, text)
            for block, text in _stored_blocks(entry.item, entry.native)
        ]
    blocks = [(result.call_number, _result_block(result, history)) for result in entry.results]
    for content in entry.content:
        if block := _content_block(content, entry, history):
            blocks.append((CONTENT_RANK, block))
        else:
            history.note_cannot_carry(entry, content)
    return blocks


def _text_block(text: str) -> str:
    return f'{{"text":{quote(text)}}}'


def _content_block(content: Content, entry: Entry, history: History) -> str | None:
    if isinstance(content, str):
        return _text_block(content) if content else None
    if isinstance(content, Call):
        arguments = history.arguments_object(content)
        call = json_object(id=quote_if_set(content.id), name=quote(content.name), args=arguments)
        return json_object(
            functionCall=call, thoughtSignature=signature_json(content.stored.signature)
        )
    if isinstance(content, Media):
        return _media_block(content, entry, history) if _can_carry(content) else None
    if content.provider != PROVIDER or not (content.text or signature_json(content.signature)):
        return None
    signature = signature_json(content.signature)
    return json_object(text=quote(content.text), thought="true", thoughtSignature=signature)


def _result_block(result: Result, history: History) -> str:
    content = history.result_content(result)
    texts = [text for text in content if isinstance(text, str)]
    if content and not texts:
        is_attached = any(isinstance(file, Media) and _can_carry(file) for file in content)
        texts = [ATTACHED_BELOW if is_attached else NO_CONTENT]
    if len(texts) > 1:
        history.note_adapted(result.entry, "a result's texts were joined, with blank lines")
    text = quote("\n\n".join(texts))
    response = json_object(error=text) if result.stored.is_error else json_object(output=text)
    call_id, name = quote_if_set(result.call_id), quote(result.name or "tool")
    return json_object(functionResponse=json_object(id=call_id, name=name, response=response))


def _mime_type_json(file: Media) -> str | None:
    """Return the media type as JSON, or None if it is unknown or a wildcard such as "image/*"."""
    kind = media.type_of(file)
    return None if kind.endswith("*") else quote_if_set(kind)


def _can_carry(file: Media) -> bool:
    """Tell whether Gemini takes this media: a URL that it can read, or data of a known type."""
    return file.uri.startswith(("https://", "http://", "gs://")) or bool(
        _mime_type_json(file) and file.data
    )


def type_of_url(file: Media) -> str:
    """Return the media type of a URL or, if it is unknown, the likeliest one."""
    kind = media.type_of(file)
    if kind and not kind.endswith("*"):
        return kind
    is_video = SELF_DESCRIBING_URL.match(file.uri) and media.public_url(file)
    return _COMMONEST_TYPES.get("video/*" if is_video else kind, media.PDF)


def _media_block(file: Media, entry: Entry, history: History) -> str:
    if file.uri:
        kind = _mime_type_json(file)
        if not kind and not file.uri.startswith(media.GEMINI_FILES_URL):
            history.note_adapted(entry, "a URL's media type was guessed")
            kind = quote(type_of_url(file))
        return json_object(fileData=json_object(mimeType=kind, fileUri=quote(file.uri)))
    data = quote(media.encode(file))
    return json_object(inlineData=json_object(mimeType=_mime_type_json(file), data=data))
