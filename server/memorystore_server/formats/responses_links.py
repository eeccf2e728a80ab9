"""Items of the Responses API that OpenAI accepts only together.

A call needs an output of its own kind. A reasoning item needs the item that the model wrote
next, and an item that has an `id` needs the reasoning item that the model wrote before it.
"""

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Reasoning

from .history import Entry, History
from .jsontext import edit


def repair_links(history: History) -> None:
    _match_outputs(history)
    _mark_cut_responses(history)
    if any(entry.follows_removed_reasoning or _is_reasoning(entry) for entry in history.entries):
        _drop_lone_reasoning(history)
        _detach_from_lost_reasoning(history)
        _match_outputs(history)


def _match_outputs(history: History) -> None:
    """What is written from parts is a function's call or output, so its partner must be too."""
    for entry in history.entries:
        for call in entry.calls:
            if call.result and _kind(call.result.entry) != _kind(entry):
                for partner in entry, call.result.entry:
                    if _kind(partner) != "function_call":
                        history.rebuild(partner, "a call and its output must be of one kind")


def _kind(entry: Entry) -> str:
    return str(entry.item["type"]).removesuffix("_output") if entry.native else "function_call"


def _is_reasoning(entry: Entry) -> bool:
    return len(entry.content) == 1 and isinstance(entry.content[0], Reasoning)


def _mark_cut_responses(history: History) -> None:
    """A window can start within a response that has no calls, past reasoning that was not read."""
    shown = {0, *(entry.sequence for entry in history.entries)}
    if any(entry.sequence - 1 not in shown and entry.item.get("id") for entry in history.entries):
        for run in history.runs(history.entries):
            if run[0].role == ROLE_ASSISTANT and not any(entry.calls for entry in run):
                run[0].follows_removed_reasoning |= run[0].sequence - 1 not in shown


def _drop_lone_reasoning(history: History) -> None:
    is_followed = False
    for entry in reversed(history.entries):
        if entry.native and _is_reasoning(entry) and not is_followed:
            entry.native = ""
        is_followed = bool(entry.native) and entry.role == ROLE_ASSISTANT


def _detach_from_lost_reasoning(history: History) -> None:
    is_lost = has_begun = False
    for entry in history.entries:
        if _is_reasoning(entry):
            is_lost, has_begun = entry.origin == "openai" and not entry.native, False
            continue
        if entry.follows_removed_reasoning:
            is_lost, has_begun = True, False
        if entry.role != ROLE_ASSISTANT:
            # Another writer's message may have come between the reasoning and its items.
            is_lost = is_lost and not has_begun
            continue
        has_begun = True
        if not (is_lost and entry.native and entry.item.get("id")):
            continue
        if entry.item.get("type") in ("function_call", "custom_tool_call"):
            entry.native = edit(entry.native, id=None)
            history.adapted(entry, "the item's id was removed along with its reasoning")
        else:
            # Every other kind of item must have an id.
            history.rebuild(entry, "its reasoning is gone")
