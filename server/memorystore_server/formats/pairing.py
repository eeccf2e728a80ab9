"""Matches tool results to the tool calls that they answer."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

from memorystore.v1.message_pb2 import Part, ToolCall, ToolResult

Tag = TypeVar("Tag")


def is_empty_call(part: Part) -> bool:
    """Tell whether a part is a call with no id, name or arguments, as some services send for none.

    A `function_call` item of the Responses API that has no name is read with the name "function".
    """
    if not part.HasField("tool_call") or (call := part.tool_call).id:
        return False
    return call.name in ("", "function") and call.arguments in ("", '""', "{}")


class LateResults(NamedTuple):
    """Which results a provider takes later than directly after their call's response."""

    # That of a call which `is_async`, which also needs no result until then.
    of_async_calls: bool = False
    # Those that follow a result which `is_running`.
    of_running_tools: bool = False


class OpenCalls(Generic[Tag]):
    """The tool calls that have no result yet, tracked while a log is read from oldest to newest.

    A result answers the nearest earlier unanswered call with its id or, if it has no id, with its
    tool name. Calls of one model response that share an id or name are answered in the order in
    which they were made. For example, if one response calls `search` twice without ids, the first
    `search` result answers the first call.

    A result that says that its tool is still running leaves the call open for more.

    Each call is added with a tag, which is any value that the user of this class wants back.
    """

    def __init__(self) -> None:
        self._count = 0
        # Calls are numbered as they are added. This holds the tag of each unanswered call.
        self._waiting: dict[int, Tag] = {}
        # For each id and each tool name, a stack of (response, numbers of its calls), with the
        # newest response on top. A call that was answered through one of these two indexes stays in
        # the other, so `answer` checks each number against `_waiting`.
        self._by_id: dict[str, list[tuple[int, deque[int]]]] = {}
        self._by_name: dict[str, list[tuple[int, deque[int]]]] = {}

    def add(self, call: ToolCall, response: int, tag: Tag) -> None:
        """Record a call. `response` is a number that identifies the model response it is in."""
        self._count += 1
        self._waiting[self._count] = tag
        for index, label in (self._by_id, call.id), (self._by_name, call.name):
            stack = index.setdefault(label, [])
            if not stack or stack[-1][0] != response:
                stack.append((response, deque()))
            stack[-1][1].append(self._count)

    def answer(self, result: ToolResult) -> Tag | None:
        """Mark the call that a result answers as answered. Return its tag, or None if none fits."""
        if result.call_id or not result.name:
            stack = self._by_id.get(result.call_id)
        else:
            stack = self._by_name.get(result.name)
        while stack:
            numbers = stack[-1][1]
            if not numbers:
                stack.pop()
            elif numbers[0] not in self._waiting:
                numbers.popleft()
            elif result.is_running:
                return self._waiting[numbers[0]]
            else:
                return self._waiting.pop(numbers.popleft())
        return None

    def unanswered(self) -> list[Tag]:
        """Return the tags of the calls that still have no final result, oldest first."""
        return list(self._waiting.values())
