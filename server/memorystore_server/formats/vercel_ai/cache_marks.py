"""Keeps the cache marks in a window for the AI SDK within the rules of ../cache_marks.py.

The SDK keeps a mark in `providerOptions`. Of more than four for Anthropic it sends the oldest,
which are the least useful. It passes on all of Bedrock's, and Bedrock then refuses the request.
"""

from collections.abc import Iterator
from itertools import count

from ..cache_marks import marks_to_keep
from ..history import Entry, History
from ..jsontext import Object, as_object, as_objects, edit, elements, json_array, members

_MARK_KEYS = ("cacheControl", "cache_control", "cachePoint")


def limit_cache_marks(history: History) -> None:
    """Remove marks until the rules hold. One that is set for several providers counts once."""
    entries = [history.system, *history.entries] if history.system else history.entries
    marked = [entry for entry in entries if '"cache' in entry.native]
    marks = [(entry, mark) for entry in marked for mark in _marks_in(entry.item)]
    removed = set(range(len(marks))) - marks_to_keep(marks, history)
    first_numbers: dict[Entry, int] = {}
    for at, (entry, _) in enumerate(marks):
        first_numbers.setdefault(entry, at)
    for entry in dict.fromkeys(marks[at][0] for at in sorted(removed)):
        text = _without_marks(entry.item, entry.native, count(first_numbers[entry]), removed)
        history.amend(entry, text, "a cache mark was removed, of too many or in the wrong order")


def _inner_key(holder: Object) -> str:
    """Return the field in which a message, a result or an output holds what lies within it."""
    kind = holder.get("type")
    if "role" in holder:
        return "content"
    return "output" if kind == "tool-result" else "value" if kind == "content" else ""


def _own_marks(holder: Object) -> dict[str, Object]:
    """Return a holder's mark for each of the SDK's provider packages."""
    return {
        package: mark
        for package, options in as_object(holder.get("providerOptions")).items()
        for key in _MARK_KEYS
        if (mark := as_object(as_object(options).get(key)))
    }


def _marks_in(holder: Object) -> Iterator[Object]:
    """Yield the marks in a message, a block or an output: first those within it, then its own."""
    if (key := _inner_key(holder)) and (inner := holder.get(key)):
        for each in as_objects(inner) or [as_object(inner)]:
            yield from _marks_in(each)
    if marks := _own_marks(holder):
        yield next(iter(marks.values()))


def _without_marks(holder: Object, text: str, numbers: Iterator[int], removed: set[int]) -> str:
    """Return the JSON without the marks whose numbers, in the order of `_marks_in`, are removed."""
    changes: dict[str, str | None] = {}
    inner = holder.get(key) if (key := _inner_key(holder)) else None
    if isinstance(inner, list):
        pairs = zip(as_objects(inner), elements(members(text)[key]), strict=True)
        changes[key] = json_array(_without_marks(*pair, numbers, removed) for pair in pairs)
    elif isinstance(inner, dict):
        changes[key] = _without_marks(inner, members(text)[key], numbers, removed)
    if (marks := _own_marks(holder)) and next(numbers) in removed:
        written = members(text)["providerOptions"]
        options = members(written)
        unmarked = {each: edit(options[each], **dict.fromkeys(_MARK_KEYS)) for each in marks}
        changes["providerOptions"] = edit(written, **unmarked)
    return edit(text, **changes) if changes else text
