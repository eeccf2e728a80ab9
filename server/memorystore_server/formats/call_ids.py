"""Gives each tool call, and its result, an id and a tool name that the provider accepts.

One provider's ids can be invalid for another. Gemini's calls may have no id, which OpenAI and
Anthropic require, and Anthropic refuses an id such as "functions.f:0", which OpenAI takes. That
holds within one format too: a compatible service may number each response's calls from "call_0".
Anthropic refuses an id that occurs twice, and agent frameworks take two such calls for one.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from memorystore.v1.message_pb2 import ROLE_ASSISTANT

from .history import Call, Entry, History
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
    # Returns an entry's native JSON with the ids and names that its calls and results have now, so
    # that all else in it is kept. If it returns "", the entry is written from its parts.
    relabel: Callable[[Entry], str] = lambda entry: ""
    # Tells whether a call, and its result, are in a form of native JSON that has no ids.
    needs_no_id: Callable[[Call], bool] = lambda call: False
    # Makes an id from the hexadecimal digits of a hash.
    new_id: Callable[[str], str] = lambda digits: f"call_{digits[:24]}"

    def derived_id(self, seed: str) -> str:
        return self.new_id(hashlib.sha256(seed.encode()).hexdigest())


def adapt_calls(history: History, rules: CallRules) -> None:
    """Link each result to its call, and replace the ids and names that break the rules."""
    responses = _pair_results_with_calls(history, rules)
    # The call that has each id. An agent may answer a pending call with the id that it sees, so a
    # pending call has the first claim to its own.
    holders = {call.id: call for calls in responses for call in calls[::-1] if not call.results}
    changed: dict[Entry, str] = {}
    for calls in responses:
        for position, call in enumerate(calls):
            if history.is_window or not call.entry.native:
                if not _may_keep_id(call, holders, rules):
                    _replace_id(call, position, holders, history, rules)
                    changed[call.entry] = "a call needs another id"
                if not rules.name_syntax.fullmatch(call.name):
                    call.name = plain_name(call.name) or "tool"
                    history.note_adapted(
                        call.entry, "a tool's name was changed to fit the provider"
                    )
                    changed[call.entry] = "a tool needs another name"
            holders[call.id] = call
            for result in call.results:
                # The call's name was changed above, and the result still has another name.
                has_old_name = result.name and result.name != call.name != call.stored.name
                if result.call_id != call.id or has_old_name:
                    changed[result.entry] = "a result must name its call"
                result.call_id, result.name, result.call_number = call.id, call.name, position
    for entry, why in changed.items():
        if entry.native and history.is_window:
            if relabelled := rules.relabel(entry):
                history.amend(entry, relabelled, f"an id or a name was replaced, because {why}")
            else:
                history.rebuild(entry, why)


def _pair_results_with_calls(history: History, rules: CallRules) -> list[list[Call]]:
    """Give each call its `results`, and return the calls grouped by model response."""
    responses: dict[int, list[Call]] = {}
    open_calls: OpenCalls[Call] = OpenCalls()
    response = 0
    for entry in history.entries:
        if entry.role != ROLE_ASSISTANT:
            response += 1
        for result in entry.results:
            if answered := open_calls.answer(result.stored):
                answered.results.append(result)
            elif not rules.id_syntax.fullmatch(result.call_id):
                # The call is not in this history, as happens at the edge of a page of the log. Give
                # the result the id that its call gets on the previous page.
                result.call_id = rules.derived_id(result.call_id)
        for call in entry.calls:
            open_calls.add(call.stored, response, call)
            responses.setdefault(response, []).append(call)
    return list(responses.values())


def _may_keep_id(call: Call, holders: dict[str, Call], rules: CallRules) -> bool:
    if call.id and holders.get(call.id, call) is not call:
        return False
    return rules.id_syntax.fullmatch(call.id) is not None or rules.needs_no_id(call)


def _replace_id(
    call: Call, position: int, holders: dict[str, Call], history: History, rules: CallRules
) -> None:
    # The new id is a hash of the old id or, if that is missing or repeated, of the call's place in
    # the log too. A random id, or one counted from the window's start, would change from request to
    # request and defeat the provider's prompt cache.
    place = f"{call.entry.sequence}/{position}"
    is_repeated = call.id and rules.id_syntax.fullmatch(call.id)
    call.id = rules.derived_id(f"{call.id}/{place}" if is_repeated else call.id or place)
    while call.id in holders:
        call.id = rules.derived_id(f"{call.id}/{place}")
    history.note_adapted(
        call.entry, "a call whose id is missing, repeated or not allowed got a new one"
    )
