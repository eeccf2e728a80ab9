"""Runs writes: one at a time for each conversation, and those that queue up as one commit."""

import asyncio
import random
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from memorystore_server.engines.protocol import Change, HeadRecord, Key
from memorystore_server.errors import Reason, StoreError
from memorystore_server.store.draft import Draft
from memorystore_server.store.log_reader import Stale

if TYPE_CHECKING:
    from memorystore_server.store.store import Store

Result = TypeVar("Result")

# Decides a write on a draft, given the receipts found so far. It may be called again on a newer
# draft. If it shares its commit, it raises a refusal only before its first edit.
Decide = Callable[[Draft, dict[bytes, bytes]], Awaitable[Result]]

_BATCH_WRITES = 100
_BATCH_BYTES = 1 << 20
_QUEUED_WRITES = 16  # Of the largest size; so this bounds the memory that waiting writes hold.
_REMEMBERED_HEADS, _REMEMBERED_BYTES = 20_000, 1024
_FAILURES = Reason.STORAGE_UNAVAILABLE, Reason.STORAGE_FULL


@dataclass(slots=True)
class _Write:
    decide: Decide[Any]
    receipt_id: bytes
    size: int
    shares_commit: bool
    answer: asyncio.Future[Any]


class Writer:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._lanes: dict[Key, deque[_Write]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # The head that this process committed last, and whether it is the only one that writes.
        self._last_heads: OrderedDict[Key, tuple[HeadRecord, bool]] = OrderedDict()
        self._queued_bytes = 0
        self.queue_depth = 0
        # Each is called after every commit, with the number of writes in it. It must not raise.
        self.on_commit: list[Callable[[Draft, Change, int], None]] = []

    def submit(
        self,
        key: Key,
        decide: Decide[Result],
        *,
        receipt_id: bytes = b"",
        size: int = 0,
        shares_commit: bool = False,
    ) -> asyncio.Future[Result]:
        """Queue a write. Cancelling the result never interrupts a commit."""
        if self._queued_bytes + size > _QUEUED_WRITES * self._store.config.max_write_bytes:
            raise StoreError(Reason.OVERLOADED, "too many writes are waiting; try again later")
        loop = asyncio.get_running_loop()
        write = _Write(decide, receipt_id, size, shares_commit, loop.create_future())
        self._queued_bytes += size
        self.queue_depth += 1
        if (lane := self._lanes.get(key)) is None:
            lane = self._lanes[key] = deque()
            self._tasks.add(loop.create_task(self._work(key, lane)))
        lane.append(write)
        return write.answer

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _work(self, key: Key, lane: deque[_Write]) -> None:
        try:
            while lane:
                batch = _take_batch(lane)
                try:
                    await self._commit(key, batch)
                except Exception as error:
                    for write in batch:
                        if not write.answer.done():
                            write.answer.set_exception(error)
                self.queue_depth -= len(batch)
                for write in batch:
                    self._queued_bytes -= write.size
        finally:
            del self._lanes[key]
            self._tasks.discard(asyncio.current_task())

    async def _commit(self, key: Key, batch: list[_Write]) -> None:
        """Decide and commit, again and again while other processes get in first."""
        attempts = 0
        while batch := [write for write in batch if not write.answer.done()]:
            try:
                results = await self._attempt(key, batch)
            except Stale:
                attempts += 1
                await asyncio.sleep(random.uniform(0, min(attempts, 20) / 1000))
                continue
            for write, result in zip(batch, results, strict=True):
                if write.answer.done():
                    continue
                if isinstance(result, StoreError):
                    write.answer.set_exception(result)
                else:
                    write.answer.set_result(result)
            return

    async def _attempt(self, key: Key, batch: list[_Write]) -> list[Any]:
        last, is_ours_alone = self._last_heads.pop(key, (None, False))
        if is_ours_alone and batch[0].shares_commit:
            # A commit checks the head and the receipts, so an append need not read them first.
            with suppress(Stale):
                return await self._decide(key, batch, last, {}, is_guess=True)
        receipt_ids = [write.receipt_id for write in batch if write.receipt_id]
        head, _, _, receipts = await self._store.engine.read(key, receipts=receipt_ids)
        return await self._decide(key, batch, head, receipts, is_shared=last not in (None, head))

    async def _decide(
        self,
        key: Key,
        batch: list[_Write],
        head: HeadRecord | None,
        receipts: dict[bytes, bytes],
        *,
        is_guess: bool = False,
        is_shared: bool = False,
    ) -> list[Any]:
        store = self._store
        draft = Draft(store, key, head, store.clock.tick())
        results = []
        for write in batch:
            try:
                results.append(await write.decide(draft, receipts))
            except StoreError as error:
                if error.reason in _FAILURES:
                    raise
                if is_guess:  # No commit checks a refusal, which may be that of a repeat.
                    raise Stale from None
                if len(batch) == 1:
                    raise
                results.append(error)
        if change := draft.change():
            if not await store.engine.commit(change):
                raise Stale
            if change.after and len(change.after.data) <= _REMEMBERED_BYTES:
                self._last_heads[key] = change.after, not is_shared
                if len(self._last_heads) > _REMEMBERED_HEADS:
                    self._last_heads.popitem(last=False)
            for notify in self.on_commit:
                notify(draft, change, len(batch))
        elif is_guess:
            raise Stale
        return results


def _take_batch(lane: deque[_Write]) -> list[_Write]:
    batch = [lane.popleft()]
    room = _BATCH_BYTES - batch[0].size if batch[0].shares_commit else -1
    while lane and lane[0].shares_commit and lane[0].size <= room and len(batch) < _BATCH_WRITES:
        room -= lane[0].size
        batch.append(lane.popleft())
    return batch
