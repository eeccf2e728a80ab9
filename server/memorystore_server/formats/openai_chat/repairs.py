"""Repairs the native JSON in a window where OpenAI would refuse it."""

from ..call_ids import plain_name
from ..history import NO_CONTENT, Entry, History
from ..jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    edit,
    json_array,
    json_object,
    quote,
)
from .reading import is_unset, stored_calls


def relabel(entry: Entry) -> str:
    if entry.item.get("role") == "tool":
        [result] = entry.results
        name = quote(result.name) if entry.item.get("name") else None
        return edit(entry.native, tool_call_id=quote(result.call_id), name=name)
    if entry.results or entry.item.get("function_call"):
        return ""
    return edit(entry.native, tool_calls=_stored_calls_json(entry))


def _stored_calls_json(entry: Entry) -> str:
    """Return an entry's `tool_calls`, each with every field that OpenAI requires."""
    calls = []
    for call, (fields, text) in zip(
        entry.calls, stored_calls(entry.item, entry.native), strict=True
    ):
        kind = "custom" if fields.get("custom") and not fields.get("function") else "function"
        arguments = call.stored.arguments or ("" if kind == "custom" else "{}")
        key = "input" if kind == "custom" else "arguments"
        tool = json_object(name=quote(call.name), **{key: quote(arguments)})
        calls.append(edit(text, id=quote(call.id), type=quote(kind), **{kind: tool}))
    return json_array(calls)


def repair_native(entry: Entry, history: History) -> None:
    """Correct what compatible services and SDKs write into a message, and OpenAI refuses."""
    item, changes = entry.item, dict[str, str | None]()
    if len(item) == 2 and isinstance(item.get("content"), str):
        return
    if entry.results:
        has_media = any(part.HasField("media") for part in entry.results[0].stored.parts)
        if has_media or (item["role"] == "tool" and item.get("content") in (None, [])):
            history.rebuild(entry, "a tool message must hold text, and nothing else")
            return
    elif item["role"] != "assistant" and item.get("content") in (None, []):
        changes["content"] = quote(NO_CONTENT)
    elif item.get("content") == []:
        changes["content"] = "null"
    allowed_name = plain_name(as_text(item.get("name"))) or None
    if item.get("name") != allowed_name and not entry.results:
        changes["name"] = allowed_name and quote(allowed_name)
    has_function_call = not is_unset(as_object(item.get("function_call")))
    if item.get("function_call") is not None and not has_function_call:
        changes["function_call"] = None
    if (calls := item.get("tool_calls")) is not None:
        if not entry.calls or (has_function_call and not calls):
            changes["tool_calls"] = None
        elif has_function_call:
            history.rebuild(entry, "it has calls in two forms")
            return
        elif not (isinstance(calls, list) and all(map(_is_whole_call, as_objects(calls)))):
            changes["tool_calls"] = _stored_calls_json(entry)
    if changes:
        history.amend(entry, edit(entry.native, **changes), "empty or invalid fields were mended")


def _is_whole_call(call: Object) -> bool:
    tool = as_object(call.get(as_text(call.get("type"))))
    return bool(tool.get("name")) and isinstance(tool.get("arguments", tool.get("input")), str)
