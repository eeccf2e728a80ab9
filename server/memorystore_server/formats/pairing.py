"""Which call a tool result answers."""

from collections import deque
from typing import Generic, TypeVar

from memorystore.v1.message_pb2 import ToolCall, ToolResult

Tag = TypeVar("Tag")


class OpenCalls(Generic[Tag]):
    """The calls that still wait for a result, as a log is read from old to new.

    A result answers the nearest earlier unanswered call of its id or, if it has no id, of its
    name. Within one model response, equal calls are answered in the order in which they were made.
    """

    def __init__(self) -> None:
        self._count = 0
        self._waiting: dict[int, Tag] = {}
        # For each id and each name, a stack of (response, the numbers of its calls).
        self._by_id: dict[str, list[tuple[int, deque[int]]]] = {}
        self._by_name: dict[str, list[tuple[int, deque[int]]]] = {}

    def add(self, call: ToolCall, response: int, tag: Tag) -> None:
        """Note a call. `response` is any number that the calls of one response share."""
        self._count += 1
        self._waiting[self._count] = tag
        for index, label in (self._by_id, call.id), (self._by_name, call.name):
            stack = index.setdefault(label, [])
            if not stack or stack[-1][0] != response:
                stack.append((response, deque()))
            stack[-1][1].append(self._count)

    def answer(self, result: ToolResult) -> Tag | None:
        """Close the call that a result answers, and return its tag."""
        if result.call_id or not result.name:
            stack = self._by_id.get(result.call_id)
        else:
            stack = self._by_name.get(result.name)
        while stack:
            numbers = stack[-1][1]
            if not numbers:
                stack.pop()
            elif (number := numbers.popleft()) in self._waiting:
                return self._waiting.pop(number)
        return None

    def unanswered(self) -> list[Tag]:
        return list(self._waiting.values())
