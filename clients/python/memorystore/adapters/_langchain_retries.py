"""Recognises the retry of a run that has no checkpointer.

`with_retry()` starts the agent again with the same input, which the failed attempt has already
stored. It leaves nothing in a node's configuration to say so: its tag is not inherited, and the id
of its run is not passed down. Input with the same message ids is proof enough. A string or a dict
gets a new id at each attempt, so for those there is only a guess, which is kept narrow. In any
doubt the run is no retry, and its input is stored again.
"""

import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from memorystore.adapters._langchain_progress import Progress, digest

_GUESS_SECONDS = 60
_MOST_ATTEMPTS = 10_000
# The form of the id that LangGraph gives to a message that has none.
_RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


@dataclass
class Attempt:
    """A run that has stored its input, and has not finished.

    Attributes:
        input: The id and the digest of each message that it was given.
        progress: Its progress after its last write.
        has_steps: Whether it has stored more than its input.
        failed_at: When its model call raised an error, by the monotonic clock.
    """

    input: list[tuple[str, str]]
    progress: Progress
    has_steps: bool = False
    failed_at: float | None = None


class Attempts:
    """The unfinished runs of one middleware object. It is safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By run, the least recently begun first.
        self._attempts: dict[str, Attempt] = {}

    def __reduce__(self) -> tuple[type["Attempts"], tuple[()]]:
        return Attempts, ()  # A lock cannot be copied, and a copy has no runs of its own.

    def take_repeated(self, progress: Progress, messages: Sequence[BaseMessage]) -> Attempt | None:
        """Return the attempt that a new run repeats, if any. No other run can then repeat it."""
        given = _identify(messages)
        with self._lock:
            for run, earlier in self._attempts.items():
                if _repeats(given, progress, earlier):
                    return self._attempts.pop(run)
        return None

    def begin(self, run: str, progress: Progress, messages: Sequence[BaseMessage]) -> None:
        """Record a run that has made its first write. `messages` is its input."""
        with self._lock:
            self._attempts[run] = Attempt(_identify(messages), progress)
            if len(self._attempts) > _MOST_ATTEMPTS:
                del self._attempts[next(iter(self._attempts))]

    def step(self, run: str, progress: Progress) -> None:
        with self._lock:
            if attempt := self._attempts.get(run):
                attempt.progress, attempt.has_steps = progress, True

    def fail(self, run: str) -> None:
        with self._lock:
            if attempt := self._attempts.get(run):
                attempt.failed_at = time.monotonic()

    def finish(self, run: str) -> None:
        with self._lock:
            self._attempts.pop(run, None)


def _identify(messages: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    return [(message.id or "", digest(message)) for message in messages]


def _repeats(given: list[tuple[str, str]], now: Progress, earlier: Attempt) -> bool:
    then = earlier.progress
    if not given or then["conversation_id"] != now["conversation_id"]:
        return False
    # Once somebody else has written, the same words may answer what they wrote.
    is_untouched = then["etag"] == now["etag"]
    if given == earlier.input:
        return is_untouched or then["created"] != now["created"]
    return (
        is_untouched
        and not earlier.has_steps
        and earlier.failed_at is not None
        and time.monotonic() - earlier.failed_at < _GUESS_SECONDS
        and [said for _, said in given] == [said for _, said in earlier.input]
        and all(
            new == old or (_RANDOM_ID.fullmatch(new) and _RANDOM_ID.fullmatch(old))
            for (new, _), (old, _) in zip(given, earlier.input, strict=True)
        )
    )
