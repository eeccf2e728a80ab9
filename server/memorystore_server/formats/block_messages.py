"""Writes the list of messages for Anthropic and Gemini, whose formats have the same shape.

Both have only two roles, the user and the model, and a message is a list of content blocks. Both
expect the user to speak first, refuse a message without content, and require the results of a
response's tool calls to be together in the message that follows it.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_DEVELOPER, ROLE_USER, Role

from .history import NO_CONTENT, Entry, History
from .jsontext import json_array

OPENING_USER_TEXT = "[the conversation begins]"

# A block's rank and its JSON. The blocks of a message are sorted by rank, and blocks of equal rank
# keep their order. Tool results have small ranks, so they come first. Other content has
# CONTENT_RANK, and a format that wants tool calls last gives them CALL_RANK.
Block = tuple[int, str]
CONTENT_RANK = sys.maxsize - 1
CALL_RANK = sys.maxsize


@dataclass(frozen=True)
class MessageSyntax:
    """The details in which Anthropic's and Gemini's messages differ."""

    # The name of the model's role: "assistant" or "model".
    model_role: str
    # The key of a message's list of blocks: "content" or "parts".
    blocks_key: str
    text_block: Callable[[str], str]
    # Returns an entry's blocks, from its native JSON if it has that, otherwise from its parts.
    blocks: Callable[[Entry, History], list[Block]]


def write_messages(history: History, syntax: MessageSyntax) -> str:
    """Return the history's entries as a JSON array of messages, without the system message."""
    return json_array(_messages(history, syntax))


def _messages(history: History, syntax: MessageSyntax) -> Iterator[str]:
    converted = {
        entry: _blocks_from_parts(entry, history, syntax)
        for entry in history.entries
        if not entry.native
    }
    entries = [entry for entry in history.entries if entry.native or converted[entry]]
    if history.is_window and entries and entries[0].role == ROLE_ASSISTANT:
        history.note_adapted(entries[0], "a user message was put first")
        yield _message(ROLE_USER, [(CONTENT_RANK, syntax.text_block(OPENING_USER_TEXT))], syntax)
    for group in history.grouped(entries):
        if len(group) == 1 or not any(entry.calls or entry.results for entry in group):
            for entry in group:
                yield entry.native or _message(entry.role, converted[entry], syntax)
            continue
        # The response's calls, or their results, span several entries. Join them in one message.
        blocks: list[Block] = []
        for entry in group:
            if entry.native:
                history.note_adapted(
                    entry, "joined with the other calls or results of its response"
                )
            blocks += converted.get(entry) or syntax.blocks(entry, history)
        yield _message(group[0].role, blocks, syntax)


def _message(role: Role, blocks: list[Block], syntax: MessageSyntax) -> str:
    speaker = syntax.model_role if role == ROLE_ASSISTANT else "user"
    ordered = (
        blocks[0][1]
        if len(blocks) == 1
        else ",".join(text for _, text in sorted(blocks, key=itemgetter(0)))
    )
    return f'{{"role":"{speaker}","{syntax.blocks_key}":[{ordered}]}}'


def _blocks_from_parts(entry: Entry, history: History, syntax: MessageSyntax) -> list[Block]:
    """Return the blocks of an entry without native JSON. An empty list leaves the entry out."""
    blocks = syntax.blocks(entry, history)
    if blocks and entry.role == ROLE_DEVELOPER:
        history.note_adapted(entry, "a developer message is written as the user's")
    if blocks:
        return blocks
    if entry.content and entry.role == ROLE_USER:
        # If the user's message were dropped, the model would seem to be answering itself.
        history.note_adapted(entry, "a placeholder stands for a user message with nothing to send")
        return [(CONTENT_RANK, syntax.text_block(NO_CONTENT))]
    history.note_left_out(entry, "a message with no content")
    return []
