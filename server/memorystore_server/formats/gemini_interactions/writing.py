"""Writes a history as the `input` and `system_instruction` of Google's Interactions API.

Each entry becomes steps, from its native JSON or from its parts. A window's steps then go through
repairs.py, which mends each of them and their order.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    Media,
    Reasoning,
)

from .. import media
from ..call_ids import CallRules, adapt_calls
from ..gemini import PROVIDER
from ..gemini.repairs import SELF_DESCRIBING_URL, type_of_url
from ..gemini.writing import signature_json
from ..history import Call, Content, Entry, History, Result
from ..jsontext import json_array, json_object, quote, quote_if_set
from .repairs import (
    Step,
    empty_result,
    instead_of_empty,
    mended_steps,
    repair_order,
    thought_step,
)
from .steps import Piece, message_step, text_block

_STEP_TYPES = {
    ROLE_ASSISTANT: "model_output",
    ROLE_DEVELOPER: "system_input",
    ROLE_SYSTEM: "system_input",
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
# The media types that each type of block takes. Unlike Gemini's other API, this one has a list.
_TYPES_BY_BLOCK = {
    "image": (*media.IMAGE_TYPES, "image/heic", "image/heif", "image/bmp", "image/tiff"),
    "audio": (
        *("audio/wav", "audio/aiff", "audio/aac", "audio/ogg", "audio/flac", "audio/mpeg"),
        *("audio/m4a", "audio/l16", "audio/opus", "audio/alaw", "audio/mulaw", "audio/webm"),
    ),
    "video": (
        *("video/mp4", "video/mpeg", "video/mpg", "video/mov", "video/avi", "video/x-flv"),
        *("video/webm", "video/wmv", "video/3gpp"),
    ),
    "document": (
        *(media.PDF, "text/csv", "application/msword"),
        *("application/vnd.ms-excel", "application/vnd.ms-powerpoint"),
        f"{_OFFICE}.presentationml.presentation",
        f"{_OFFICE}.spreadsheetml.sheet",
        f"{_OFFICE}.wordprocessingml.document",
        f"{_OFFICE}.wordprocessingml.template",
        "application/vnd.oasis.opendocument.presentation",
        "application/vnd.oasis.opendocument.spreadsheet",
        "application/vnd.oasis.opendocument.text",
    ),
}
_BLOCK_BY_TYPE = {kind: block for block, kinds in _TYPES_BY_BLOCK.items() for kind in kinds}
# The API's own names for some media types.
_GOOGLE_NAMES = {
    "audio/mp4": "audio/m4a",
    "audio/x-m4a": "audio/m4a",
    "video/quicktime": "video/mov",
    "video/x-ms-wmv": "video/wmv",
    "video/x-msvideo": "video/avi",
}
_NOT_IN_RESULTS = ("image/heic", "image/heif")

# A call needs an id. `relabel` has nothing to do, because `mended_steps` compares each native call
# and result with its final id and name.
_CALL_RULES = CallRules(
    id_syntax=re.compile(r".+", re.DOTALL),
    name_syntax=re.compile(r"[a-zA-Z0-9_.:-]{1,128}"),
    relabel=lambda entry: entry.native,
)


def write(history: History) -> str:
    adapt_calls(history, _CALL_RULES)
    steps: list[Step] = []
    for entry in history.entries:
        if not entry.native:
            steps += _steps_from_parts(entry, history)
        elif history.is_window:
            steps += mended_steps(entry, history)
        else:
            steps.append(Step(entry.item, entry.native, entry))
    if history.is_window:
        steps = repair_order(steps, history)
    input = json_array(step.text for step in steps)
    return json_object(system_instruction=_system_json(history), input=input)


def _system_json(history: History) -> str | None:
    """Return the request's `system_instruction`, which is one string, or None if it is empty."""
    if not (entry := history.system):
        return None
    if entry.native:
        history.note_format_only_content(entry, history.format, entry.item)
    texts = [text for text in history.text_only(entry) if text]
    if len(texts) > 1:
        history.note_adapted(entry, "the system message's texts were joined into one")
    return quote_if_set("".join(texts))


