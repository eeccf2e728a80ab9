"""Repairs a window for Google's Interactions API, which checks more than its types say.

The API refuses a request that has:

- a turn, which is its older shape of message;
- an empty text, even in a thought's summary, where the model itself may write one;
- a thought without a signature;
- a function's result without the name of its call;
- a response that does not open with a thought, if it has a call, an image or a later thought;
- a call before any input of the user.

A window can also start between the call and the result of a tool that Google runs itself.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from .. import media
from ..block_messages import OPENING_USER_TEXT
from ..gemini.repairs import SELF_DESCRIBING_URL, type_of_url
from ..gemini.writing import PLACEHOLDER_SIGNATURE, signature_json
from ..history import NO_CONTENT, Call, Entry, History, Result
from ..jsontext import Object, as_objects, as_text, edit, json_array, json_object, members, quote
from .steps import (
    INPUT_STEPS,
    MEDIA_TYPES,
    MESSAGE_STEPS,
    Piece,
    is_block_list,
    message_step,
    pieces,
    read_media,
    steps_in,
    text_block,
    type_of,
)

# The calls that Google answers with a step of its own. That does not hold for every type that ends
# in "_call": a call to an MCP server can be a lone `tool_call`.
_ANSWERED_CALLS = frozenset(
    f"{tool}_call"
    for tool in (
        *("code_execution", "file_search", "google_maps", "google_search", "mcp_server_tool"),
        *("processing", "retrieval", "tool_search", "url_context"),
    )
)


class Step(NamedTuple):
    """A step on its way into a request."""

    # The step as it was before it was mended. One that was written from parts has only its type,
    # and the types of its blocks.
    item: Object
    text: str
    entry: Entry


def thought_step(signature: str, summary: str = "") -> Piece:
    blocks = json_array([text_block(summary)[1]]) if summary else None
    text = json_object(type='"thought"', signature=quote(signature), summary=blocks)
    return {"type": "thought"}, text


def empty_result(entry: Entry, history: History) -> str:
    """Return the JSON that stands for a function's result with nothing in it."""
    history.note_adapted(entry, "a placeholder stands for a result with nothing to send")
    return quote(NO_CONTENT)


def instead_of_empty(kind: str, entry: Entry, history: History) -> list[Piece]:
    """Return the steps to send for one of the type `kind` that has nothing in it."""
    if kind != "user_input":
        history.note_left_out(entry, "a message with no content")
        return []
    # If the user's message were dropped, the model would seem to be answering itself.
    history.note_adapted(entry, "a placeholder stands for a user message with nothing to send")
    return [message_step(kind, [text_block(NO_CONTENT)])]


def mended_steps(entry: Entry, history: History) -> Iterator[Step]:
    """Yield an entry's native JSON as steps, each changed only if the API would refuse it."""
    steps = steps_in(entry.item, entry.native)
    if steps[0][1] != entry.native:
        history.note_adapted(entry, "its content was put into steps, the only shape that is taken")
    calls, results = iter(entry.calls), iter(entry.results)
    for step, text in steps:
        kind, changes = type_of(step), {}
        if kind == "function_call":
            changes = _call_changes(step, next(calls), history)
        elif kind == "function_result":
            changes = _result_changes(step, text, next(results), history)
        elif kind == "thought":
            if not signature_json(as_text(step.get("signature"))):
                history.note_left_out(entry, "reasoning that this provider cannot verify")
                continue
            changes = _block_changes(step, text, "summary", entry, history)
        elif kind in MESSAGE_STEPS:
            changes = _block_changes(step, text, "content", entry, history)
            has_content = changes.get("content", as_objects(step.get("content")))
            if not (has_content or step.get("added_tools") or step.get("removed_tools")):
                yield from (Step(*each, entry) for each in instead_of_empty(kind, entry, history))
                continue
        elif not kind:
            history.note_left_out(entry, "a step without a type")
            continue
        yield Step(step, edit(text, **changes) if changes else text, entry)


def _call_changes(step: Object, call: Call, history: History) -> dict[str, str | None]:
    """Return the fields of a call that must change. `adapt_calls` has noted a new id or name."""
    changes = _label_changes(step, id=call.id, name=call.name)
    if not isinstance(step.get("arguments"), dict):
        history.note_adapted(call.entry, "a call's arguments were made an object")
        changes["arguments"] = history.arguments_object(call)
    return changes


def _result_changes(
    step: Object, text: str, result: Result, history: History
) -> dict[str, str | None]:
    entry, value = result.entry, step.get("result")
    if changes := _label_changes(step, call_id=result.call_id, name=result.name or "tool"):
        history.note_adapted(entry, "a result got the id and the name of its call")
    if is_block_list(value):
        changes |= _block_changes(step, text, "result", entry, history)
    elif value is not None and not isinstance(value, str | dict):
        history.note_adapted(entry, "a result that is neither an object nor blocks is sent as text")
        changes["result"] = quote(members(text)["result"])
    if changes.get("result", value) in (None, "", []):
        changes["result"] = empty_result(entry, history)
    return changes


