"""Repairs windows for OpenAI's Responses API, in which some items depend on others.

OpenAI refuses a request that has:

- a tool call whose output is of another type, such as a `computer_call` that is answered by a
  `function_call_output`;
- a reasoning item without the item that the model wrote directly after it;
- an item with an `id`, without the reasoning item that the model wrote before it;
- a hosted tool's output without its call, or an answer to an approval request without the request;
- an approval request that the conversation has passed by without an answer.

A window can break these rules when it starts in the middle of a response, when its reasoning was
filtered out, or when several agents write to the conversation.
"""

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_USER, Reasoning

from ..history import Entry, History
from ..jsontext import as_text, edit


def repair_links(history: History) -> None:
    """Change the entries of a window so that it has none of the faults listed above."""
    _drop_unpaired_hosted_items(history)
    _match_call_and_output_types(history)
    _mark_truncated_responses(history)
    # Detaching an item from its reasoning can turn a call into a `function_call`, so the types are
    # matched again afterwards.
    if any(entry.follows_removed_reasoning or _is_reasoning(entry) for entry in history.entries):
        _drop_lone_reasoning(history)
        _detach_from_lost_reasoning(history)
        _match_call_and_output_types(history)


def _drop_unpaired_hosted_items(history: History) -> None:
    """Leave out the items, without parts, that lack the item which they answer or await."""
    known_ids: set[str] = set()
    unanswered_requests: dict[str, Entry] = {}
    unpaired: list[Entry] = []
    for entry in history.entries:
        if entry.role == ROLE_USER and unanswered_requests:
            unpaired += unanswered_requests.values()
            known_ids -= unanswered_requests.keys()
            unanswered_requests.clear()
        if not entry.native or entry.content or entry.results:
            continue
        kind, id, call_id = (as_text(entry.item.get(key)) for key in ("type", "id", "call_id"))
        needed = call_id if kind.endswith("_output") else ""
        if kind == "mcp_approval_response":
            needed = as_text(entry.item.get("approval_request_id"))
            unanswered_requests.pop(needed, None)
        elif kind == "mcp_approval_request":
            unanswered_requests[id] = entry
        if needed and needed not in known_ids:
            unpaired.append(entry)
        else:
            known_ids |= {id, call_id}
    for entry in unpaired:
        entry.native = ""
        history.note_left_out(entry, "a hosted tool's item, because the window lacks its partner")


def _match_call_and_output_types(history: History) -> None:
    """Where a call and its output differ in type, make them a function call and its output.

    Rebuilding an entry does that, because those are the only types that are written from parts.
    """
    for entry in history.entries:
        for call in entry.calls:
            if call.results and _call_type(call.results[0].entry) != _call_type(entry):
                for partner in entry, call.results[0].entry:
                    if _call_type(partner) != "function_call":
                        history.rebuild(partner, "a call and its output must be of one kind")


def _call_type(entry: Entry) -> str:
    """Return the item type that a call will be written as or, for an output, that of its call."""
    return str(entry.item["type"]).removesuffix("_output") if entry.native else "function_call"


def _is_reasoning(entry: Entry) -> bool:
    return len(entry.content) == 1 and isinstance(entry.content[0], Reasoning)


def _mark_truncated_responses(history: History) -> None:
    """Mark each response that may have lost its reasoning because the window starts inside it.

    Only responses without tool calls are marked, because a window never starts between a call and
    its reasoning. The message before the gap is not available here, so it is assumed to be
    reasoning.
    """
    # 0 is included so that the log's first message, sequence 1, does not seem to follow a gap.
    present = {0, *(entry.sequence for entry in history.entries)}
    if any(entry.sequence - 1 not in present and entry.item.get("id") for entry in history.entries):
        for group in history.grouped(history.entries):
            if group[0].role == ROLE_ASSISTANT and not any(entry.calls for entry in group):
                group[0].follows_removed_reasoning |= group[0].sequence - 1 not in present


def _drop_lone_reasoning(history: History) -> None:
    """Leave out each reasoning item that is not directly followed by a native item of the model.

    Clearing `native` is enough, because this format never writes reasoning from parts.
    """
    following = None
    for entry in reversed(history.entries):
        if entry.native and _is_reasoning(entry) and not _may_follow(following, entry):
            entry.native = ""
        following = entry


def _may_follow(entry: Entry | None, reasoning: Entry) -> bool:
    if not (entry and entry.native and entry.role == ROLE_ASSISTANT):
        return False
    # OpenAI finds the message that followed its reasoning by that message's id. A compatible
    # service's reasoning has another kind of id, or none.
    is_openais = as_text(reasoning.item.get("id")).startswith("rs_")
    return not (is_openais and "role" in entry.item and not entry.item.get("id"))


def _detach_from_lost_reasoning(history: History) -> None:
    """Remove the `id` from each item of a response whose reasoning item will not be sent."""
    reasoning_is_lost = response_has_begun = False
    for entry in history.entries:
        if _is_reasoning(entry):
            reasoning_is_lost, response_has_begun = (
                entry.origin == "openai" and not entry.native,
                False,
            )
            continue
        if entry.follows_removed_reasoning:
            reasoning_is_lost, response_has_begun = True, False
        if entry.role != ROLE_ASSISTANT:
            # A message that is not the model's ends the response. But if no item has followed the
            # reasoning yet, another writer's message came in between, and the items are to come.
            reasoning_is_lost = reasoning_is_lost and not response_has_begun
            continue
        response_has_begun = True
        if not (reasoning_is_lost and entry.native and entry.item.get("id")):
            continue
        if entry.item.get("type") in ("function_call", "custom_tool_call"):
            entry.native = edit(entry.native, id=None)
            history.note_adapted(entry, "the item's id was removed along with its reasoning")
        else:
            # OpenAI requires an id on the other item types, so write this one from its parts.
            history.rebuild(entry, "its reasoning is gone")
