"""Repairs windows for the AI SDK, in whose messages some blocks depend on others.

The SDK, or the provider behind it, refuses a request that has:

- a hosted tool's result without its call, or a call that the conversation has passed by;
- a citation of a search result that the request lacks;
- an answer to an approval request without the request, or a request without its call;
- reasoning that ends a response;
- an id of one of OpenAI's items, without the reasoning that the model wrote before that item.

The SDK also acts on approvals: it runs each call that the last message approves, unless that same
message has the call's result. So an approval must never come after its call's result.
"""

from collections.abc import Iterator
from itertools import groupby

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Reasoning

from ..history import Entry, History
from ..jsontext import Object, as_object, as_objects, as_text, edit, members, parse_stored
from .blocks import (
    HOSTED_CALL,
    HOSTED_RESULT,
    REASONING_BLOCKS,
    REQUEST,
    RESPONSE,
    amend_blocks,
    call_id_of,
    edited_blocks,
    is_tool_message,
    kinds_of,
    options_for,
    reasoning_of,
    with_options,
)


def repair_links(history: History) -> None:
    """Change the entries of a window so that it has none of the faults listed above."""
    entries = [entry for entry in history.entries if _has_blocks(entry)]
    for entry in entries:
        if entry.follows_removed_reasoning and any(map(_item_id, _blocks(entry))):
            _detach(entry, history, "item ids were removed along with their reasoning")
    if entries:
        unsound = _unsound_blocks(history)
        # OpenAI ties reasoning to the item after it, so the two can only be removed together.
        if tied := [entry for entry in entries if _loses_tied_item(entry, unsound)]:
            for entry in tied:
                _detach(entry, history, "reasoning was removed along with a hosted tool's call")
            unsound = _unsound_blocks(history)
        for entry in entries:
            if any(id(block) in unsound for block in _blocks(entry)):
                amend_blocks(
                    entry,
                    history,
                    lambda _, block, text: None if id(block) in unsound else text,
                    "a hosted tool's block or an approval was removed, which cannot stand here",
                )
        _drop_citations_without_source(entries, history)
    _drop_final_reasoning(history)


def pending_approvals(entries: list[Entry]) -> list[Entry]:
    """Return the final tool messages if they must become one, for the SDK to see their approvals.

    That is so if one before the last answers the request for a call that has no result yet.
    """
    start = len(entries)
    while start and is_tool_message(entries[start - 1]):
        start -= 1
    final = entries[start:]
    responses = {_approval_id(block) for block in _of_kind(RESPONSE, final[:-1])}
    if not responses:
        return []
    answered = {result.call_id for entry in final for result in entry.results}
    calls = {_approval_id(block): call_id_of(block) for block in _of_kind(REQUEST, entries)}
    return [] if all(calls.get(id) in answered for id in responses) else final


def _of_kind(kind: str, entries: list[Entry]) -> Iterator[Object]:
    return (block for entry in entries for block in _blocks(entry) if block.get("type") == kind)


def _approval_id(block: Object) -> str:
    return as_text(block.get("approvalId"))


def _has_blocks(entry: Entry) -> bool:
    return bool(entry.native) and isinstance(entry.item.get("content"), list)


def _kinds(entry: Entry) -> Iterator[tuple[str, Object]]:
    return kinds_of(entry.item if _has_blocks(entry) else {})


def _blocks(entry: Entry) -> list[Object]:
    return as_objects(entry.item.get("content")) if entry.native else []


def _item_id(block: Object) -> object:
    return options_for("openai", block).get("itemId")


def _is_openais_reasoning(kind: str, block: Object) -> bool:
    return kind in REASONING_BLOCKS and bool(_item_id(block))


def without_reasoning(item: Object, text: str) -> str | None:
    """Return a message's JSON without its reasoning, or None if nothing else is in it."""
    if '"reasoning_details"' in text:
        # OpenRouter's package repeats the reasoning in the options of the message and its calls.
        text = _without_details(item, text)
        text = edited_blocks(item, text, lambda _, *block: _without_details(*block)) or text
        item = parse_stored(text)
    if any(_is_openais_reasoning(*pair) for pair in kinds_of(item)):
        return edited_blocks(item, text, _detached)
    return edited_blocks(
        item, text, lambda kind, _, written: None if kind in REASONING_BLOCKS else written
    )


def _without_details(holder: Object, text: str) -> str:
    if not as_object(as_object(holder.get("providerOptions")).get("openrouter")):
        return text
    options = members(text)["providerOptions"]
    rest = edit(members(options)["openrouter"], reasoning_details=None)
    return edit(text, providerOptions=edit(options, openrouter=rest))


def _detach(entry: Entry, history: History, how: str) -> None:
    amend_blocks(entry, history, _detached, how)


def _detached(kind: str, block: Object, text: str) -> str | None:
    """Remove reasoning, and the ids by which the SDK would refer to the items that followed it.

    The SDK can send a hosted tool's call only as such a reference. Its id becomes null, which tells
    `_unsound_blocks` to leave the call out of a window, with a note.
    """
    if kind in REASONING_BLOCKS:
        return None
    if kind == "custom":  # Such as a compaction, which stands by itself.
        return text
    return with_options("openai", block, text, itemId="null" if kind == HOSTED_CALL else None)


