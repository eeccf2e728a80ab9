"""Recognises the retry of a run that has no checkpointer.

`with_retry()` starts the agent again with the same input. Without the middleware the failed attempt
would leave nothing behind, but with it the input and some steps are already stored. LangChain tells
middleware neither that a run has failed nor that it is a retry. So a run counts as a retry if one
with the same input began on the same conversation a short while ago, and has not finished.

That run may in fact be going on, on another thread. It then learns at its next write that it was
taken over, and stores its messages again, so nothing is lost.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from memorystore.adapters._langchain_progress import Progress, digest

_RETRY_SECONDS = 600
_MOST_ATTEMPTS = 10_000


@dataclass
class Attempt:
    """A run that has begun to write, and has not finished."""

    writer: str
    conversation_id: str
    created: int
    start: int
    input_digests: list[str]
    input_ids: list[str | None]
    last_active: float
    is_writing: bool = True
    is_taken_over: bool = False


class Attempts:
    """The unfinished runs of one middleware object. It is safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By run, the least recently begun first.
        self._attempts: dict[str, Attempt] = {}

    def __reduce__(self) -> tuple[type["Attempts"], tuple[()]]:
        return Attempts, ()  # A lock cannot be copied, and a copy has no runs of its own.

    def begin(
        self, run: str, progress: Progress, messages: Sequence[BaseMessage]
    ) -> Attempt | None:
        """Record a run before its first write. If it is a retry, return the attempt before it."""
        attempt = Attempt(
            writer=progress["writer"],
            conversation_id=progress["conversation_id"],
            created=progress["created"],
            start=progress["start"],
            input_digests=[digest(message) for message in messages],
            input_ids=[message.id for message in messages],
            last_active=time.monotonic(),
        )
        with self._lock:
            earlier = next((e for e in self._attempts.values() if _repeats(attempt, e)), None)
            if earlier:
                earlier.is_taken_over = True
                attempt.writer, attempt.start = earlier.writer, earlier.start
                attempt.input_ids = earlier.input_ids
            self._attempts[run] = attempt
            if len(self._attempts) > _MOST_ATTEMPTS:
                del self._attempts[next(iter(self._attempts))]
        return earlier

    @contextmanager
    def writing(self, run: str, progress: Progress) -> Iterator[bool]:
        """Keep a run from being taken over while it writes. Yield whether it already was."""
        with self._lock:
            attempt = self._attempts.get(run)
            if attempt:
                attempt.is_writing = True
                if attempt.is_taken_over:
                    del self._attempts[run]
        try:
            yield bool(attempt and attempt.is_taken_over)
        finally:
            if attempt:
                attempt.created = progress["created"]
                attempt.is_writing, attempt.last_active = False, time.monotonic()

    def finish(self, run: str) -> None:
        """Forget a run, and let nothing repeat the earlier runs on its conversation.

        If "Yes" fails, another turn follows, and the user says "Yes" again, that is a new turn.
        """
        with self._lock:
            if finished := self._attempts.pop(run, None):
                for attempt in self._attempts.values():
                    is_same = attempt.conversation_id == finished.conversation_id
                    if is_same and attempt.start < finished.start:
                        attempt.input_digests = []


def _repeats(attempt: Attempt, earlier: Attempt) -> bool:
    # After an erasure, a person may well say the same again. Only the same ids then prove a retry.
    return (
        earlier.conversation_id == attempt.conversation_id
        and (earlier.created in (attempt.created, 0) or earlier.input_ids == attempt.input_ids)
        and bool(attempt.input_digests)
        and earlier.input_digests == attempt.input_digests
        and not (earlier.is_writing or earlier.is_taken_over)
        and attempt.last_active - earlier.last_active < _RETRY_SECONDS
    )
