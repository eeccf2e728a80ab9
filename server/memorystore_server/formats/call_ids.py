"""Gives each call and its result an id and a name that the provider accepts."""

import hashlib
import re
from dataclasses import dataclass

from memorystore.v1.message_pb2 import ROLE_ASSISTANT

from .history import Call, History
from .pairing import OpenCalls

_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


def plain_name(name: str) -> str:
    """A tool's or a participant's name, in the characters and length that every provider takes."""
    return _NOT_IN_NAMES.sub("_", name[:64])


@dataclass(frozen=True)
class CallRules:
    """What a provider demands of calls."""

    id_syntax: re.Pattern[str]
    name_syntax: re.Pattern[str] = re.compile(r"[a-zA-Z0-9_-]{1,128}")
    # Otherwise ids need only differ within one response.
    unique_in_request: bool = False


def settle_calls(history: History, rules: CallRules) -> None:
    """Pair the results with their calls, and change ids and names where the rules demand it."""
    taken: set[str] = set()
    for calls in _pair(history, rules):
        if not rules.unique_in_request:
            taken.clear()
        for place, call in enumerate(calls):
            if not _may_keep_id(call, taken, history, rules):
                _replace_id(call, place, taken, history)
            if call.id:
                taken.add(call.id)
            if not call.entry.native and not rules.name_syntax.fullmatch(call.name):
                call.name = plain_name(call.name) or "tool"
                history.adapted(call.entry, "a tool's name was changed to fit the provider")
            if result := call.result:
                is_renamed = result.name and result.name != call.name != call.stored.name
                if history.is_window and (result.call_id != call.id or is_renamed):
                    history.rebuild(result.entry, "a result must name its call")
                result.call_id, result.name, result.call_number = call.id, call.name, place


def _pair(history: History, rules: CallRules) -> list[list[Call]]:
    """The calls of each response that has any."""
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
                # On a page of the log, whose call is on the page before.
                result.call_id = _derived_id(result.call_id)
        for call in entry.calls:
            open_calls.add(call.stored, response, call)
            responses.setdefault(response, []).append(call)
    return list(responses.values())


def _may_keep_id(call: Call, taken: set[str], history: History, rules: CallRules) -> bool:
    if call.entry.native and not history.is_window:
        return True
    if call.id in taken:
        return False
    # An id that was written in this format is one that the caller's provider takes, even if
    # that is a compatible one with other rules.
    if call.entry.native and (call.id or not call.result or call.result.entry.native):
        return True
    return rules.id_syntax.fullmatch(call.id) is not None


def _replace_id(call: Call, place: int, taken: set[str], history: History) -> None:
    # From nothing that moves with the window's start, so that prompt caches keep hitting.
    call.id = _derived_id(call.id or f"{call.entry.sequence}/{place}")
    while call.id in taken:
        call.id = _derived_id(f"{call.id}/{call.entry.sequence}/{place}")
    history.rebuild(call.entry, "a call needs another id")
    history.adapted(call.entry, "a call whose id is missing, repeated or not allowed got a new one")


def _derived_id(seed: str) -> str:
    return "call_" + hashlib.sha256(seed.encode()).hexdigest()[:24]
