"""Runs large work in other processes, so that the event loop stays free for small calls.

A thread would not help. Python runs one thread at a time, and a single call of a JSON parser or of
a regular expression keeps every other thread waiting until it returns.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from memorystore_server.model.access import Caller
from memorystore_server.store.helper_process import HelperProcess, Report
from memorystore_server.store.turns import Turns

Result = TypeVar("Result")
# Answers a question that a function in a helper has put with `helper_process.ask`.
Answer = Callable[[Any], Awaitable[Any]]

# With two, no single call makes another wait for a helper. More would need more memory.
_HELPERS_FOR_CALLS = 2


class Helpers:
    """The helper processes of one server: two for calls, and one for background work.

    Each starts when it is first needed, so a server that sees only small calls has none. A function
    must be defined at the top of a module, and its arguments and result must be picklable.
    """

    def __init__(self) -> None:
        self._for_calls = [HelperProcess() for _ in range(_HELPERS_FOR_CALLS)]
        self._idle = list(self._for_calls)
        self._turns = Turns(_HELPERS_FOR_CALLS)
        self._threads = ThreadPoolExecutor(_HELPERS_FOR_CALLS, "helper")
        self._for_background = HelperProcess()
        self._background_lock = threading.Lock()

    async def call(
        self,
        caller: Caller,
        function: Callable[..., Result],
        *arguments: object,
        answer: Answer | None = None,
    ) -> Result:
        """Return `function(*arguments)`, once it is the caller's turn at a helper."""
        async with self._turns.take(caller):
            helper = self._idle.pop()
            try:
                report, value = await self._on_thread(helper, helper.begin, function, arguments)
                while report is Report.ASKS:
                    assert answer
                    report, value = await self._on_thread(helper, helper.reply, await answer(value))
            except BaseException:
                helper.close()  # It is in the middle of a function whose result nobody wants.
                raise
            finally:
                self._idle.append(helper)
        result: Result = _result_of(report, value)
        return result

    def call_blocking(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Return `function(*arguments)`. This is for background work that runs on a thread."""
        with self._background_lock:
            result: Result = _result_of(*self._for_background.begin(function, arguments))
        return result

    def close(self) -> None:
        """End the processes. No call may be in progress."""
        self._threads.shutdown()
        for helper in self._for_calls:
            helper.close()
        self._for_background.interrupt()
        with self._background_lock:
            self._for_background.close()

    async def _on_thread(
        self, helper: HelperProcess, method: Callable[..., tuple[Report, Any]], *arguments: object
    ) -> tuple[Report, Any]:
        reported = self._threads.submit(method, *arguments)
        try:
            return await asyncio.wrap_future(reported)
        except asyncio.CancelledError:
            # The thread must have let go of the helper before another call takes it.
            while not reported.done():
                helper.interrupt()
                await asyncio.sleep(0.001)
            raise


def _result_of(report: Report, value: Any) -> Any:
    if report is Report.RAISES:
        raise value
    return value
