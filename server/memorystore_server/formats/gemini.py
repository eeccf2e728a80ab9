"""Google's Gemini API: one element of `contents` is one message.

Fields are read in camelCase, as the REST API writes them, and in the Python SDK's snake_case.
"""

import re
from collections.abc import Iterator, Mapping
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
from .call_ids import CallRules, settle_calls
from .history import ATTACHED_BELOW, OMITTED, Call, Content, Entry, History, Result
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
from .two_sided import CONTENT, Block, Layout, write_messages

PROVIDER = "gemini"

_RULES = CallRules(re.compile(r".*", re.DOTALL), re.compile(r"[a-zA-Z0-9_.:-]{1,128}"))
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
_KINDS = ("text", "functionCall", "functionResponse", "inlineData", "fileData")
_BASE64 = re.compile(r"(?:[\w+/-]{4})*+(?:[\w+/-]{2}(?:==)?|[\w+/-]{3}=?)?", re.ASCII)
# Gemini 3 refuses a step whose first call has no signature. Google names this one for calls that
# another model made.
_FOREIGN_SIGNATURE = "skip_thought_signature_validator"

Value = TypeVar("Value")


def _get(fields: Mapping[str, Value], key: str) -> Value | None:
    return fields.get(key, fields.get(_SNAKE_CASE.get(key, key)))


def _kind(block: Object) -> str | None:
    # The SDK writes null for the fields that are not set.
    for kind in _KINDS:
        if _get(block, kind) is not None:
            return kind
    return None


def role_of(item: Object) -> Role | None:
    return _ROLES.get(as_text(item.get("role")) or ("user" if "parts" in item else ""))


def read(item: Object, text: str) -> list[Part]:
    blocks = as_objects(item.get("parts"))
    has_tools = any(_kind(block) in ("functionCall", "functionResponse") for block in blocks)
    pairs = _stored_blocks(item, text) if has_tools else ((block, "") for block in blocks)
    return [part for pair in pairs if (part := _read_block(*pair)) is not None]


def _stored_blocks(item: Object, text: str) -> Iterator[tuple[Object, str]]:
    """Each block, parsed and as it was written."""
    if blocks := as_objects(item.get("parts")):
        yield from zip(blocks, elements(members(text)["parts"]), strict=True)


def _read_block(block: Object, text: str) -> Part | None:
    signature = as_text(_get(block, "thoughtSignature"))
    if block.get("thought") is True and _kind(block) in ("text", None):
        thought = as_text(block.get("text"))
        return Part(reasoning=Reasoning(text=thought, signature=signature, provider=PROVIDER))
    if (kind := _kind(block)) == "text":
        return Part(text=as_text(block["text"]))
    if not kind or not (fields := as_object(_get(block, kind))):
        return None
    if kind in ("inlineData", "fileData"):
        return _read_media(fields)
    written = members(_get(members(text), kind) or "{}")
    call_id, name = as_text(fields.get("id")), as_text(fields.get("name"))
    if kind == "functionCall":
        args = "" if fields.get("args") is None else written["args"]
        return Part(tool_call=ToolCall(id=call_id, name=name, arguments=args, signature=signature))
    response = as_object(fields.get("response"))
    result = ToolResult(call_id=call_id, name=name, is_error=bool(response.get("error")))
    if len(response) == 1 and isinstance(
        said := response.get("output", response.get("error")), str
    ):
        result.parts.add(text=said)
    elif fields.get("response") is not None:
        result.parts.add(text=written["response"])
    for inner in as_objects(fields.get("parts")):
        result.parts.append(_read_media(as_object(_get(inner, _kind(inner) or ""))))
    return Part(tool_result=result)


def _read_media(fields: Object) -> Part:
    return media.media_part(
        _get(fields, "mimeType"),
        name=_get(fields, "displayName"),
        encoded=fields.get("data"),
        url=_get(fields, "fileUri"),
    )


def has_own_content(item: Object) -> bool:
    return not all(_kind(block) or block.get("thought") for block in as_objects(item.get("parts")))


def without_reasoning(item: Object, text: str) -> str | None:
    rest = [
        written
        for block, written in _stored_blocks(item, text)
        if block.get("thought") is not True or _kind(block) not in ("text", None)
    ]
    return edit(text, parts=json_array(rest)) if rest else None


