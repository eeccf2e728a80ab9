"""Keeps a run of the OpenAI Agents SDK from bringing back a conversation that is gone.

A run reads the history, stores its input, and then stores each step. If the conversation is erased
meanwhile, a plain append would create it again, with a reply that was made from the erased data.
"""

import enum
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import grpc

from memorystore import AsyncClient, ChatMessage, Conversation
from memorystore.errors import AbortedError, NotFoundError

Items = Sequence[Mapping[str, Any]]


class _Restart(enum.Enum):
    """Which write may start a new conversation, if the one that was seen is gone."""

    NONE = enum.auto()
    WITH_USER_MESSAGE = enum.auto()
    ANY = enum.auto()


class WriteGuard:
    """Remembers the conversation that a caller has seen, and appends to no other.

    Each run that the SDK identifies has its own guard. All other calls on a session share one:
    those of the program itself, and of runs that reach the session through a wrapping session.
    """

    def __init__(self, *, is_run: bool) -> None:
        self._is_run = is_run
        self._seen: Conversation | None = None
        self._restart = _Restart.NONE

    def note_read(self, conversation: Conversation, *, limited: bool) -> None:
        """Note what a read found. A run starts with a read, so a read may end the old one's ties.

        The SDK also makes limited reads in the middle of a run. Such a read was the start of a new
        run only if a user's message is written next.
        """
        if limited and self._seen and not _is_same(conversation, self._seen):
            self._restart = _Restart.WITH_USER_MESSAGE
        else:
            self._seen = _copy(conversation) if conversation.etag else None
            self._restart = _Restart.NONE

    def note_clear(self) -> None:
        self._restart = _Restart.ANY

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
            self._seen = _copy(done.conversation)
            self._restart = _Restart.NONE if self._is_run else _Restart.WITH_USER_MESSAGE

        seen = None if self._may_restart(items) else self._seen
        try:
            if seen is None:
                # A run that resumes after an approval saw the conversation before its pause.
                return await write(must_exist=self._is_run and _answers_earlier_call(items))
            with suppress(AbortedError):
                return await write(expected_etag=seen.etag)
            # Either someone else has written, or the id now names another conversation or none.
            if _is_same(await client.get_conversation(conversation_id), seen):
                return await write(must_exist=True)
        except NotFoundError:
            pass
        raise NotFoundError(
            "CONVERSATION_NOT_FOUND: the conversation was erased, was deleted or expired after it "
            "was read, so these items are not stored; a new run starts a new conversation",
            grpc.StatusCode.NOT_FOUND,
            "CONVERSATION_NOT_FOUND",
        )

    def _may_restart(self, items: Items) -> bool:
        # The SDK's compaction clears the session, and then writes a digest of what it had read.
        if any(item.get("type") == "compaction" for item in items):
            return False
        if self._restart is _Restart.WITH_USER_MESSAGE:
            return any(item.get("role") == "user" for item in items)
        return self._restart is _Restart.ANY


def _is_same(one: Conversation, other: Conversation) -> bool:
    return bool(one.etag) and one.create_time == other.create_time


def _copy(conversation: Conversation) -> Conversation:
    """Return what identifies the conversation. The original keeps its whole response in memory."""
    return Conversation(etag=conversation.etag, create_time=conversation.create_time)


def _answers_earlier_call(items: Items) -> bool:
    """Tell whether the items start by answering a call that is not among them."""
    kind = str(items[0].get("type"))
    return kind.endswith("_output") or kind == "mcp_approval_response"
