"""Collects concurrent requests into batches that share one disk sync or network round trip.

SQLite batches its commits with this (group commit), PostgreSQL its reads and commits, and Redis its
commands.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Under load, a batch is held back until it has this many items, or until the event loop has run
# _MAX_IDLE_ITERATIONS times in a row without a new item arriving.
_ENOUGH_ITEMS = 24
_MAX_IDLE_ITERATIONS = 24


class Batcher(Generic[Item, Result]):
    """Calls `run` on one batch at a time. Items submitted meanwhile form the next batch.

    With a single caller, each item is run at once as a batch of one. With concurrent callers, the
    batcher first yields to the event loop briefly, so that more items can join the batch.

    `run` must return one result for each item, in order. If it raises, every item in the batch
    fails with that error. It runs in a task of its own, so cancelling a caller does not interrupt
    it.
    """

    def __init__(
        self, run: Callable[[list[Item]], Awaitable[Sequence[Result]]], max_size: int = 256
    ) -> None:
        self._run = run
        self._max_size = max_size
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None
        self._is_under_load = False

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """Queue an item, and return the future of its result."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = loop.create_task(self._run_batches())
        return future

    async def _run_batches(self) -> None:
        try:
            while self._waiting:
                if self._is_under_load:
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
                self._is_under_load = len(batch) + len(self._waiting) > 1
        finally:
            self._task = None

    async def _let_more_arrive(self) -> None:
        """Yield to the event loop while requests in progress keep adding items to the batch.

        This counts loop iterations and sets no timer, so it returns almost at once if the loop has
        nothing else to do.
        """
        idle_iterations = 0
        while (
            count := len(self._waiting)
        ) < _ENOUGH_ITEMS and idle_iterations < _MAX_IDLE_ITERATIONS:
            await asyncio.sleep(0)
            idle_iterations = 0 if len(self._waiting) > count else idle_iterations + 1
