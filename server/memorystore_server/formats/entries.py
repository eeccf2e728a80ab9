"""Turns stored messages into the entries of a `History`, the first stage of rendering."""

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

from . import first_release
from .history import NO_CONTENT, Call, Entry, History, Result
from .jsontext import mend_surrogates, parse_stored
from .reading import read_item, read_message
from .registry import FORMATS

# A stored role may differ from the one in the native JSON in these ways without a conflict. A
# "user" message of tool results is stored as ROLE_TOOL, and a "system" message that is to stay in
# the log is stored as ROLE_DEVELOPER.
_EQUIVALENT_ROLE = {ROLE_TOOL: ROLE_USER, ROLE_DEVELOPER: ROLE_SYSTEM}


def entries_of(message: ChatMessage, history: History) -> list[Entry]:
    """Return the entries for a stored message, which is usually just one."""
    entry = Entry(message.sequence, message.role, message.name)
    parts = message.parts[:]
    native = message.native
    if source := FORMATS.get(format := native.format):
        entry.origin = source.PROVIDER
        if history.is_window:
            return _from_native(entry, parts, format, native.json, history)
        if source is history.format:
            entry.native = native.json
            entry.item = parse_stored(entry.native)
    elif format and not parts:
        history.note_left_out(entry, "a message that has nothing but a framework's own form")
    return _with_parts(entry, parts, history)


def _from_native(
    entry: Entry, parts: list[Part], format: str, stored: str, history: History
) -> list[Entry]:
    """Return a window's entries for a message whose native JSON is in a known format."""
    source, text = FORMATS[format], mend_surrogates(stored)
    item = entry.source = parse_stored(text)
    uses_native = source is history.format
    if uses_native and text != stored:
        history.mend_and_note(entry, stored)
    if format not in first_release.FORMAT_NAMES and read_item(source, item, text)[1] != parts:
        # The parts are the caller's own. They may be a redaction of what the JSON still says.
        history.note_adapted(entry, "written from its parts, which differ from its native JSON")
        return _with_parts(entry, parts, history)

    if (messages := source.messages_in(item, text)) is not None:
        history.note_adapted(entry, "of a whole response, only the model's message is sent")
        if uses_native and messages:
            return [each for inner in messages for each in _from_response(entry, inner, history)]
        for inner in messages:
            history.note_format_only_content(entry, source, parse_stored(inner))
    elif source.is_malformed(item):
        history.note_not_read(entry, format)
    elif uses_native:
        entry.native, entry.item = text, item
    else:
        history.note_format_only_content(entry, source, item)
    return _with_parts(entry, parts, history)


def _from_response(whole: Entry, text: str, history: History) -> list[Entry]:
    """Return the entries for one of the messages in a whole response."""
    item = parse_stored(text)
    _, parts = read_message(history.format, item, text)
    entry = Entry(whole.sequence, whole.role, whole.name, whole.origin, text, item, item)
    return _with_parts(entry, parts, history)


def _with_parts(entry: Entry, parts: list[Part], history: History) -> list[Entry]:
    """Give an entry its parts, and return it or the pieces that it has to be split into.

    An assistant message that is written from its parts and also holds tool results is split into
    alternating assistant and tool entries, because providers take results only in a message that is
    not the model's.
    """
    if not parts and entry.role == ROLE_USER and history.is_window and _is_empty(entry, history):
        # If the user's message were dropped, the model would seem to be answering itself.
        history.note_adapted(entry, "a placeholder stands for a user message with nothing to send")
        entry.native, parts = "", [Part(text=NO_CONTENT)]
    _add_parts(entry, parts, history)
    if entry.native and history.is_window:
        _rebuild_unless_native_fits(entry, parts, history)
    if entry.native or entry.role != ROLE_ASSISTANT or not entry.results:
        return [entry]

    pieces = []
    for is_result, run in groupby(parts, lambda part: part.HasField("tool_result")):
        role = ROLE_TOOL if is_result else ROLE_ASSISTANT
        pieces.append(Entry(entry.sequence, role, entry.name, entry.origin))
        _add_parts(pieces[-1], list(run), history)
    return pieces


def _is_empty(entry: Entry, history: History) -> bool:
    """Tell whether an entry without parts has nothing in its native JSON to send either."""
    format, item = history.format, entry.item
    return not entry.native or bool(
        format.role_of(item) and not format.has_format_only_content(item)
    )


def _add_parts(entry: Entry, parts: list[Part], history: History) -> None:
    """Add each part to the entry, or note it as left out if the entry's role cannot hold it."""
    for part in parts:
        # Most parts are non-empty text, which is recognised without calling `WhichOneof`.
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
            history.note_left_out(entry, "a part that a message of this role cannot hold")
            if history.is_window:
                history.rebuild(entry, "one of them does not fit its role")


def _rebuild_unless_native_fits(entry: Entry, parts: list[Part], history: History) -> None:
    """Fall back to the parts if the native JSON has the wrong role or misplaces tool results.

    The role can be wrong because a caller may store a message under any role. Results must be in a
    tool or user message, and Anthropic refuses a message with other content before them.
    """
    # Gemini's system instruction has no role, and `role_of` would take it for a user message.
    if entry.role == ROLE_SYSTEM and "role" not in entry.item:
        return
    native_role = history.format.role_of(entry.item)
    if (
        native_role
        and native_role != entry.role
        and _EQUIVALENT_ROLE.get(native_role, native_role)
        != _EQUIVALENT_ROLE.get(entry.role, entry.role)
    ):
        history.rebuild(entry, "it was stored under another role")
    if entry.results:
        if entry.role not in (ROLE_TOOL, ROLE_USER):
            history.rebuild(entry, "tool results need a message of their own")
        if not all(part.HasField("tool_result") for part in parts[: len(entry.results)]):
            history.rebuild(entry, "tool results must come first")
