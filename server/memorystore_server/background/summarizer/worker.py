"""Starts a task for each conversation that a write takes past its capacity."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from memorystore_server.background.summarizer import material, model
from memorystore_server.background.summarizer.lease import Lease, Outdated
from memorystore_server.engines.protocol import Change, Key
from memorystore_server.errors import StoreError
from memorystore_server.model.clock import SECOND
from memorystore_server.model.head import State
from memorystore_server.model.storage_pb2 import Slots
from memorystore_server.store.draft import Draft
from memorystore_server.store.log_reader import Stale, StoredLog
from memorystore_server.store.store import Store

log = logging.getLogger(__name__)

_AT_ONCE = 4
_MOST_FAILURES = 5  # Then it takes another write to try again.
_LONGEST_NAP = 5.0


class Summarizer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._written_meanwhile: set[Key] = set()
        # Each is called after every attempt, with "saved", "failed" or "dropped".
        self.on_attempt: list[Callable[[str], None]] = []

    async def run(self) -> None:
        """Work until cancelled."""
        self._store.writer.on_commit.append(self._consider)
        try:
            await asyncio.Future()
        finally:
            self._store.writer.on_commit.remove(self._consider)
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _consider(self, draft: Draft, change: Change, _writes: int) -> None:
        if draft.live and material.is_due(draft.live):
            if draft.key not in self._tasks:
                self._tasks[draft.key] = asyncio.create_task(self._work(draft.key))
            elif change.added:
                self._written_meanwhile.add(draft.key)

    async def _work(self, key: Key) -> None:
        failures = 0
        try:
            while failures < _MOST_FAILURES:
                self._written_meanwhile.discard(key)
                try:
                    if not await self._step(key) and key not in self._written_meanwhile:
                        return
                except (Outdated, Stale):
                    self._report("dropped")
                except (model.ModelFailed, StoreError) as error:
                    log.warning("no summary of conversation %a: %s", key.id, error)
                    self._report("failed")
                    failures += 1
        finally:
            del self._tasks[key]
            self._written_meanwhile.discard(key)

    async def _step(self, key: Key) -> bool:
        """Write one summary or wait a little for the turn to. Return False if none is due."""
        store = self._store
        async with self._turns:
            head, _, slots, _ = await store.engine.read(key, slots=True)
            state = State.if_live(head, store.defaults, now := store.clock.now())
            if not state or not material.is_due(state):
                return False
            if (wait := state.head.summary_work.not_before - now) <= 0:
                return await self._summarize(state, Slots.FromString(slots).summary.text)
        await asyncio.sleep(min(wait / SECOND, _LONGEST_NAP))
        return True

    async def _summarize(self, state: State, summary: str) -> bool:
        store, max_tokens = self._store, self._store.config.summarizer_max_tokens
        stored, after = StoredLog(store.engine, state), state.head.summary_through
        if not (through := await material.next_end(stored, state, max_tokens)):
            return False
        lease = Lease(store, state, summary)
        try:
            async for transcript in material.transcripts(stored, after, through, max_tokens):
                await lease.cover_one_request()
                summary = await model.summarize(store.config, summary, transcript)
            await lease.save(summary, through)
        except BaseException as error:
            with suppress(Outdated, StoreError):
                await lease.give_up(back_off=isinstance(error, model.ModelFailed))
            raise
        self._report("saved")
        return True

    def _report(self, outcome: str) -> None:
        for notify in self.on_attempt:
            notify(outcome)
