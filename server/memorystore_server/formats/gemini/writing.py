"""Writes a history as Gemini's `systemInstruction` and `contents`."""

import re

from memorystore.v1.message_pb2 import (
    ROLE_USER,
    Media,
    ToolCall,
)

from .. import media
from ..block_messages import CONTENT_RANK, Block, MessageSyntax, write_messages
from ..call_ids import CallRules, adapt_calls
from ..history import (
    ATTACHED_BELOW,
    NO_CONTENT,
    WAITING_MEDIA,
    Call,
    Content,
    Entry,
    History,
    Result,
)
from ..jsontext import (
    edit,
    json_array,
    json_object,
    quote,
    quote_if_set,
)
from .reading import PROVIDER, block_kind, key_in, role_of, stored_blocks
from .repairs import has_content, relabel, repair_native, type_of_url

_BASE64 = re.compile(r"(?:[\w+/-]{4})*+(?:[\w+/-]{2}(?:==)?|[\w+/-]{3}=?)?", re.ASCII)
# Gemini 3 refuses a step whose first tool call has no thought signature. Google documents this
# value as the one to use for calls that another model made.
PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"


# Gemini takes any call id, or none, and also allows `.` and `:` in a tool's name.
_CALL_RULES = CallRules(
    re.compile(r".*", re.DOTALL), re.compile(r"[a-zA-Z0-9_.:-]{1,128}"), relabel=relabel
)


def write(history: History) -> str:
    if history.is_window:
        for entry in history.entries:
            if entry.native and role_of(entry.item):
                repair_native(entry, history)
    adapt_calls(history, _CALL_RULES)
    _prepare_steps(history)
    contents = write_messages(history, MessageSyntax("model", "parts", _text_block, _entry_blocks))
    return json_object(systemInstruction=_system_json(history), contents=contents)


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
        blocks = list(stored_blocks(entry.item, entry.native))
        at = next(at for at, (block, _) in enumerate(blocks) if has_content(block, "functionCall"))
        texts = [text for _, text in blocks]
        key = key_in(blocks[at][0], "thoughtSignature")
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
            (next(numbers, 0) if block_kind(block) == "functionResponse" else CONTENT_RANK, text)
            for block, text in stored_blocks(entry.item, entry.native)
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


def _media_block(file: Media, entry: Entry, history: History) -> str:
    if file.uri:
        kind = _mime_type_json(file)
        if not kind and not file.uri.startswith(media.GEMINI_FILES_URL):
            history.note_adapted(entry, "a URL's media type was guessed")
            kind = quote(type_of_url(file))
        return json_object(fileData=json_object(mimeType=kind, fileUri=quote(file.uri)))
    data = quote(media.encode(file))
    return json_object(inlineData=json_object(mimeType=_mime_type_json(file), data=data))
