"""Choosing the messages to summarise next, and writing them as text for the model."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from memorystore.v1.conversation_pb2 import OVERFLOW_SUMMARIZE
from memorystore.v1.message_pb2 import ChatMessage, Part, Role
from memorystore_server.formats import estimate_text_tokens
from memorystore_server.model.access import Caller
from memorystore_server.model.cost import is_small
from memorystore_server.model.head import Head
from memorystore_server.model.rows import STARTS_TURN, Entry
from memorystore_server.store.helpers import Helpers
from memorystore_server.store.log_reader import LogReader


def is_due(head: Head) -> bool:
    """Tell whether a log is past its capacity, and has messages before its newest turn to offer."""
    return (
        head.policy.overflow == OVERFLOW_SUMMARIZE
        and head.unsummarized_count > head.policy.capacity
        and head.data.turn_start > max(head.floor, head.data.summary_through + 1)
    )


async def next_end(log: LogReader, head: Head, max_tokens: int) -> int:
    """Return the last sequence that the next summary should cover, or 0 if there is nothing new.

    The summary takes in the oldest unsummarised turns: as many whole turns as fit `max_tokens`, and
    at least one. It never takes the newest turn. It aims to leave half the capacity unsummarised,
    rather than all of it, or the very next append would call for another summary.
    """
    data = head.data
    left, tokens = head.unsummarized_count, 0
    end = previous = 0
    async for entry in log.scan(data.summary_through, data.turn_start):
        if previous and entry.flags & STARTS_TURN:
            end = previous
            if left <= head.policy.capacity // 2:
                break
        tokens += entry.tokens
        if end and tokens > max_tokens:
            break
        previous, left = entry.sequence, left - 1
    return end


async def transcripts(
    helpers: Helpers, head: Head, log: LogReader, through: int, max_tokens: int
) -> AsyncIterator[str]:
    """Yield the unsummarised messages up to `through` as text, in pieces of `max_tokens`."""
    lines: list[str] = []
    room = max_tokens
    async for entry in log.scan(head.data.summary_through, through):
        if is_small([entry.body]):
            line, cost = _fitted_line(entry, max_tokens)
            await asyncio.sleep(0)  # Many small messages add up, and reading them may never wait.
        else:
            caller = Caller(head.key.tenant)
            line, cost = await helpers.call(caller, _fitted_line, entry, max_tokens)
        if lines and cost > room:
            yield "\n".join(lines)
            lines, room = [], max_tokens
        lines.append(line)
        room -= cost
    yield "\n".join(lines)


def _fitted_line(entry: Entry, max_tokens: int) -> tuple[str, int]:
    """Return a message as text of at most `max_tokens`, and how many tokens that has."""
    line = _shortened(_line(entry.message()), max_tokens)
    return line, estimate_text_tokens(line)


def _line(message: ChatMessage) -> str:
    speaker = Role.Name(message.role).removeprefix("ROLE_").lower()
    if message.name:
        speaker += f" ({message.name})"
    return f"{speaker}: {_text(message.parts)}"


def _text(parts: Iterable[Part]) -> str:
    texts = []
    for part in parts:
        match part.WhichOneof("kind"):
            case "text":
                texts.append(part.text)
            case "media":
                texts.append(f"[{part.media.name or part.media.mime_type or 'a file'}]")
            case "tool_call":
                texts.append(f"[calls {part.tool_call.name} with {part.tool_call.arguments}]")
            case "tool_result":
                result = part.tool_result
                outcome = "failed" if result.is_error else "returned"
                texts.append(f"[{result.name or 'the tool'} {outcome}: {_text(result.parts)}]")
    return " ".join(texts)


def _shortened(line: str, max_tokens: int) -> str:
    """Cut the middle out of a message that would not fit a request even by itself."""
    while (tokens := estimate_text_tokens(line)) > max_tokens:
        # Each end keeps 45% of the length that would fit, so that one round is usually enough.
        half = len(line) * max_tokens // tokens * 9 // 20
        line = f"{line[:half]} […] {line[-half:]}"
    return line