def _loses_tied_item(entry: Entry, unsound: set[int]) -> bool:
    blocks = list(_kinds(entry))
    return any(kind == HOSTED_CALL and id(block) in unsound for kind, block in blocks) and any(
        _is_openais_reasoning(*pair) for pair in blocks
    )


def _unsound_blocks(history: History) -> set[int]:
    """Return the identities of the hosted tools' blocks and the approvals that have to go."""
    unsound = _unpaired_hosted_blocks(history)
    # The calls of the newest response that have no result yet, and the requests to approve them.
    open_calls: set[str] = set()
    requests: dict[str, str] = {}
    previous_role = None
    for entry in history.entries:
        is_models = entry.role == ROLE_ASSISTANT
        if previous_role != ROLE_ASSISTANT if is_models else not is_tool_message(entry):
            open_calls, requests = set(), {}
        previous_role = entry.role
        open_calls.update(call.id for call in entry.calls)
        open_calls.update(
            call_id_of(block)
            for kind, block in _kinds(entry)
            if kind == HOSTED_CALL and id(block) not in unsound
        )
        for kind, block in _kinds(entry):
            approval = _approval_id(block)
            if kind == REQUEST and call_id_of(block) in open_calls:
                requests[approval] = call_id_of(block)
            # A request is answered once, because the SDK would run its call for each answer.
            elif kind == REQUEST or (
                kind == RESPONSE and requests.pop(approval, None) not in open_calls
            ):
                unsound.add(id(block))
        open_calls.difference_update(result.call_id for result in entry.results)
    return unsound


def _unpaired_hosted_blocks(history: History) -> set[int]:
    """A call may await its result while its turn goes on, as it does until it is approved."""
    unpaired: set[int] = set()
    waiting: dict[str, list[int]] = {}
    calls: set[str] = set()
    for entry in history.entries:
        if entry.role != ROLE_ASSISTANT and not is_tool_message(entry):
            unpaired.update(*waiting.values())
            waiting, calls = {}, set()
        for kind, block in _kinds(entry):
            if kind == HOSTED_CALL and options_for("openai", block).get("itemId", "") is None:
                unpaired.add(id(block))
            elif kind == HOSTED_CALL:
                calls.add(call_id_of(block))
                waiting.setdefault(call_id_of(block), []).append(id(block))
            elif kind == HOSTED_RESULT and call_id_of(block) in calls:
                waiting.pop(call_id_of(block), None)
            elif kind == HOSTED_RESULT:
                unpaired.add(id(block))
    return unpaired


def _drop_citations_without_source(entries: list[Entry], history: History) -> None:
    """Remove Anthropic's citations of a text if one names a page that no earlier search found."""
    found: set[str] = set()

    def is_sound(block: Object) -> bool:
        citations = options_for("anthropic", block).get("citations")
        return all(
            as_text(citation.get("url")) in found
            for citation in as_objects(citations)
            if citation.get("type") == "web_search_result_location"
        )

    def sound(_: str, block: Object, text: str) -> str:
        return text if is_sound(block) else with_options("anthropic", block, text, citations=None)

    for entry in entries:
        for kind, block in _kinds(entry):
            if kind == HOSTED_RESULT:
                pages = as_objects(as_object(block.get("output")).get("value"))
                found.update(as_text(page.get("url")) for page in pages)
        if not all(map(is_sound, _blocks(entry))):
            how = "citations were removed, because the window lacks their source"
            amend_blocks(entry, history, sound, how)


def _drop_final_reasoning(history: History) -> None:
    """Remove the reasoning that ends a response, as it does when the model was interrupted."""
    for is_response, group in groupby(history.entries, lambda entry: entry.role == ROLE_ASSISTANT):
        if not is_response:
            continue
        response = list(group)
        has_calls = any(entry.calls for entry in response)
        for entry in reversed(response):
            if not _drop_reasoning_at_end(entry, history, has_calls):
                break


def _drop_reasoning_at_end(entry: Entry, history: History, has_calls: bool) -> bool:
    """Remove an entry's final reasoning, and tell whether nothing is left of the entry."""
    if entry.native and not _has_blocks(entry):
        return False
    # The entry's reasoning, and None for all else. An empty text counts for nothing.
    blocks = [pair for pair in _kinds(entry) if (pair[0], pair[1].get("text")) != ("text", "")]
    thoughts = (
        [reasoning_of(block) if kind in REASONING_BLOCKS else None for kind, block in blocks]
        if entry.native
        else [each if isinstance(each, Reasoning) else None for each in entry.content]
    )
    # Some models report their reasoning after the answer, and take it back in that place.
    refusing = ("openai",) if has_calls else ("openai", "anthropic", "bedrock")
    is_alone, end = not has_calls and None not in thoughts, len(thoughts)
    while end and (last := thoughts[end - 1]) is not None:
        if not (is_alone or last.provider in refusing):
            break
        end -= 1
    if end < len(thoughts):
        history.note_left_out(entry, "reasoning that nothing follows")
        if entry.native:
            kept = {id(block) for _, block in blocks[:end]}
            amend_blocks(
                entry,
                history,
                lambda _, block, text: text if id(block) in kept else None,
                "its last block was removed",
            )
        else:
            del entry.content[end:]
    return not end
