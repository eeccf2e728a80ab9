"""Runs a read in the event loop if it is small, and in a helper process if it is not.

How large a window or a page is shows only as it is read. So a read is written once, as a function
of a `View`, and is first tried in the event loop. As soon as it has fetched more than is small, it
is abandoned, and a helper runs the same function from the start. The helper has no database
connection: it asks the server for each read, and sends back the encoded response.

A read that turns out to be huge is abandoned once more, and waits for the turn of huge work.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from memorystore_server.engines.protocol import Engine, Key, Reading, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.cost import HUGE_COST, SMALL_COST, cost_of
from memorystore_server.model.head import Head
from memorystore_server.model.policy import Policy
from memorystore_server.model.slots import check_slots, parse_slots
from memorystore_server.model.storage_pb2 import PackedSlots
from memorystore_server.store.helper_process import ask
from memorystore_server.store.log_reader import check_rows
from memorystore_server.store.store import Store

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_SMALL_ROWS = 600


class View(NamedTuple):
    """What one caller can read at one time."""

    # Only its method `read` may be used.
    engine: Engine
    defaults: Policy
    caller: Caller
    now: int

    async def read(
        self, key: Key, span: Span | None, *, slots: bool
    ) -> tuple[Head | None, Reading]:
        """Read a conversation, and check that the caller may see it and that nothing is missing.

        The head is None if the conversation is unknown or has expired.
        """
        reading = await self.engine.read(key, span, slots=slots)
        if head := Head.if_live(reading.head, self.defaults, self.now):
            self.caller.check_may_touch(head.owner)
            head.check_intact()
            if span:
                check_rows(head, span, reading.rows)
            if slots and head.data.summary_through:
                check_slots(head, parse_slots(PackedSlots, reading.slots))
        return head, reading


async def run_on_view(
    store: Store,
    caller: Caller,
    function: Callable[Concatenate[View, Arguments], Coroutine[Any, Any, Result]],
    *arguments: Arguments.args,
    **keywords: Arguments.kwargs,
) -> Result:
    """Return `await function(view, *arguments)`. The function must be safe to abandon."""
    view = View(cast(Engine, _SmallReads(store.engine)), store.defaults, caller, store.clock.now())
    try:
        return await function(view, *arguments, **keywords)
    except _TooLarge:
        pass

    async def answer(question: tuple[Key, Span | None, bool]) -> Reading:
        key, span, slots = question
        return await store.engine.read(key, span, slots=slots)

    async def in_helper(*, is_huge: bool) -> Result | _TooLarge:
        reads = _ReadsByAsking(math.inf if is_huge else HUGE_COST)
        start = partial(function, view._replace(engine=cast(Engine, reads)), *arguments, **keywords)
        return await store.helpers.call(caller, _run_to_end, start, answer=answer, is_huge=is_huge)

    result = await in_helper(is_huge=False)
    if isinstance(result, _TooLarge):
        result = await in_helper(is_huge=True)
    return cast(Result, result)


def _run_to_end(start: Callable[[], Coroutine[Any, Any, Result]]) -> "Result | _TooLarge":
    try:
        return asyncio.run(start())
    except _TooLarge:
        return _TooLarge()


class _TooLarge(Exception):
    """What has been read so far is too much for where the function runs."""


class _SmallReads:
    """Reads from an engine, but not much more in all than is small."""

    __slots__ = ("_cost_left", "_engine", "_rows_left")

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cost_left = SMALL_COST
        self._rows_left = _MOST_SMALL_ROWS

    async def read(self, key: Key, span: Span | None = None, *, slots: bool = False) -> Reading:
        if span:
            # A read that stops at one of these lower limits leaves nothing over, and so raises.
            after, through, limit, max_bytes, newest_first = span
            limit, max_bytes = min(limit, self._rows_left), min(max_bytes, self._cost_left)
            span = Span(after, through, limit, max_bytes, newest_first)
        reading = await self._engine.read(key, span, slots=slots)
        self._rows_left -= len(reading.rows)
        self._cost_left -= cost_of(_chunks_of(reading))
        if self._rows_left <= 0 or self._cost_left <= 0:
            raise _TooLarge
        return reading


class _ReadsByAsking:
    """In a helper, has the server do each read."""

    def __init__(self, most_cost: float) -> None:
        self._cost_left = most_cost

    async def read(self, key: Key, span: Span | None = None, *, slots: bool = False) -> Reading:
        reading: Reading = ask((key, span, slots))
        self._cost_left -= cost_of(_chunks_of(reading), HUGE_COST)
        if self._cost_left < 0:
            raise _TooLarge
        return reading


def _chunks_of(reading: Reading) -> list[bytes]:
    return [reading.slots, *[data for _, data in reading.rows]]