def write(history: History) -> str:
    if history.is_window:
        for entry in history.entries:
            if entry.native and role_of(entry.item):
                if entry.role == ROLE_DEVELOPER:
                    history.rebuild(entry, "`contents` has no role for instructions")
                elif not any(entry.content) and all(
                    map(_is_empty, as_objects(entry.item.get("parts")))
                ):
                    history.rebuild(entry, "it is empty")
    settle_calls(history, _RULES)
    _prepare_steps(history)
    contents = write_messages(history, Layout("model", "parts", _text_block, _blocks))
    return json_object(systemInstruction=_system(history), contents=contents)


def _is_empty(block: Object) -> bool:
    return not any(block.values())


def _prepare_steps(history: History) -> None:
    """Sign each step's first call, and move results' media to where every model takes it."""
    entries = []
    for run in history.runs(history.entries):
        entries += run
        if len(run) == 1 and not (run[0].calls or run[0].results):
            continue
        first = next((call for entry in run for call in entry.calls), None)
        if first and not first.entry.native and not _signature(first.stored.signature):
            history.adapted(first.entry, "a call got the signature for calls of other models")
            first.stored = ToolCall(arguments=first.stored.arguments, signature=_FOREIGN_SIGNATURE)
        for entry in run:
            if entry.results and not entry.native and (files := _result_media(entry, history)):
                history.adapted(entry, "a result's media follows in a user message")
                entries.append(Entry(entry.sequence, ROLE_USER, content=files))
    history.entries = entries


def _result_media(entry: Entry, history: History) -> list[Content]:
    content = (each for result in entry.results for each in history.result_content(result))
    files: list[Content] = []
    for each in content:
        if isinstance(each, Media) and _can_carry(each):
            files.append(each)
        else:
            history.cannot_carry(entry, each)
    return files


def _signature(signature: str) -> str | None:
    return quote_if_set(signature) if _BASE64.fullmatch(signature) else None


def _system(history: History) -> str | None:
    if not (entry := history.system):
        return None
    texts = [text for text in history.text_only(entry) if text]
    if entry.native and texts and len(texts) == len(entry.content):
        return entry.native
    return json_object(parts=json_array(map(_text_block, texts))) if texts else None


def _blocks(entry: Entry, history: History) -> list[Block]:
    # Without ids, only their order tells results of one tool apart.
    numbers = (result.call_number for result in entry.results)
    if entry.native:
        return [
            (next(numbers, 0) if _kind(block) == "functionResponse" else CONTENT, text)
            for block, text in _stored_blocks(entry.item, entry.native)
        ]
    blocks = [(result.call_number, _result_block(result, history)) for result in entry.results]
    for content in entry.content:
        if block := _block(content, history):
            blocks.append((CONTENT, block))
        else:
            history.cannot_carry(entry, content)
    return blocks


def _text_block(text: str) -> str:
    return f'{{"text":{quote(text)}}}'


def _block(content: Content, history: History) -> str | None:
    if isinstance(content, str):
        return _text_block(content) if content else None
    if isinstance(content, Call):
        arguments = history.arguments_object(content)
        call = json_object(id=quote_if_set(content.id), name=quote(content.name), args=arguments)
        return json_object(functionCall=call, thoughtSignature=_signature(content.stored.signature))
    if isinstance(content, Media):
        return _media_block(content) if _can_carry(content) else None
    if content.provider != PROVIDER or not (content.text or _signature(content.signature)):
        return None
    signature = _signature(content.signature)
    return json_object(text=quote(content.text), thought="true", thoughtSignature=signature)


def _result_block(result: Result, history: History) -> str:
    content = history.result_content(result)
    texts = [text for text in content if isinstance(text, str)]
    if content and not texts:
        is_attached = any(isinstance(file, Media) and _can_carry(file) for file in content)
        texts = [ATTACHED_BELOW if is_attached else OMITTED]
    text = quote("\n\n".join(texts))
    response = json_object(error=text) if result.stored.is_error else json_object(output=text)
    call_id, name = quote_if_set(result.call_id), quote(result.name or "tool")
    return json_object(functionResponse=json_object(id=call_id, name=name, response=response))


def _mime_type(file: Media) -> str | None:
    kind = media.type_of(file)
    return None if kind.endswith("*") else quote_if_set(kind)


def _can_carry(file: Media) -> bool:
    return file.uri.startswith(("https://", "http://", "gs://")) or bool(
        _mime_type(file) and file.data
    )


def _media_block(file: Media) -> str:
    if file.uri:
        return json_object(fileData=json_object(mimeType=_mime_type(file), fileUri=quote(file.uri)))
    data = quote(media.encode(file))
    return json_object(inlineData=json_object(mimeType=_mime_type(file), data=data))
