"""Group commit, for any work that is cheaper in bulk."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = loop.create_task(self._work())
        return future

    async def _work(self) -> None:
        try:
            while batch := self._waiting[: self._max_size]:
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
        finally:
            self._task = None
