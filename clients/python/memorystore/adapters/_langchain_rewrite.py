"""Brings a thread's own stored messages in line with its state, where appending is not enough.

That is so when the caller has edited or removed messages, or has gone back to an earlier
checkpoint. The conversation is shared, so only messages that carry the thread's `writer` mark are
changed. Those of other agents keep their content, their sequences and their order.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from memorystore import ChatMessage, Client
from memorystore.adapters._langchain_progress import SLOT, Progress
from memorystore.adapters._langchain_write import first_sequence_of, moved, writer_of

logger = logging.getLogger("memorystore")

# The id under which `Progress.touched` records a change to the system message.
SLOT_ID = ""


@dataclass
class Wanted:
    """One of the thread's own messages, as the log should hold it.

    Attributes:
        id: Its id in the agent's state.
        message: What to store.
        sequence: Where it was stored, or None if it is new.
        is_edited: Whether the caller has changed it.
    """

    id: str
    message: ChatMessage
    sequence: int | None = None
    is_edited: bool = False


@dataclass
class Plan:
    """The writes to make, in the order of the fields.

    Attributes:
        removals: The sequences of messages to remove.
        edits: What to store in place of a message, by sequence.
        additions: The messages to append, by their ids in the agent's state.
        originals: The sequences of messages that `additions` moves to the end. They are removed
            last, so that a crash in between loses nothing.
        sequences: Where the messages that stay in place are, by id.
        touched: The sequences in `removals` and `edits`, by id.
        has_slot: Whether the conversation has a system message.
        owns_slot: Whether this thread wrote it.
    """

    removals: list[int] = field(default_factory=list)
    edits: dict[int, ChatMessage] = field(default_factory=dict)
    additions: dict[str, ChatMessage] = field(default_factory=dict)
    originals: list[int] = field(default_factory=list)
    sequences: dict[str, int] = field(default_factory=dict)
    touched: dict[str, int] = field(default_factory=dict)
    has_slot: bool = False
    owns_slot: bool = False


def plan_rewrite(
    client: Client,
    progress: Progress,
    wanted: Sequence[Wanted],
    removed: Iterable[tuple[str, int]],
    elsewhere: dict[str, int] | None,
) -> Plan:
    """Read the part of the log that the state covers, and work out how it must change.

    Args:
        wanted: The thread's own messages, in the order of its state.
        removed: The ids and sequences of those that the caller has removed.
        elsewhere: What other branches of the thread have touched. None unless the caller has
            gone back, and so has abandoned the messages that this branch does not know.
    """
    removed = list(removed)
    through, touched = progress["through"], elsewhere or {}
    known = [each.sequence for each in wanted if each.sequence] + [at for _, at in removed]
    plan, own = Plan(), dict[int, ChatMessage]()
    after = min([through, *(at - 1 for at in (*known, *touched.values()) if at != SLOT)])
    for page in client.list_messages(progress["conversation_id"], after_sequence=after).pages():
        plan.has_slot |= page.HasField("system_message")
        plan.owns_slot |= writer_of(page.system_message) == progress["writer"]
        own |= {m.sequence: m for m in page.messages if writer_of(m) == progress["writer"]}
    present = {stored.id for stored in own.values()}
    # Another branch may have stored a message, or moved it, so such a one is known by its id.
    later = {stored.id: at for at, stored in own.items() if at > through}

    def take(message_id: str, sequence: int | None) -> ChatMessage | None:
        return own.pop(sequence or SLOT, None) or own.pop(later.get(message_id, SLOT), None)

    def remove(stored: ChatMessage) -> None:
        plan.removals.append(stored.sequence)
        plan.touched[stored.id] = stored.sequence

    previous = 0
    for each in wanted:
        stored = take(each.message.id, each.sequence)
        is_ours_to_set = each.is_edited or each.sequence is None or each.message.id in touched
        if stored is None:
            # If this thread did not remove the message, somebody else did, and it must stay away.
            if each.sequence is None or each.message.id in touched:
                plan.additions[each.id] = each.message
            elif each.is_edited:
                logger.warning(
                    "An edit was not stored, because its message has been removed from "
                    "conversation %r, or replaced, by somebody else.",
                    progress["conversation_id"],
                )
            continue
        at = stored.sequence
        if is_ours_to_set and (each.message.parts != stored.parts or each.is_edited):
            each.message.metadata.update(stored.metadata)
            plan.touched[stored.id] = at
            stored = plan.edits[at] = moved(each.message, first_sequence_of(stored))
        if plan.additions or at < previous:
            # The log takes new messages only at its end, so all that follow one must move there.
            plan.edits.pop(at, None)
            plan.additions[each.id] = moved(stored, first_sequence_of(stored))
            plan.originals.append(at)
        else:
            plan.sequences[each.id] = previous = at

    for message_id, sequence in removed:
        if stored := take(message_id, sequence):
            remove(stored)
    if elsewhere is not None:
        for stored in own.values():
            if first_sequence_of(stored) > through:
                remove(stored)
        accounted = present | {each.message.id for each in wanted} | {key for key, _ in removed}
        if any(SLOT < at <= through and key not in accounted for key, at in touched.items()):
            logger.warning(
                "Another branch of this thread removed messages from conversation %r that are "
                "older than this checkpoint's window, so they cannot be put back.",
                progress["conversation_id"],
            )
    return plan