def _label_changes(step: Object, **labels: str) -> dict[str, str | None]:
    return {key: quote(label) for key, label in labels.items() if step.get(key) != label}


def _block_changes(
    step: Object, text: str, key: str, entry: Entry, history: History
) -> dict[str, str | None]:
    """Return the list of blocks under `key` if it must change, or None for it if none is left."""
    if all(map(_is_sound, as_objects(step.get(key)))):
        return {}
    blocks = (_mended_block(*block, entry, history) for block in pieces(step, text, key))
    rest = [block for block in blocks if block]
    return {key: json_array(rest) if rest else None}


def _is_sound(block: Object) -> bool:
    kind, uri = type_of(block), as_text(block.get("uri"))
    if kind == "text":
        annotations = as_objects(block.get("annotations"))
        return bool(as_text(block.get("text"))) and all(map(type_of, annotations))
    if kind in MEDIA_TYPES:
        has_type = as_text(block.get("mime_type")) or SELF_DESCRIBING_URL.match(uri)
        return bool(has_type and (uri or as_text(block.get("data"))))
    return bool(kind)


def _mended_block(block: Object, text: str, entry: Entry, history: History) -> str | None:
    if _is_sound(block):
        return text
    if type_of(block) in MEDIA_TYPES:
        file = read_media(block).media
        kind = type_of_url(file) if file.uri else media.type_of(file)
        if (file.uri or file.data) and kind and not kind.endswith("*"):
            history.note_adapted(entry, "a missing media type was guessed")
            return edit(text, mime_type=quote(kind))
        history.note_cannot_carry(entry, file)
    elif not type_of(block):
        history.note_left_out(entry, "a block without a type")
    elif as_text(block.get("text")):
        history.note_adapted(entry, "citations of the older shape, without a type, were removed")
        rest = [written for each, written in pieces(block, text, "annotations") if type_of(each)]
        return edit(text, annotations=json_array(rest) if rest else None)
    else:
        history.note_adapted(entry, "an empty text was removed")
    return None


def repair_order(steps: list[Step], history: History) -> list[Step]:
    """Remove the steps that lack their partner, and add those that others need before them."""
    repaired: list[Step] = []
    user_has_spoken = False
    paired = _without_unpaired_hosted_steps(steps, history)
    for is_input, group in groupby(paired, lambda step: step.item["type"] in INPUT_STEPS):
        run = list(group)
        if is_input:
            user_has_spoken |= any(step.item["type"] == "user_input" for step in run)
            repaired += run
            continue
        if not user_has_spoken:
            history.note_adapted(run[0].entry, "a user message was put first")
            opening = message_step("user_input", [text_block(OPENING_USER_TEXT)])
            repaired.append(Step(*opening, run[0].entry))
            user_has_spoken = True
        repaired += _with_thoughts(run, history)
    return repaired


def _without_unpaired_hosted_steps(steps: list[Step], history: History) -> list[Step]:
    """Leave out a hosted tool's result without its call, and a call that has been given up.

    A call may await its result until the user speaks again.
    """
    called: set[str] = set()
    waiting: dict[str, list[int]] = {}
    unpaired: set[int] = set()
    for at, (item, _, _) in enumerate(steps):
        kind = item["type"]
        if kind == "user_input":
            unpaired.update(*waiting.values())
            called, waiting = set(), {}
        elif kind.endswith("_call") and kind != "function_call":
            called.add(id := as_text(item.get("id")))
            if kind in _ANSWERED_CALLS:
                waiting.setdefault(id, []).append(at)
        elif kind.endswith("_result") and kind != "function_result":
            waiting.pop(id := as_text(item.get("call_id")), None)
            if id not in called:
                unpaired.add(at)
    for at in sorted(unpaired):
        what = "a hosted tool's call or result, because the window lacks the other"
        history.note_left_out(steps[at].entry, what)
    return [step for at, step in enumerate(steps) if at not in unpaired]


def _with_thoughts(response: list[Step], history: History) -> Iterator[Step]:
    """Yield a response's steps, with a placeholder wherever the API requires a thought.

    A thought is missing if another model wrote the response, or if reasoning was filtered out. The
    response must open with one, and each of its images needs one of its own.
    """
    needs_opening = any(
        step.item["type"] in ("thought", "function_call") or _has_image(step) for step in response
    )
    has_thought = False
    for step in response:
        if step.item["type"] == "thought":
            has_thought = True
        elif needs_opening or (_has_image(step) and not has_thought):
            how = "a thought with the signature for other models' responses was put before it"
            history.note_adapted(step.entry, how)
            yield Step(*thought_step(PLACEHOLDER_SIGNATURE), step.entry)
            has_thought = True
        needs_opening, has_thought = False, has_thought and not _has_image(step)
        yield step


def _has_image(step: Step) -> bool:
    return any(type_of(block) == "image" for block in as_objects(step.item.get("content")))
