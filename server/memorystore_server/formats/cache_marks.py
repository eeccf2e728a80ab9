"""Keeps a window's `cache_control` marks within Anthropic's rules.

An agent marks the end of each request for the prompt cache. If it stores its messages with those
marks, they pile up. Anthropic refuses a request with more than four, and one in which a mark for an
hour follows a mark for five minutes. Gateways pass on the marks in Chat Completions messages, so
the same holds there.
"""

from collections.abc import Iterator
from itertools import count

from .history import Entry, History
from .jsontext import Object, as_object, as_objects, edit, elements, json_array, members

_MOST_MARKS = 4


def limit_cache_marks(history: History) -> None:
    """Remove marks until the rules hold. The system message's stay, and then the newest."""
    entries = [history.system, *history.entries] if history.system else history.entries
    marked = [entry for entry in entries if '"cache_control"' in entry.native]
    marks = [(entry, mark) for entry in marked for mark in _marks_in(entry.item)]
    kept = marks_to_keep(marks, history)
    first_numbers: dict[Entry, int] = {}
    for at, (entry, _) in enumerate(marks):
        first_numbers.setdefault(entry, at)
    for entry in dict.fromkeys(entry for at, (entry, _) in enumerate(marks) if at not in kept):
        text = _with_marks(entry.item, entry.native, count(first_numbers[entry]), kept)
        history.amend(entry, text, "a cache mark was removed, of too many or in the wrong order")


def marks_to_keep(marks: list[tuple[Entry, Object]], history: History) -> set[int]:
    """Return the positions of the marks that may stay, given all a window's marks in order."""
    last_long = max((at for at, (_, mark) in enumerate(marks) if _is_long(mark)), default=0)
    allowed = [at for at, (_, mark) in enumerate(marks) if at >= last_long or _is_long(mark)]
    allowed.sort(key=lambda at: (marks[at][0] is history.system, at))
    return set(allowed[-_MOST_MARKS:])


def _is_long(mark: Object) -> bool:
    return mark.get("ttl") == "1h"


def _marks_in(holder: Object) -> Iterator[Object]:
    """Yield the marks in a message or a block: first those of the blocks in it, then its own."""
    for block in as_objects(holder.get("content")):
        yield from _marks_in(block)
    if mark := as_object(holder.get("cache_control")):
        yield mark


def _with_marks(holder: Object, text: str, numbers: Iterator[int], kept: set[int]) -> str:
    """Return the JSON with only the marks whose numbers, in the order of `_marks_in`, are kept."""
    changes: dict[str, str | None] = {}
    if blocks := as_objects(holder.get("content")):
        pairs = zip(blocks, elements(members(text)["content"]), strict=True)
        changes["content"] = json_array(_with_marks(*pair, numbers, kept) for pair in pairs)
    if as_object(holder.get("cache_control")) and next(numbers) not in kept:
        changes["cache_control"] = None
    return edit(text, **changes) if changes else text
