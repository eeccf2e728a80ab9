"""OVERFLOW_TRIM."""

from memorystore_server.model.rows import HAS_RESULTS, STARTS_TURN
from memorystore_server.store.draft import Draft


async def trim(draft: Draft) -> None:
    """Delete the oldest messages in multiples of `trim_count`, on to the next turn's start."""
    state = draft.state
    head, policy = state.head, state.policy
    excess = state.unsummarized_count - policy.capacity
    if excess <= 0 or head.turn_start == state.floor:
        return
    wanted = head.summarized_count + excess + -excess % policy.trim_count
    wanted = min(wanted, head.message_count - 1)
    count = 0
    async for entry in draft.oldest_first():
        # A log of agents alone has no turns, and is cut wherever no result loses its call.
        may_start = entry.flags & STARTS_TURN if head.turn_start else ~entry.flags & HAS_RESULTS
        if entry.sequence == head.turn_start or (count >= wanted and may_start):
            draft.drop_oldest(count, entry.sequence)
            return
        count += 1
