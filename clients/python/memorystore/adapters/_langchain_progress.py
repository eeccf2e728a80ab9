"""What the LangChain middleware remembers between its hooks, in the agent's state.

The state is checkpointed, so these records hold only plain values, and later releases must go on
reading them.
"""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from langchain_core.messages import BaseMessage

from memorystore.v1.conversation_pb2 import Conversation

# The key of the agent's state that holds the `Progress`.
STATE_KEY = "memorystore"
# The sequence of the system message, which is kept beside the log.
SLOT = 0


class Held(TypedDict):
    """A message of the agent's state that is not waiting to be stored.

    Attributes:
        id: Its id in the state.
        digest: What it said when the middleware last saw it.
        sequences: The stored messages that it came from. A window's summary, for one, has none.
        is_own: Whether this thread stored it. Only such a message is ever edited.
    """

    id: str
    digest: str
    sequences: list[int]
    is_own: bool


class Progress(TypedDict):
    """How the agent's state relates to the stored conversation.

    Attributes:
        writer: A random id that marks the messages of this thread, on all its branches. The thread
            id would not do: after a restart, an `InMemorySaver` has an empty thread of the same id,
            which must not be taken for a return to the first checkpoint.
        conversation_id: The conversation that the other fields describe.
        created: Its creation time in nanoseconds, or 0 if it did not exist. The time tells it from
            a later conversation of the same id.
        etag: Its etag when the middleware last saw it.
        start: Its last sequence before this thread first wrote to it.
        through: The highest sequence that this branch has accounted for.
        synced_at: The id of the checkpoint from which the last write was made.
        held: The state's messages at that time, in order.
        changed: The ids of messages that the caller has since added, edited, moved or removed.
        removed: Those of them that it has removed. Middleware may have dropped others since.
        touched: The sequences that this run has overwritten, `SLOT` included.
        pinned: The sequences for which this branch goes by its own messages, because another branch
            has overwritten the stored one, or because the caller has removed a system message.
        hidden: The stored messages that this branch does not have, as pairs of a first and a last
            sequence.
        first_abandoned: The first sequence that only another branch has, or 0.
        forgotten: The `fingerprint`s of the newest messages that the thread held when they were
            erased, or removed from the store.
        went_back: Whether the caller has left the newest branch, which is yet to be hidden.
        loaded: Whether this run has loaded the window.
        finished: Whether this run has come to its end.
        gone: Whether the conversation was erased during this run, which then stores nothing more.
    """

    writer: str
    conversation_id: str
    created: int
    etag: str
    start: int
    through: int
    synced_at: str
    held: list[Held]
    changed: list[str]
    removed: list[str]
    touched: list[int]
    pinned: list[int]
    hidden: list[list[int]]
    first_abandoned: int
    forgotten: list[str]
    went_back: bool
    loaded: bool
    finished: bool
    gone: bool


def new_progress(conversation: Conversation, conversation_id: str) -> Progress:
    """Return the progress of a thread that has not yet written to the conversation."""
    return Progress(
        writer=uuid.uuid4().hex,
        conversation_id=conversation_id,
        created=creation_time(conversation),
        etag=conversation.etag,
        start=conversation.last_sequence,
        through=conversation.last_sequence,
        synced_at="",
        held=[],
        changed=[],
        removed=[],
        touched=[],
        pinned=[],
        hidden=[],
        first_abandoned=0,
        forgotten=[],
        went_back=False,
        loaded=False,
        finished=False,
        gone=False,
    )


def last_write(saved: Mapping[str, Any] | None) -> str:
    """Return `synced_at`, or a stand-in that sorts before it if the first release saved this."""
    if not saved:
        return ""
    return str(saved["synced_at"]) if "writer" in saved else f"-{saved['run']}"


def creation_time(conversation: Conversation) -> int:
    return conversation.create_time.ToNanoseconds() if conversation.etag else 0


def has_outlived(progress: Progress, conversation: Conversation) -> bool:
    """Tell whether the conversation that the progress describes was erased, deleted or expired."""
    return progress["created"] not in (0, creation_time(conversation))


def hold(message: BaseMessage, sequences: Sequence[int] = (), *, is_own: bool = False) -> Held:
    return Held(
        id=message.id or "", digest=digest(message), sequences=list(sequences), is_own=is_own
    )


def digest(message: BaseMessage) -> str:
    """Hash what a message tells the model. Its id and its response's metadata do not count."""
    fields = ("type", "content", "name", "tool_calls", "tool_call_id", "status")
    said = [getattr(message, field, None) for field in fields]
    text = json.dumps([said, message.additional_kwargs], default=repr, skipkeys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def fingerprint(held: Held) -> str:
    """Hash a message's id together with what it says."""
    return hashlib.sha256(json.dumps([held["id"], held["digest"]]).encode()).hexdigest()[:16]


def digests(messages: Sequence[BaseMessage]) -> dict[str, str]:
    return {message.id or "": digest(message) for message in messages}


def differences(before: dict[str, str], after: dict[str, str]) -> set[str]:
    """Given two results of `digests`, return the ids that were added, edited, moved or removed."""
    old_order = [key for key in before if key in after]
    new_order = [key for key in after if key in before]
    moved = {old for old, new in zip(old_order, new_order, strict=True) if old != new}
    return moved | {key for key, _ in before.items() ^ after.items()}
