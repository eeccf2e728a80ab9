"""Messages on their way out: the one shape from which every format is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_TOOL,
    Media,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
)
from memorystore.v1.window_pb2 import NOTE_CODE_ADAPTED, NOTE_CODE_NOT_RENDERED, NoteCode

from .jsontext import FormatError, Object, json_object, mend_surrogates, parse_object, quote


class Format(Protocol):
    """What each format's module provides. `item` is always the parsed form of `text`."""

    PROVIDER: str

    def role_of(self, item: Object) -> Role | None:
        """The role that the item itself states; None for an item of unknown kind."""

    def read(self, item: Object, text: str) -> list[Part]:
        """The parts of an item of known kind."""

    def has_own_content(self, item: Object) -> bool:
        """Whether an item of known kind holds content that no part stands for."""

    def without_reasoning(self, item: Object, text: str) -> str | None:
        """The item without its reasoning; None if that is all it is."""

    def write(self, history: History) -> str:
        """The fields of a request that carry history."""


@dataclass(slots=True, eq=False)
class Call:
    """A tool call, with the id and name under which it is written."""

    stored: ToolCall
    id: str
    name: str
    entry: Entry
    result: Result | None = None


@dataclass(slots=True, eq=False)
class Result:
    """A tool result, with the id and name under which it is written."""

    stored: ToolResult
    call_id: str
    name: str
    entry: Entry
    call_number: int = 0


Content = str | Media | Reasoning | Call


@dataclass(slots=True, eq=False)
class Entry:
    """A message. Its results are written before its content."""

    sequence: int
    role: Role
    name: str = ""
    # The provider in whose format it was stored, if any.
    origin: str = ""
    # Its stored JSON, as long as that can be written as it is, and the same parsed.
    native: str = ""
    item: Object = field(default_factory=dict)
    follows_removed_reasoning: bool = False
    content: list[Content] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    def plain_text(self) -> str | None:
        """The text of the commonest kind of message, which has one and nothing else."""
        if len(self.content) == 1 and not self.results and isinstance(self.content[0], str):
            return self.content[0]
        return None


@dataclass(slots=True)
class History:
    """A window or a page of the log, and the notes that writing it gives rise to."""

    format: Format
    # A window must be one that the provider accepts. A page of the log must be as it was stored.
    is_window: bool
    system: Entry | None = None
    entries: list[Entry] = field(default_factory=list)
    # An ordered set.
    notes: dict[tuple[NoteCode, int, str], None] = field(default_factory=dict)

    def left_out(self, entry: Entry, what: str) -> None:
        self.notes[NOTE_CODE_NOT_RENDERED, entry.sequence, f"Left out: {what}."] = None

    def adapted(self, entry: Entry, how: str) -> None:
        self.notes[NOTE_CODE_ADAPTED, entry.sequence, f"Adapted: {how}."] = None

    def cannot_carry(self, entry: Entry, content: Content) -> None:
        if isinstance(content, Reasoning):
            self.left_out(entry, "reasoning that this provider cannot verify")
        elif isinstance(content, Media):
            self.left_out(entry, "media that this provider does not take, or not in this place")

    def note_own_content(self, entry: Entry, source: Format, item: Object) -> None:
        if source.role_of(item) is None or source.has_own_content(item):
            self.left_out(entry, "content that only its own format has, such as a hosted tool's")

    def rebuild(self, entry: Entry, why: str) -> None:
        """Have a message written from its parts, although it was stored in this format."""
        if entry.native:
            entry.native = ""
            self.adapted(entry, f"rebuilt from its parts, because {why}")
            self.note_own_content(entry, self.format, entry.item)

    def runs(self, entries: Sequence[Entry]) -> list[list[Entry]]:
        """Each model response and each batch of results as one list, and other messages alone."""
        runs: list[list[Entry]] = []
        previous = None
        for entry in entries:
            kind = (
                ROLE_TOOL
                if entry.results
                else ROLE_ASSISTANT
                if entry.role == ROLE_ASSISTANT
                else None
            )
            if entry.native and not self.is_window:
                kind = None
            if kind and kind == previous:
                runs[-1].append(entry)
            else:
                runs.append([entry])
            previous = kind
        return runs

    def text_only(self, entry: Entry) -> list[str]:
        """The texts of a message in whose place nothing else is allowed, calls aside."""
        for content in entry.content:
            self.cannot_carry(entry, content)
        return [content for content in entry.content if isinstance(content, str)]

    def arguments_object(self, call: Call) -> str:
        """A call's arguments, for a provider that takes nothing but an object."""
        arguments = call.stored.arguments
        if not arguments.strip():
            return "{}"
        try:
            parse_object(arguments)
        except FormatError:
            self.adapted(call.entry, "arguments that are no JSON object went into raw_arguments")
            return json_object(raw_arguments=quote(arguments))
        return self.mended(call.entry, arguments)

    def mended(self, entry: Entry, text: str) -> str:
        if (mended := mend_surrogates(text)) != text:
            self.adapted(entry, "half of a surrogate pair became U+FFFD")
        return mended

    def result_content(self, result: Result, *, mark_error: bool = False) -> list[str | Media]:
        """A result's texts and media. `mark_error` is for formats that have no flag for it."""
        content: list[str | Media] = [
            part.media if part.HasField("media") else part.text for part in result.stored.parts
        ]
        if mark_error and result.stored.is_error:
            self.adapted(result.entry, "a failed tool's result starts with 'Error:'")
            first = content.pop(0) if content and isinstance(content[0], str) else ""
            content.insert(0, f"Error: {first}")
        return content


# What stands for content that is gone, where a provider needs some.
OMITTED = "[no content]"
ATTACHED_BELOW = "[see the attachment in the next message]"
