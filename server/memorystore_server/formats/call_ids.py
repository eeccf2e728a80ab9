"""Gives each tool call, and its result, an id and a tool name that the provider accepts.

One provider's ids can be invalid for another. Gemini's calls may have no id, which OpenAI and
Anthropic require, and Anthropic refuses an id such as "functions.f:0", which OpenAI takes.
"""

import hashlib
import re
from dataclasses import dataclass

from memorystore.v1.message_pb2 import ROLE_ASSISTANT

from .history import Call, History
from .pairing import OpenCalls

_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


def plain_name(name: str) -> str:
    """Return a name cut to 64 characters, with `_` for each that some provider refuses."""
    return _NOT_IN_NAMES.sub("_", name[:64])


@dataclass(frozen=True)
class CallRules:
    """The tool call ids and tool names that a provider accepts."""

    id_syntax: re.Pattern[str]
    name_syntax: re.Pattern[str] = re.compile(r"[a-zA-Z0-9_-]{1,128}")
    # True if an id may occur only once in a request, as Anthropic demands. Otherwise ids only have
    # to differ within one model response.
    unique_in_request: bool = False


def adapt_calls(history: History, rules: CallRules) -> None:
    """Link each result to its call, and replace the ids and names that break the rules."""
    used_ids: set[str] = set()
    for calls in _pair_results_with_calls(history, rules):
        if not rules.unique_in_request:
            used_ids.clear()
        for position, call in enumerate(calls):
            if not _may_keep_id(call, used_ids, history, rules):
                _replace_id(call, position, used_ids, history)
            if call.id:
                used_ids.add(call.id)
            if not call.entry.native and not rules.name_syntax.fullmatch(call.name):
                call.name = plain_name(call.name) or "tool"
                history.note_adapted(call.entry, "a tool's name was changed to fit the provider")
            if result := call.result:
                # The call's name was changed above, and the result still has another name.
                has_old_name = result.name and result.name != call.name != call.stored.name
                if history.is_window and (result.call_id != call.id or has_old_name):
                    history.rebuild(result.entry, "a result must name its call")
                result.call_id, result.name, result.call_number = call.id, call.name, position


def _pair_results_with_calls(history: History, rules: CallRules) -> list[list[Call]]:
    """Set `result` on each answered call, and return the calls grouped by model response."""
    responses: dict[int, list[Call]] = {}
    open_calls: OpenCalls[Call] = OpenCalls()
    response = 0
    for entry in history.entries:
        if entry.role != ROLE_ASSISTANT:
            response += 1
        for result in entry.results:
            if answered := open_calls.answer(result.stored):
                answered.result = result
            elif not rules.id_syntax.fullmatch(result.call_id):
                # The call is not in this history, as happens at the edge of a page of the log. Give
                # the result the id that its call gets on the previous page.
                result.call_id = _derived_id(result.call_id)
        for call in entry.calls:
            open_calls.add(call.stored, response, call)
            responses.setdefault(response, []).append(call)
    return list(responses.values())


def _may_keep_id(call: Call, used_ids: set[str], history: History, rules: CallRules) -> bool:
    if call.entry.native and not history.is_window:
        return True
    if call.id in used_ids:
        return False
    # The call is already in the requested format, so the caller's provider issued its id. That may
    # be a compatible service with looser rules, so the syntax is not checked. Even a missing id can
    # stay, unless the result has to be written from its parts.
    if call.entry.native and (call.id or not call.result or call.result.entry.native):
        return True
    return rules.id_syntax.fullmatch(call.id) is not None


def _replace_id(call: Call, position: int, used_ids: set[str], history: History) -> None:
    # The new id is a hash of the old id or, failing that, of the call's place in the log. A random
    # id, or one counted from the window's start, would change from request to request and defeat
    # the provider's prompt cache.
    call.id = _derived_id(call.id or f"{call.entry.sequence}/{position}")
    while call.id in used_ids:
        call.id = _derived_id(f"{call.id}/{call.entry.sequence}/{position}")
    history.rebuild(call.entry, "a call needs another id")
    history.note_adapted(
        call.entry, "a call whose id is missing, repeated or not allowed got a new one"
    )


def _derived_id(seed: str) -> str:
    return "call_" + hashlib.sha256(seed.encode()).hexdigest()[:24]
