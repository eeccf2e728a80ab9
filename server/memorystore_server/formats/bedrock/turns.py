"""Arranges a window's entries as messages of the user and the model in turn.

Bedrock wants the user to speak first and the roles to alternate. So consecutive entries of one side
become one message, with all their blocks. Where two things may not share a message, a placeholder
from the other side goes between them.
"""

from collections.abc import Callable, Iterator
from itertools import groupby

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_USER

from ..block_messages import OPENING_USER_TEXT
from ..history import NO_CONTENT, WAITING_MEDIA, Entry, History
from .blocks import Block, Draft, is_call, is_hosted, text_block
from .models import rules_for

_BESIDE_DOCUMENT = "[see the attachment]"

# The drafts whose blocks make up one message.
Message = list[Draft]


def is_opaque(entry: Entry) -> bool:
    """Tell whether an entry's native JSON goes out as a message of its own, unexamined.

    That is an item of an unknown kind, or a system message that adds or removes tools, which no
    other role can do.
    """
    if not entry.native or (role := entry.item.get("role")) in ("user", "assistant"):
        return False
    content = entry.item.get("content")
    return role != "system" or (
        isinstance(content, list)
        and any("toolAddition" in block or "toolRemoval" in block for block in content)
    )


def arrange(drafts: list[Draft], history: History) -> list[Message]:
    hosted_ids: set[str] = set()
    for run in _runs(drafts):
        if _is_models(run):
            _drop_unpaired_hosted_blocks(run, hosted_ids, history)
            _drop_final_reasoning(run, history)
    kept: list[Draft] = []
    for run in _runs(drafts):
        kept += run if is_opaque(run[0].entry) else _without_empty(run, history)
    messages: list[Message] = []
    for run in _runs(kept):
        if is_opaque(run[0].entry):
            messages.append(run)
        else:
            messages += (_of_model if _is_models(run) else _of_user)(run, history)
    if messages and _is_models(messages[0]):
        history.note_adapted(messages[0][0].entry, "a user message was put first")
        messages.insert(0, _placeholder(messages[0], OPENING_USER_TEXT))
    return messages


def _runs(drafts: list[Draft]) -> Iterator[Message]:
    def side(draft: Draft) -> object:
        return draft if is_opaque(draft.entry) else draft.entry.role == ROLE_ASSISTANT

    return (list(run) for _, run in groupby(drafts, side))


def _is_models(message: Message) -> bool:
    return message[0].entry.role == ROLE_ASSISTANT


def _blocks(message: Message) -> list[Block]:
    return [block for draft in message for block in draft.blocks]


def _placeholder(beside: Message, text: str) -> Message:
    """Return a message with a text, from the other side than that of `beside`."""
    role = ROLE_USER if _is_models(beside) else ROLE_ASSISTANT
    return [Draft(Entry(beside[0].entry.sequence, role), [text_block(text)])]


def _drop_unpaired_hosted_blocks(run: Message, seen: set[str], history: History) -> None:
    """Keep a hosted tool's call only with its result, and once. `seen` holds the ids kept."""
    unpaired = set()
    waiting: dict[str, Block] = {}
    for block in _blocks(run):
        if not is_hosted(block.kind, block.value):
            continue
        unpaired.add(block)
        if (id := str(block.fields.get("toolUseId"))) in seen:
            continue
        if block.kind == "toolUse":
            waiting[id] = block
        elif id in waiting:
            unpaired -= {waiting[id], block}
            seen.add(id)
    for draft in run:
        if not unpaired.isdisjoint(draft.blocks):
            draft.blocks = [block for block in draft.blocks if block not in unpaired]
            what = "a hosted tool's call or result, which is repeated or lacks the other"
            history.note_left_out(draft.entry, what)


def _drop_final_reasoning(run: Message, history: History) -> None:
    """Remove reasoning that ends a response, as it does when the model was interrupted."""
    for draft in reversed(run):
        end = len(draft.blocks)
        while end and draft.blocks[end - 1].kind in ("reasoningContent", "cachePoint"):
            end -= 1
        rest = [block for block in draft.blocks[end:] if block.kind == "cachePoint"]
        if end + len(rest) < len(draft.blocks):
            draft.blocks = draft.blocks[:end] + rest
            history.note_left_out(draft.entry, "reasoning that nothing follows")
        if end:
            return


def _without_empty(run: Message, history: History) -> Message:
    if all(block.kind == "cachePoint" for block in _blocks(run)):
        for draft in run:
            draft.blocks = []
        if not _is_models(run):
            # If the user's message were dropped, the model would seem to be answering itself.
            how = "a placeholder stands for a user message with nothing to send"
            history.note_adapted(run[0].entry, how)
            run[0].blocks = [text_block(NO_CONTENT)]
    for draft in run:
        if not draft.blocks:
            history.note_left_out(draft.entry, "a message with no content")
    return [draft for draft in run if draft.blocks]


