"""Lets long work run at full speed on a quiet server, and in the gaps on a busy one."""

import asyncio
import time
from collections.abc import Awaitable, Callable

_BUSY_CALLS_PER_SECOND = 200
_LONGEST_PAUSE = 2.0


class Pacer:
    def __init__(self) -> None:
        # Counted by whoever serves callers.
        self.calls = 0
        # For a process that cannot count them, because another one serves them.
        self.assumes_busy = False

    async def repeat(self, step: Callable[[], Awaitable[bool]], share: float) -> None:
        """Run a step until it returns False. A busy server gives it only that share of its time."""
        while True:
            started, calls = time.monotonic(), self.calls
            if not await step():
                return
            took = time.monotonic() - started
            if self.assumes_busy or self.calls - calls > took * _BUSY_CALLS_PER_SECOND:
                await asyncio.sleep(min(took * (1 / share - 1), _LONGEST_PAUSE))
            else:
                await asyncio.sleep(0)
