"""OVERFLOW_TRIM: a write that takes a log past its capacity also deletes the oldest messages."""

from memorystore_server.model.rounding import round_up
from memorystore_server.model.rows import HAS_RESULTS, STARTS_TURN
from memorystore_server.store.draft import Draft


async def trim(draft: Draft) -> None:
    """Delete the oldest messages, if the log holds more than its capacity.

    The excess is rounded up to a multiple of `trim_count`. Then the cut moves on to the start of
    the next turn, so that no turn is left in part. With a capacity of 4, this log has an excess of
    one message, and loses two:

        user  assistant | user  assistant  user

    The newest turn is never cut, even if it alone exceeds the capacity. Messages that the summary
    stands for do not count towards the capacity, but they are the oldest, so they are deleted too.
    """
    head = draft.head
    data, policy = head.data, head.policy
    excess = head.unsummarized_count - policy.capacity
    if excess <= 0 or data.turn_start == head.floor:
        return
    wanted = data.summarized_count + round_up(excess, policy.trim_count)
    wanted = min(wanted, data.message_count - 1)
    count = 0
    async for entry in draft.oldest_first():
        # When only agents talk, a log has no user message and so no turns. It may then start at any
        # message but a tool result, which would have lost its call.
        may_start = entry.flags & STARTS_TURN if data.turn_start else not entry.flags & HAS_RESULTS
        if entry.sequence == data.turn_start or (count >= wanted and may_start):
            draft.drop_oldest(count, entry.sequence)
            return
        count += 1
