"""Which messages to summarise next, and how the model sees them."""

from collections.abc import AsyncIterator, Iterable

from memorystore.v1.conversation_pb2 import OVERFLOW_SUMMARIZE
from memorystore.v1.message_pb2 import ChatMessage, Part, Role
from memorystore_server.formats import estimate_text_tokens
from memorystore_server.model.head import State
from memorystore_server.model.rows import STARTS_TURN
from memorystore_server.store.log_reader import StoredLog


def is_due(state: State) -> bool:
    """Tell whether the log is past its capacity, with something before its newest turn."""
    return (
        state.policy.overflow == OVERFLOW_SUMMARIZE
        and state.unsummarized_count > state.policy.capacity
        and state.head.turn_start > max(state.floor, state.head.summary_through + 1)
    )


async def next_end(log: StoredLog, state: State, max_tokens: int) -> int:
    """Return where the next summary ends, or 0 if there is nothing new for one.

    It takes the whole turns that fit one request, and at least one. It leaves the newest turns
    that fit half the capacity, and at least one, so that the next append does not need another.
    """
    head = state.head
    left, tokens = state.unsummarized_count, 0
    end = previous = 0
    async for entry in log.scan(head.summary_through, head.turn_start):
        if previous and entry.flags & STARTS_TURN:
            end = previous
            if left <= state.policy.capacity // 2:
                break
        tokens += entry.tokens
        if end and tokens > max_tokens:
            break
        previous, left = entry.sequence, left - 1
    return end


async def transcripts(
    log: StoredLog, after: int, through: int, max_tokens: int
) -> AsyncIterator[str]:
    """Yield a stretch of the log as text, in pieces that each fit one request."""
    lines: list[str] = []
    room = max_tokens
    async for entry in log.scan(after, through):
        line = _shortened(_line(entry.message()), max_tokens)
        cost = estimate_text_tokens(line)
        if lines and cost > room:
            yield "\n".join(lines)
            lines, room = [], max_tokens
        lines.append(line)
        room -= cost
    yield "\n".join(lines)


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
    """Keep both ends of a message that would not fit a request by itself."""
    while (tokens := estimate_text_tokens(line)) > max_tokens:
        half = len(line) * max_tokens // tokens * 9 // 20
        line = f"{line[:half]} […] {line[-half:]}"
    return line
