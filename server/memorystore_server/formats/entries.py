"""Stored messages become the entries of a history."""

from collections.abc import Mapping
from itertools import groupby

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_TOOL,
    ROLE_USER,
    ChatMessage,
    Part,
)

from .history import Call, Entry, Format, History, Result
from .jsontext import parse_stored

# Roles that every provider treats as the same speaker.
_SPEAKER = {ROLE_TOOL: ROLE_USER, ROLE_DEVELOPER: ROLE_SYSTEM}


def entries_of(
    message: ChatMessage, history: History, formats: Mapping[str, Format]
) -> list[Entry]:
    """One entry, or several for a model's message that holds its calls' results too."""
    entry = Entry(message.sequence, message.role, message.name)
    parts = message.parts[:]
    native = message.native
    if source := formats.get(format := native.format):
        entry.origin = source.PROVIDER
        if source is history.format:
            entry.native = history.mended(entry, native.json) if history.is_window else native.json
            entry.item = parse_stored(entry.native)
        elif history.is_window:
            history.note_own_content(entry, source, parse_stored(native.json))
    elif format and not parts:
        history.left_out(entry, "a message that has nothing but a framework's own form")

    _fill(entry, parts, history)
    if entry.native and history.is_window:
        _check_native(entry, parts, history)
    if entry.native or entry.role != ROLE_ASSISTANT or not entry.results:
        return [entry]

    pieces = []
    for is_result, run in groupby(parts, lambda part: part.HasField("tool_result")):
        role = ROLE_TOOL if is_result else ROLE_ASSISTANT
        pieces.append(Entry(entry.sequence, role, entry.name, entry.origin))
        _fill(pieces[-1], list(run), history)
    return pieces


def _fill(entry: Entry, parts: list[Part], history: History) -> None:
    for part in parts:
        if (text := part.text) or (kind := part.WhichOneof("kind")) == "text":
            entry.content.append(text)
        elif kind == "media":
            entry.content.append(part.media)
        elif kind == "tool_result" and entry.role != ROLE_SYSTEM:
            result = part.tool_result
            entry.results.append(Result(result, result.call_id, result.name, entry))
        elif kind == "tool_call" and entry.role == ROLE_ASSISTANT:
            call = Call(part.tool_call, part.tool_call.id, part.tool_call.name, entry)
            entry.content.append(call)
            entry.calls.append(call)
        elif kind == "reasoning" and entry.role == ROLE_ASSISTANT:
            entry.content.append(part.reasoning)
        else:
            history.left_out(entry, "a part that a message of this role cannot hold")
            if history.is_window:
                history.rebuild(entry, "one of them does not fit its role")


def _check_native(entry: Entry, parts: list[Part], history: History) -> None:
    if entry.role == ROLE_SYSTEM and "role" not in entry.item:
        return  # Gemini's system instruction states none.
    stated = history.format.role_of(entry.item)
    if (
        stated
        and stated != entry.role
        and _SPEAKER.get(stated, stated) != _SPEAKER.get(entry.role, entry.role)
    ):
        history.rebuild(entry, "it was stored under another role")
    if entry.results:
        if entry.role not in (ROLE_TOOL, ROLE_USER):
            history.rebuild(entry, "tool results need a message of their own")
        if not all(part.HasField("tool_result") for part in parts[: len(entry.results)]):
            history.rebuild(entry, "tool results must come first")