def _is_trusted(run: Message, history: History) -> bool:
    """Tell whether the order and the mix of a message's blocks are left to its author."""
    return len(run) == 1 and bool(run[0].entry.native) and not history.provider


def _split(run: Message, is_first: Callable[[Block], bool]) -> tuple[Message, Message]:
    """Divide a message's blocks in two. A cache point stays with the block before it."""
    first: Message = []
    second: Message = []
    goes_first = False
    for draft in run:
        blocks: dict[bool, list[Block]] = {True: [], False: []}
        for block in draft.blocks:
            goes_first = goes_first if block.kind == "cachePoint" else is_first(block)
            blocks[goes_first].append(block)
        for side, some in (first, blocks[True]), (second, blocks[False]):
            side += [Draft(draft.entry, some, draft.stored)] if some else []
    return first, second


def _reordered(
    run: Message, first: Message, second: Message, how: str, history: History
) -> Message:
    """Return the two halves of a message as one, with a note if that has moved anything."""
    if _blocks(first + second) == _blocks(run):
        return run
    for draft in run:
        history.note_adapted(draft.entry, how)
    return first + second


def _has_content(message: Message) -> bool:
    return any(block.kind != "cachePoint" for block in _blocks(message))


def _of_model(run: Message, history: History) -> list[Message]:
    if _is_trusted(run, history):
        return [run]
    _note_joined(run, history)
    kinds = [block.kind for block in _blocks(run)]
    if len(run) > 1 and kinds[0] != "reasoningContent" and "reasoningContent" in kinds:
        # Claude refuses a message that has reasoning and starts with something else.
        thoughts, rest = _split(run, lambda block: block.kind == "reasoningContent")
        run = _reordered(run, thoughts, rest, "reasoning was put first", history)
    calls, rest = _split(run, is_call)
    if calls and rules_for(history).isolates_tools and _has_content(rest):
        history.note_adapted(calls[0].entry, "a user message was put between text and calls")
        return [rest, _placeholder(run, NO_CONTENT), calls]
    # Claude refuses text after a call. Its own reasoning between calls must stay where it is.
    blocks = _blocks(run)
    first_call = next((at for at, block in enumerate(blocks) if is_call(block)), len(blocks))
    may_follow = ("reasoningContent", "cachePoint")
    if not all(is_call(block) or block.kind in may_follow for block in blocks[first_call:]):
        run = _reordered(run, rest, calls, "what followed a call was put before the calls", history)
    return [run]


def _of_user(run: Message, history: History) -> list[Message]:
    rules = rules_for(history)
    results, rest = _split(run, lambda block: block.kind == "toolResult")
    kinds = {block.kind for block in _blocks(rest)}
    if (
        results
        and _has_content(rest)
        and not _is_trusted(run, history)
        and (rules.isolates_tools or not kinds.isdisjoint(rules.not_beside_results))
    ):
        _note_joined(results, history)
        if history.awaits_results_after(run[-1].entry):
            for draft in rest:
                history.note_left_out(draft.entry, WAITING_MEDIA)
            return [results]
        history.note_adapted(rest[0].entry, "a message of the model was put after the tool results")
        _note_joined(rest, history)
        messages = [results, _placeholder(run, NO_CONTENT), rest]
    else:
        _note_joined(run, history)
        messages = [_reordered(run, results, rest, "tool results were put first", history)]
    if "document" in kinds and "text" not in kinds:
        draft = next(
            each for each in messages[-1] if any(b.kind == "document" for b in each.blocks)
        )
        at = next(at for at, block in enumerate(draft.blocks) if block.kind == "document")
        draft.blocks = [*draft.blocks[:at], text_block(_BESIDE_DOCUMENT), *draft.blocks[at:]]
        history.note_adapted(draft.entry, "a text was added, which a document must have beside it")
    return messages


def _note_joined(run: Message, history: History) -> None:
    """Note that entries share a message, unless they are only the pieces of one step.

    Other formats store a response's calls, or their results, one by one. That they come together
    here is no change.
    """
    entries = [draft.entry for draft in run]
    is_one_step = all(entry.results and not entry.content for entry in entries) or (
        _is_models(run) and any(entry.calls for entry in entries)
    )
    for entry in entries if len(entries) > 1 else []:
        if entry.native or not is_one_step:
            history.note_adapted(entry, "joined with a neighbour, because roles must alternate")
