"""Keeps a run of the OpenAI Agents SDK from bringing back a conversation that is gone.

A run reads the history, stores its input, and then stores each step. If the conversation is erased
meanwhile, a plain append would create it again, with a reply that was made from the erased data.
"""

import enum
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import grpc
from agents import RunContextWrapper

from memorystore import AsyncClient, ChatMessage, Conversation, StateChange
from memorystore.errors import AbortedError, NotFoundError

Items = Sequence[Mapping[str, Any]]
# A server's address and a conversation's id.
Place = tuple[str, str]

# The SDK gives a `RunState` a shallow copy of the run's wrapper, which keeps this attribute.
_SEEN = "_memorystore_seen"


class _Restart(enum.Enum):
    """Which write may start a new conversation, if the one that was seen is gone."""

    NONE = enum.auto()
    WITH_USER_MESSAGE = enum.auto()
    ANY = enum.auto()


class WriteGuard:
    """Remembers the conversation that a caller has seen, and appends to no other.

    Each run that the SDK identifies has its own guard. All other calls on a session share one:
    those of the program itself, and of runs that reach the session through a wrapping session.
    That guard infers a turn, which lasts from a read or a stored question to the stored answer.
    """

    def __init__(
        self, run: RunContextWrapper[Any] | None = None, seen: Conversation | None = None
    ) -> None:
        self._is_run = run is not None
        self._is_resumed = run is not None and _has_begun(run)
        # A run that resumes is bound to what it saw before its pause.
        self._seen = seen if self._is_resumed else None
        self._restart = _Restart.NONE
        # What a limited read found in place of the seen conversation. A restart is bound to it.
        self._found: Conversation | None = None
        # When a compaction is refused, the SDK rolls back: it clears the session and adds the old
        # history again. That history is erased too, so no write may start afresh before a read.
        self._expects_rollback = False

    @property
    def seen(self) -> Conversation | None:
        return self._seen

    def note_read(self, conversation: Conversation, *, limited: bool) -> None:
        """Note what a read found. A run starts with a read, so a read may end the old one's ties.

        The SDK also makes limited reads in the middle of a run. Such a read was the start of a new
        run only if the last turn was over, or if a user's message is written next.
        """
        self._expects_rollback = False
        found = _copy(conversation) if conversation.etag else None
        if limited and self._seen and not _is_same(conversation, self._seen):
            self._found = found
            if self._restart is _Restart.NONE:
                self._restart = _Restart.WITH_USER_MESSAGE
        else:
            self._seen, self._found, self._restart = found, None, _Restart.NONE

    def note_clear(self) -> None:
        self._found, self._restart = None, _Restart.ANY

    async def append(
        self,
        client: AsyncClient,
        conversation_id: str,
        items: Items,
        messages: Sequence[ChatMessage],
        owner: str,
    ) -> None:
        """Append the items' messages. Raise `NotFoundError` if their conversation is gone."""

        async def write(**conditions: Any) -> None:
            done = await client.append_messages(
                conversation_id, messages, owner=owner, **conditions
            )
            self._seen, self._found = _copy(done.conversation), None
            if self._is_run:
                self._restart = _Restart.NONE
            elif items[-1].get("role") == "assistant":
                self._restart = _Restart.ANY
            else:
                self._restart = _Restart.WITH_USER_MESSAGE

        seen = self._required(items)
        try:
            if seen is None:
                # A run that resumes after an approval saw the conversation before its pause.
                return await write(must_exist=self._is_resumed and _answers_earlier_call(items))
            with suppress(AbortedError):
                return await write(expected_etag=seen.etag)
            # Either someone else has written, or the id now names another conversation or none.
            if _is_same(await client.get_conversation(conversation_id), seen):
                return await write(must_exist=True)
        except NotFoundError:
            pass
        self._expects_rollback |= _has_compaction(items)
        raise _gone("these items are")

    def _required(self, items: Items) -> Conversation | None:
        """Return the conversation that the items must go to, or None if they may start one."""
        if self._expects_rollback:
            return self._seen
        if not self._is_run and _is_question(items):
            return None
        return self._found if self._may_restart(items) else self._seen

    def _may_restart(self, items: Items) -> bool:
        # The SDK's compaction clears the session, and then writes a digest of what it had read.
        if _answers_earlier_call(items) or _has_compaction(items):
            return False
        if self._restart is _Restart.WITH_USER_MESSAGE:
            return any(item.get("role") == "user" for item in items)
        return self._restart is _Restart.ANY


def note_seen(run: object, place: Place, conversation: Conversation | None) -> None:
    """Note on a run's wrapper which conversation the run has seen."""
    if run is not None and conversation is not None:
        vars(run)[_SEEN] = {**getattr(run, _SEEN, {}), place: _copy(conversation)}


def seen_by(run: object, place: Place) -> Conversation | None:
    seen: dict[Place, Conversation] = getattr(run, _SEEN, {})
    return seen.get(place)


async def store_run(
    client: AsyncClient,
    conversation_id: str,
    change: StateChange,
    owner: str,
    seen: Conversation | None,
) -> None:
    """Store a paused run. Raise `NotFoundError` if the conversation that it has seen is gone."""
    if seen is None:
        await client.update_state(conversation_id, [change], owner=owner, must_exist=True)
        return
    while _is_same(current := await client.get_conversation(conversation_id), seen):
        with suppress(AbortedError):
            await client.update_state(
                conversation_id, [change], owner=owner, expected_etag=current.etag
            )
            return
    raise _gone("this run is")


def _gone(subject: str) -> NotFoundError:
    return NotFoundError(
        "CONVERSATION_NOT_FOUND: the conversation was erased, was deleted or expired after it "
        f"was read, so {subject} not stored; a new run starts a new conversation",
        grpc.StatusCode.NOT_FOUND,
        "CONVERSATION_NOT_FOUND",
    )


def _has_begun(run: RunContextWrapper[Any]) -> bool:
    """Tell whether the run has called a model. Not every model counts its requests."""
    return bool(run.usage.requests or getattr(run, "_approvals", None))


def _is_question(items: Items) -> bool:
    """Tell whether the items hold a user's message, and nothing that a model or a tool made."""
    roles = {item.get("role") for item in items}
    return "user" in roles and roles <= {"user", "system", "developer"}


def _has_compaction(items: Items) -> bool:
    return any(item.get("type") == "compaction" for item in items)


def _is_same(one: Conversation, other: Conversation) -> bool:
    return bool(one.etag) and one.create_time == other.create_time


def _copy(conversation: Conversation) -> Conversation:
    """Return what identifies the conversation. The original keeps its whole response in memory."""
    return Conversation(etag=conversation.etag, create_time=conversation.create_time)


def _answers_earlier_call(items: Items) -> bool:
    """Tell whether the items start by answering a call that is not among them."""
    kind = str(items[0].get("type"))
    return kind.endswith("_output") or kind == "mcp_approval_response"
