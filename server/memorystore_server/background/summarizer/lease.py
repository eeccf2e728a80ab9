"""One process's turn at summarising a conversation. It lives in the head, and changes no etag."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from memorystore_server.model.clock import SECOND, microseconds
from memorystore_server.model.head import State
from memorystore_server.operations.summaries import put_summary
from memorystore_server.store.draft import Draft
from memorystore_server.store.store import Store

Result = TypeVar("Result")

_MARGIN = 10 * SECOND
_FIRST_BACKOFF, _LONGEST_BACKOFF = SECOND // 2, 600 * SECOND


class Outdated(Exception):
    """The conversation has changed so that the summary in progress is of no use."""


class Lease:
    """Holds while the log only grows, and the summary stays the one in `state`."""

    def __init__(self, store: Store, state: State, summary: str) -> None:
        self._store = store
        self._state = state
        self._summary = summary
        self._until = state.head.summary_work.not_before
        self._length = microseconds(store.config.summarizer_timeout) + _MARGIN
        self._is_taken = False

    async def cover_one_request(self) -> None:
        async def extend(draft: Draft) -> int:
            await self._check_material(draft)
            return self._set(draft, draft.now + self._length)

        self._until = await self._if_held(extend)
        self._is_taken = True

    async def save(self, text: str, through: int) -> None:
        async def put(draft: Draft) -> None:
            await self._check_material(draft)
            await put_summary(draft, text, through, self._state.etag)
            draft.state.head.ClearField("summary_work")
            draft.mark_changed(visibly=False)

        await self._if_held(put)

    async def give_up(self, *, back_off: bool) -> None:
        async def release(draft: Draft) -> None:
            work, wait = draft.state.head.summary_work, 0
            if back_off:
                wait = min(_FIRST_BACKOFF << min(work.attempts, 20), _LONGEST_BACKOFF)
                work.attempts += 1
            self._set(draft, draft.now + wait)

        if self._is_taken:
            await self._if_held(release)

    async def _if_held(self, apply: Callable[[Draft], Awaitable[Result]]) -> Result:
        async def decide(draft: Draft, _receipts: object) -> Result:
            live = draft.live
            if not live or live.log != self._state.log:
                raise Outdated
            if live.head.summary_work.not_before != self._until:
                raise Outdated
            return await apply(draft)

        return await self._store.writer.submit(self._state.key, decide)

    async def _check_material(self, draft: Draft) -> None:
        head, then = draft.state.head, self._state.head
        if (head.epoch, head.summary_through) != (then.epoch, then.summary_through):
            raise Outdated
        if (await draft.slots()).summary.text != self._summary:
            raise Outdated

    @staticmethod
    def _set(draft: Draft, not_before: int) -> int:
        draft.state.head.summary_work.not_before = not_before
        draft.mark_changed(visibly=False)
        return not_before
