"""What Anthropic and Gemini share: two speakers, whose messages are lists of blocks.

Both want the user to speak first, no empty message, and the results of one response in the one
message that follows it.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_DEVELOPER, ROLE_USER, Role

from .history import OMITTED, Entry, History
from .jsontext import json_array

_OPENING = "[the conversation begins]"

# A block's place in its message, and its JSON. Results come first, in the order of their calls,
# whose numbers are their places; then other content; then calls.
Block = tuple[int, str]
CONTENT = sys.maxsize - 1
CALL = sys.maxsize


@dataclass(frozen=True)
class Layout:
    """How one of the two providers spells a message."""

    model_role: str
    blocks_key: str
    text_block: Callable[[str], str]
    # The blocks of a message: from its stored JSON if it has `native`, else from its parts.
    blocks: Callable[[Entry, History], list[Block]]


def write_messages(history: History, layout: Layout) -> str:
    return json_array(_messages(history, layout))


def _messages(history: History, layout: Layout) -> Iterator[str]:
    converted = {
        entry: _convert(entry, history, layout) for entry in history.entries if not entry.native
    }
    entries = [entry for entry in history.entries if entry.native or converted[entry]]
    if history.is_window and entries and entries[0].role == ROLE_ASSISTANT:
        history.adapted(entries[0], "a user message was put first")
        yield _message(ROLE_USER, [(CONTENT, layout.text_block(_OPENING))], layout)
    for run in history.runs(entries):
        if len(run) == 1 or not any(entry.calls or entry.results for entry in run):
            for entry in run:
                yield entry.native or _message(entry.role, converted[entry], layout)
            continue
        blocks: list[Block] = []
        for entry in run:
            if entry.native:
                history.adapted(entry, "joined with the other calls or results of its response")
            blocks += converted.get(entry) or layout.blocks(entry, history)
        yield _message(run[0].role, blocks, layout)


def _message(role: Role, blocks: list[Block], layout: Layout) -> str:
    speaker = layout.model_role if role == ROLE_ASSISTANT else "user"
    ordered = (
        blocks[0][1]
        if len(blocks) == 1
        else ",".join(text for _, text in sorted(blocks, key=itemgetter(0)))
    )
    return f'{{"role":"{speaker}","{layout.blocks_key}":[{ordered}]}}'


def _convert(entry: Entry, history: History, layout: Layout) -> list[Block]:
    blocks = layout.blocks(entry, history)
    if blocks and entry.role == ROLE_DEVELOPER:
        history.adapted(entry, "a developer message is written as the user's")
    if blocks:
        return blocks
    if entry.content and entry.role == ROLE_USER:
        # Without it, the model would be asked to answer itself.
        history.adapted(entry, "a placeholder stands for a user message with nothing to send")
        return [(CONTENT, layout.text_block(OMITTED))]
    history.left_out(entry, "a message with no content")
    return []
