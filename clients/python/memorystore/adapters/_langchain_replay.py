"""Finds the history that a caller passed back in with a run's input, so it is not stored twice."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice

from langchain_core.messages import AIMessage, BaseMessage

from memorystore import ChatMessage, Client, Role
from memorystore._text import well_formed
from memorystore.adapters._langchain_progress import Progress
from memorystore.adapters._langchain_read import from_native
from memorystore.adapters._langchain_view import covers
from memorystore.adapters._langchain_write import writer_of

logger = logging.getLogger("memorystore")

# How many of the newest messages are looked through. Older ones are found by a search.
_MOST_SCANNED = 200
_MOST_SEARCHES = 3


def replayed_count(client: Client, progress: Progress, messages: Sequence[BaseMessage]) -> int:
    """Return how many of the messages, counted from the first, the conversation already holds.

    History includes a model's response, so the log is read only if there is one. Hidden messages do
    not count, nor do the thread's own after `through`, which are of a run that is being repeated.
    """
    if not any(isinstance(message, AIMessage) for message in messages):
        return 0
    conversation_id = progress["conversation_id"]
    positions = {well_formed(message.id): at for at, message in enumerate(messages)}
    found: dict[int, ChatMessage] = {}

    def note(stored: ChatMessage) -> None:
        if stored.id not in positions or covers(progress["hidden"], stored.sequence):
            return
        if stored.sequence <= progress["through"] or writer_of(stored) != progress["writer"]:
            found.setdefault(positions[stored.id], stored)

    newest = client.list_messages(conversation_id, newest_first=True)
    scanned = 0
    for stored in islice(newest, _MOST_SCANNED):
        scanned += 1
        note(stored)
        if 0 in found:
            break
    if not found and scanned == _MOST_SCANNED:
        for stored in _search(client, conversation_id, messages):
            note(stored)
            if found:
                break
    if not found:
        return 0
    # Ids may repeat, so the newest stored message decides where the history ends.
    end = max(found, key=lambda at: found[at].sequence)
    if any(_is_edited(messages[at], stored) for at, stored in found.items() if at <= end):
        logger.warning(
            "The history in this run's input differs from conversation %r, and the stored messages "
            "are used. To edit one, call update_message, or give the agent a checkpointer.",
            conversation_id,
        )
    return end + 1


def _search(
    client: Client, conversation_id: str, messages: Sequence[BaseMessage]
) -> Iterator[ChatMessage]:
    """Yield the stored messages that have the words of the input's last few responses."""
    texts = (m.text for m in reversed(messages) if isinstance(m, AIMessage) and m.text.strip())
    for text in islice(texts, _MOST_SEARCHES):
        # A query is limited in size, and must hold whole words.
        if query := " ".join([word for word in well_formed(text).split() if len(word) < 40][:10]):
            hits = client.search_messages(
                query, conversation_id=conversation_id, roles=[Role.ROLE_ASSISTANT]
            )
            yield from (hit.message for hit in next(hits.pages()).hits)


def _is_edited(message: BaseMessage, stored: ChatMessage) -> bool:
    if any(p.HasField("media") for part in stored.parts for p in (part, *part.tool_result.parts)):
        return False  # The caller may have got this message with a placeholder for its media.
    return any(each.text != well_formed(message.text) for each in from_native(stored))
