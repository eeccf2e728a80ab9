"""ForkConversation: copy a conversation, up to one of its messages, to a new id.

A commit covers one conversation only, so the source can be erased while it is being copied. The
order of the steps keeps its text from surviving that, even if this server crashes:

1. Commit a hidden head for the fork, with the owner and the origin but no text.
2. Read the source. If it is still there, an erasure has yet to remove it. The erasure will then
   look for forks of what it removed, and will find the head of step 1.
3. Copy the log, and the state if it is wanted, in small commits. Reveal the fork in the last one,
   which stores the receipt.

The fork is the source as it was in step 2. Appends to the source do not disturb the copy, and nor
do trims of what has been copied. After any other change to its log, or to state that is being
copied, the fork starts again.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Row, Span
from memorystore_server.errors import Overloaded, Reason, StoreError
from memorystore_server.model.access import Caller
from memorystore_server.model.head import Head
from memorystore_server.model.rows import size_of
from memorystore_server.model.slots import check_slots, parse_slots
from memorystore_server.model.storage_pb2 import PackedSlots
from memorystore_server.model.validation import check_at_least
from memorystore_server.operations.guarded_write import GuardedWrite
from memorystore_server.store.draft import Draft
from memorystore_server.store.log_reader import LogReader, Stale, check_rows
from memorystore_server.store.state_reader import StateReader, state_store_of, whole_state
from memorystore_server.store.store import Store
from memorystore_server.store.unfinished_fork import (
    COMMIT_BYTES,
    COMMIT_ROWS,
    Displaced,
    UnfinishedFork,
    wait_for_other_fork,
)

# A fork of less than this is small, and does not wait for large ones.
_SMALL_ROWS = 1024
_SMALL_BYTES = 1 << 20
_MOST_ATTEMPTS = 8
# Once this many attempts have failed because the source changed, its writes wait for the copy.
_ATTEMPTS_BESIDE_WRITES = 2
_LONGEST_HOLD_SECONDS = 30


async def fork_conversation(
    store: Store, caller: Caller, request: api.ForkConversationRequest
) -> api.ForkConversationResponse:
    fork, source_changes = _Fork(store, caller, request), 0
    for _ in range(_MOST_ATTEMPTS):
        try:
            await fork.attempt(holds_source=source_changes >= _ATTEMPTS_BESIDE_WRITES)
        except Stale:
            source_changes += 1
        except Displaced:
            await wait_for_other_fork(store, fork.key)
        else:
            return fork.response
    raise Overloaded("other writes keep interrupting the fork; try again later")


class _Fork:
    """One call of ForkConversation."""

    def __init__(self, store: Store, caller: Caller, request: api.ForkConversationRequest) -> None:
        self._store = store
        self._caller = caller
        self._write = GuardedWrite(store, caller, request, has_etag=False)
        self._source_key = caller.key(request.source_conversation_id, "source_conversation_id")
        check_at_least("through_sequence", request.through_sequence, 0)
        self._through = MAX_SEQUENCE
        if request.HasField("through_sequence"):
            self._through = min(request.through_sequence, MAX_SEQUENCE)
        self._with_state = request.with_state
        if request.with_state:
            caller.check_may_reach_state()
            state_store_of(store.engine)
        self.key = self._write.key
        self.response = api.ForkConversationResponse()

    async def attempt(self, *, holds_source: bool) -> None:
        """Make the fork and fill in the response, or raise `Stale` or `Displaced`.

        The turns bound the memory that forks use, because a fork that waits holds no messages.
        """
        if await self._write.is_retry(_check_id_is_free, self.response.conversation):
            return
        async with self._store.small_forks.take(self._caller):
            source, is_small = await self._measure_source()
            if is_small:
                await self._make(source, holds_source)
                return
        async with self._store.large_forks.take(self._caller):
            await self._make(source, holds_source)

    async def _measure_source(self) -> tuple[Head, bool]:
        """Return the source's head, and whether the fork is small. A head tells no sizes."""
        span = Span(0, self._through, _SMALL_ROWS, _SMALL_BYTES)
        record, rows, slots, _ = await self._store.engine.read(self._source_key, span, slots=True)
        if (source := self._store.visible_head(self._caller, record)) is None:
            raise StoreError(
                Reason.CONVERSATION_NOT_FOUND, "source_conversation_id is unknown or has expired"
            )
        has_state = self._with_state and source.data.state_revision
        return source, not has_state and _is_within(span, rows, slots)

    async def _make(self, source: Head, holds_source: bool) -> None:
        fork, is_finished = UnfinishedFork(self._store, self.key), False
        try:
            await fork.begin(source)
            async with _writes_held(self._store, source.key) if holds_source else nullcontext():
                is_finished = await self._copy(source, fork)
        finally:
            if not is_finished:
                fork.discard()

    async def _copy(self, expected: Head, fork: UnfinishedFork) -> bool:
        """Copy the source. Return False if a retry of this call has finished its own copy first."""
        engine, span = self._store.engine, Span(0, self._through, COMMIT_ROWS, COMMIT_BYTES)
        record, rows, stored_slots, _ = await engine.read(self._source_key, span, slots=True)
        source = self._store.visible_head(self._caller, record)
        if source is None or (source.log_id, source.owner) != (expected.log_id, expected.owner):
            raise Stale
        check_rows(source, span, rows)
        slots = self._slots_to_copy(source, stored_slots)
        if self._with_state:
            state = StateReader(engine, source).pages(whole_state(COMMIT_ROWS, COMMIT_BYTES))
            async for records in state:
                await fork.add_state(records)
        if not _is_within(span, rows, stored_slots):
            pages, rows = LogReader(engine, source).pages(span, first=rows), []
            async for page in pages:
                await fork.add(page)
        is_finished = False

        async def finish(draft: Draft) -> None:
            nonlocal is_finished
            fork.finish(draft, source, rows, slots)
            is_finished = True

        await self._write.run(finish, self.response.conversation)
        return is_finished

    def _slots_to_copy(self, source: Head, stored: bytes) -> PackedSlots:
        slots = parse_slots(PackedSlots, stored)
        check_slots(source, slots)
        if source.data.summary_through > self._through:
            slots.ClearField("summary")
            slots.summary_tokens = 0
        return slots


def _check_id_is_free(draft: Draft) -> None:
    if draft.live:
        raise StoreError(Reason.CONVERSATION_EXISTS, "conversation_id is in use; fork to a new id")


def _is_within(span: Span, rows: list[Row], slots: bytes) -> bool:
    """Tell whether a read has given all of its span, and stays within its limits with the slots."""
    return len(rows) < span.limit and size_of(rows) + len(slots) < span.max_bytes


@asynccontextmanager
async def _writes_held(store: Store, key: Key) -> AsyncIterator[None]:
    """Have this process's writes to a conversation wait, by taking a place in its write queue."""
    is_held, is_released = asyncio.Event(), asyncio.Event()

    async def hold(_draft: Draft, _receipts: object) -> None:
        is_held.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(is_released.wait(), _LONGEST_HOLD_SECONDS)

    write = store.writes.submit(key, hold)
    write.add_done_callback(lambda _: is_held.set())
    try:
        await is_held.wait()
        if write.done():
            write.result()  # The write could not start, and this raises its error.
        yield
    finally:
        is_released.set()
        write.cancel()
