"""Providers' message formats, in and out, through the neutral parts."""

from collections.abc import Collection, Sequence

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_TOOL, ROLE_USER, ChatMessage
from memorystore.v1.window_pb2 import ContextWindow

from . import anthropic, gemini, openai_chat, openai_responses
from .entries import entries_of
from .history import Entry, Format, History
from .jsontext import FormatError, mend_surrogates, parse_object, parse_stored
from .tokens import estimate_text_tokens, estimate_tokens

__all__ = [
    "KNOWN_FORMATS",
    "FormatError",
    "complete",
    "estimate_text_tokens",
    "estimate_tokens",
    "render_log",
    "render_window",
    "without_reasoning",
]

_FORMATS: dict[str, Format] = {
    "openai.chat": openai_chat,
    "openai.responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
}
KNOWN_FORMATS: tuple[str, ...] = tuple(_FORMATS)

_SUMMARY_HEADING = "Summary of the conversation so far:\n\n"


def complete(message: ChatMessage) -> None:
    """Check a message's `native` and, if its format is known, fill in the role and the parts."""
    if not message.native.format:
        raise FormatError("native.format must not be empty")
    text = mend_surrogates(message.native.json)
    try:
        item = parse_object(text)
    except FormatError as error:
        raise FormatError(f"native.json {error}") from None
    if not (source := _FORMATS.get(message.native.format)):
        return
    role = source.role_of(item)
    parts = source.read(item, text) if role else []
    if not message.parts:
        message.parts.extend(parts)
    elif message.parts[:] != parts:
        raise FormatError(
            f"parts disagree with native.json in the format {message.native.format}; "
            "send either of them alone"
        )
    if not message.role:
        is_results = parts and all(part.HasField("tool_result") for part in parts)
        message.role = ROLE_TOOL if is_results else role or ROLE_ASSISTANT


def render_window(format: str, window: ContextWindow, filtered: Collection[int] = ()) -> None:
    """Set a repaired window's `rendered_json`, and note how that differs from its messages.

    `filtered` has the sequences of the messages that the reasoning filter removed whole.
    """
    history = History(_known(format), is_window=True)
    if window.HasField("system_message"):
        history.system = entries_of(window.system_message, history, _FORMATS)[0]
    if window.HasField("summary"):
        # As the user's words: it derives from them, and must not gain an instruction's authority.
        summary = _SUMMARY_HEADING + window.summary.text
        history.entries.append(Entry(0, ROLE_USER, content=[summary]))
    for message in window.messages[:]:
        history.entries += entries_of(message, history, _FORMATS)
    if removed := set(filtered):
        for entry in history.entries:
            entry.follows_removed_reasoning = entry.sequence - 1 in removed
    window.rendered_json = history.format.write(history)
    for code, sequence, text in history.notes:
        window.notes.add(code=code, sequence=sequence, text=text)


def render_log(format: str, messages: Sequence[ChatMessage]) -> str:
    """A page of the log, oldest first, with nothing repaired."""
    history = History(_known(format), is_window=False)
    for message in messages:
        history.entries += entries_of(message, history, _FORMATS)
    return history.format.write(history)


def without_reasoning(message: ChatMessage) -> ChatMessage | None:
    """A copy of a message without its reasoning, or None if nothing else is in it."""
    copy = ChatMessage()
    copy.CopyFrom(message)
    del copy.parts[:]
    copy.parts.extend(part for part in message.parts if not part.HasField("reasoning"))
    source, text = _FORMATS.get(message.native.format), mend_surrogates(message.native.json)
    if source and (rest := source.without_reasoning(parse_stored(text), text)):
        copy.native.json = rest
        return copy
    copy.ClearField("native")
    return copy if copy.parts else None


def _known(format: str) -> Format:
    if format not in _FORMATS:
        raise FormatError(f"format must be one of {', '.join(KNOWN_FORMATS)}")
    return _FORMATS[format]
