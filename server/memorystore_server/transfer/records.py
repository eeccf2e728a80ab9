"""What every source yields and every export takes: a heading, then its messages, and so on."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from memorystore.v1.conversation_pb2 import Conversation, Summary
from memorystore.v1.message_pb2 import ChatMessage

# The id of the conversation whose key was empty in another store.
EMPTY_KEY_ID = "imported-empty-key"
EXPIRED = "conversations left out because they have expired"
_MOST_SHOWN = 600

# Told how much of the work is done, out of how much.
OnProgress = Callable[[int, int], None]


@dataclass
class Heading:
    """All of a conversation but its log."""

    tenant: str
    # Its id, owner, title, metadata and times, and only the settings that a caller set.
    conversation: Conversation
    system_message: ChatMessage | None = None
    summary: Summary | None = None
    # 0: the one after the last message's.
    next_sequence: int = 0


class Row(NamedTuple):
    # How to find it in the source, such as "line 7".
    place: str
    # ROLE_SYSTEM fills the slot. Without a sequence, it takes the next.
    message: ChatMessage
    # Another store's time of it. Some rewrite their times, so this does not identify a message.
    time: int | None = None
    # The format and JSON of a `native` that the source has parsed, so that nothing parses it again.
    native: tuple[str, str] | None = None


class Skip(NamedTuple):
    """Something that is not imported. The reason never quotes a message."""

    conversation_id: str | None
    place: str
    reason: str

    def __str__(self) -> str:
        named = (
            "" if self.conversation_id is None else f"conversation {shown(self.conversation_id)}"
        )
        return f"{', '.join(filter(None, (named, self.place)))}: {self.reason}"


Record = Heading | Row | Skip


class BadRow(ValueError):
    """A row cannot be read. The text never quotes it."""


class Source:
    """Conversations that are read once, in the order of their last activity."""

    def __init__(self, description: str, tenants: list[str]) -> None:
        self.description = description
        self.tenants = tenants
        # What the operator should know, and of how many rows or conversations it is true.
        self.notes = Counter[str]()
        # In a unit of the source's own.
        self.done = self.total = 0

    def records(self) -> AsyncGenerator[Record, None]:
        raise NotImplementedError


def shown(text: str) -> str:
    """Quote text from a source, so that a terminal shows it and obeys nothing in it."""
    return repr(text[:_MOST_SHOWN]) + "…" * (len(text) > _MOST_SHOWN)