def _steps_from_parts(entry: Entry, history: History) -> list[Step]:
    kind = _STEP_TYPES.get(entry.role, "user_input")
    steps = [_result_step(result, history) for result in entry.results]
    content: Iterable[Content] = (
        history.text_only(entry) if kind == "system_input" else entry.content
    )
    for are_blocks, run in groupby(content, lambda each: isinstance(each, str | Media)):
        if are_blocks:
            steps += _message_steps(kind, _blocks(run, entry, history))
            continue
        for each in run:
            if isinstance(each, Call):
                steps += _call_steps(each, history)
            elif isinstance(each, Reasoning):
                steps += _thought_steps(each, entry, history)
    if not steps:
        steps = instead_of_empty(kind if entry.content else "", entry, history)
    return [Step(*step, entry) for step in steps]


def _message_steps(kind: str, blocks: list[Piece]) -> Iterator[Piece]:
    """Yield the blocks as one step, or as several if each image of the model needs a thought."""
    images = [at for at, (block, _) in enumerate(blocks) if block["type"] == "image"]
    cuts = images[1:] if kind == "model_output" else []
    for start, end in zip([0, *cuts], [*cuts, len(blocks)], strict=True):
        if start < end:
            yield message_step(kind, blocks[start:end])


def _thought_steps(reasoning: Reasoning, entry: Entry, history: History) -> Iterator[Piece]:
    if reasoning.provider == PROVIDER and signature_json(reasoning.signature):
        yield thought_step(reasoning.signature, reasoning.text)
    else:
        history.note_cannot_carry(entry, reasoning)


def _call_steps(call: Call, history: History) -> Iterator[Piece]:
    # Gemini's other API puts a signature on the call itself. This one takes it in a thought.
    if signature_json(call.stored.signature):
        history.note_adapted(call.entry, "a call's signature went into a thought before it")
        yield thought_step(call.stored.signature)
    text = json_object(
        type='"function_call"',
        id=quote(call.id),
        name=quote(call.name),
        arguments=history.arguments_object(call),
    )
    yield {"type": "function_call"}, text


def _result_step(result: Result, history: History) -> Piece:
    entry = result.entry
    blocks = _blocks(history.result_content(result), entry, history, refused=_NOT_IN_RESULTS)
    if not blocks:
        value = empty_result(entry, history)
    elif len(blocks) == 1 and blocks[0][0]["type"] == "text":
        value = quote(blocks[0][0]["text"])
    else:
        value = json_array(text for _, text in blocks)
    text = json_object(
        type='"function_result"',
        call_id=quote(result.call_id),
        name=quote(result.name or "tool"),
        result=value,
        is_error="true" if result.stored.is_error else None,
    )
    return {"type": "function_result"}, text


def _blocks(
    content: Iterable[Content], entry: Entry, history: History, refused: tuple[str, ...] = ()
) -> list[Piece]:
    """Return the blocks for texts and media. The API refuses an empty text."""
    blocks = []
    for each in content:
        if isinstance(each, str) and each:
            blocks.append(text_block(each))
        elif isinstance(each, Media):
            if media.type_of(each) not in refused and (block := _media_block(each, entry, history)):
                blocks.append(block)
            else:
                history.note_cannot_carry(entry, each)
    return blocks


def _media_block(file: Media, entry: Entry, history: History) -> Piece | None:
    """Return the block for some media, or None if the API does not take it."""
    is_url = file.uri.startswith(("https://", "http://", "gs://"))
    if not (is_url or file.data):
        return None
    stated = media.type_of(file)
    kind = type_of_url(file) if is_url else stated
    mime_type = _GOOGLE_NAMES.get(kind, kind)
    if not (block := _BLOCK_BY_TYPE.get(mime_type)):
        if not kind.startswith("text/") or is_url:
            return None
        history.note_adapted(entry, "a text file is sent as text")
        return text_block(file.data.decode(errors="replace"))
    if kind != stated:
        history.note_adapted(entry, "a URL's media type was guessed")
        # Google knows the exact type of such a URL, so only the type of block is a guess.
        mime_type = "" if SELF_DESCRIBING_URL.match(file.uri) else mime_type
    source = {"uri": quote(file.uri)} if is_url else {"data": quote(media.encode(file))}
    text = json_object(type=quote(block), mime_type=quote_if_set(mime_type), **source)
    return {"type": block}, text
