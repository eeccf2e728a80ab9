"""Group commit, for any work that is cheaper in bulk."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_RUNNING = 24
_QUIET_TURNS = 24


class Batcher(Generic[Item, Result]):
    """Hands `run` all the items that arrived while it was busy. A lone item waits for nothing.

    `run` returns one result for each item, in order; if it raises, every item fails. It runs in a
    task of its own, so a caller that is cancelled does not interrupt it.
    """

    def __init__(
        self, run: Callable[[list[Item]], Awaitable[Sequence[Result]]], max_size: int = 256
    ) -> None:
        self._run = run
        self._max_size = max_size
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None
        self._is_busy = False

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = loop.create_task(self._work())
        return future

    async def _work(self) -> None:
        try:
            while self._waiting:
                if self._is_busy:
                    await self._let_more_arrive()
                batch = self._waiting[: self._max_size]
                del self._waiting[: self._max_size]
                try:
                    results = await self._run([item for item, _ in batch])
                except Exception as error:
                    for _, future in batch:
                        if not future.done():
                            future.set_exception(error)
                else:
                    for (_, future), result in zip(batch, results, strict=True):
                        if not future.done():
                            future.set_result(result)
                self._is_busy = len(batch) + len(self._waiting) > 1
        finally:
            self._task = None

    async def _let_more_arrive(self) -> None:
        """Let the loop run for as long as it keeps bringing items. This never waits for a timer."""
        quiet_turns = 0
        while (count := len(self._waiting)) < _WORTH_RUNNING and quiet_turns < _QUIET_TURNS:
            await asyncio.sleep(0)
            quiet_turns = 0 if len(self._waiting) > count else quiet_turns + 1
