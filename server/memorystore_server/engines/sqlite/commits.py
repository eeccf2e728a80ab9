"""Sorts commits by what they cost, and applies those that arrive together in one transaction."""

from contextlib import suppress
from dataclasses import replace

import apsw

from memorystore_server.engines.batching import BATCH_BYTES, SMALL_BYTES, Batcher, size_of
from memorystore_server.engines.protocol import Change
from memorystore_server.engines.sqlite import state
from memorystore_server.engines.sqlite.sessions import WriteSession
from memorystore_server.engines.sqlite.tables import Tables
from memorystore_server.errors import StorageFull

# A row takes about as long to write as this many bytes do.
_BYTES_PER_ROW = 1024
# A record of state is two rows, and usually replaces two.
_ROWS_PER_STATE_RECORD = 4
# The cost of a change that is too large to share a transaction, or to run on the event loop.
_TOO_LARGE = BATCH_BYTES + 1


class Commits:
    """Commits changes in two lanes, so that a small change waits for one large batch at most.

    `inline_reader` is a connection that the event loop may use, if the database has one.
    """

    def __init__(self, writer: WriteSession, inline_reader: Tables | None) -> None:
        self._writer = writer
        self._inline_reader = inline_reader
        self._small = Batcher(self._commit_together)
        self._large = Batcher(self._commit_in_turn)
        # How many transactions have been started.
        self.count = 0

    async def commit(self, change: Change) -> bool:
        change = _leaving_dead_rows(change)
        cost = self._cost_of(change)
        lane = self._small if cost <= SMALL_BYTES else self._large
        try:
            return await lane.submit((change, cost), cost)
        except StorageFull:
            if not _is_removal(change):
                raise
            return await self._writer.write(_apply, change, is_removal=True)

    def _cost_of(self, change: Change) -> int:
        """Estimate in bytes what a change writes. Old data counts too, as it is overwritten."""
        rows = len(change.added) + len(change.edited)
        for first, last in change.erased:
            rows += last - first + 1
        if change.removed_state and any(first != last for first, last in change.removed_state):
            return _TOO_LARGE  # A range of names does not say how many records it holds.
        rows += _ROWS_PER_STATE_RECORD * (len(change.written_state) + len(change.removed_state))
        cost = size_of(change) + rows * _BYTES_PER_ROW
        overwrites = change.erased or change.edited or change.slots is not None or not change.after
        if not (change.before and overwrites and self._inline_reader) or cost > BATCH_BYTES:
            return cost
        # Another snapshot than the commit's is good enough: if the two differ, the commit fails.
        with suppress(apsw.Error):
            return cost + self._inline_reader.overwritten_bytes(change.before.log, change)
        return _TOO_LARGE

    async def _commit_in_turn(self, batch: list[tuple[Change, int]]) -> list[bool]:
        async with self._writer.long_turn():
            return await self._commit_together(batch)

    async def _commit_together(self, batch: list[tuple[Change, int]]) -> list[bool]:
        """Apply a batch of changes in one transaction, and return whether each was applied."""
        self.count += 1
        inline = self._inline_reader and sum(cost for _, cost in batch) <= BATCH_BYTES
        write = self._writer.write_inline if inline else self._writer.write_now
        return await write(lambda tables: [_apply(tables, change) for change, _ in batch])


def _apply(tables: Tables, change: Change) -> bool:
    is_applied = tables.apply(change)
    if is_applied and change.touches_state:
        state.apply(tables, change)
    return is_applied


def _leaving_dead_rows(change: Change) -> Change:
    """Leave to `purge` the erased rows that no read returns anyway, since they may be large.

    Those are the rows below the new floor, and all rows of a log that is deleted or replaced.
    """
    before, after = change.before, change.after
    if not (before and change.erased):
        return change
    live, dead_through = [], change.discarded_through
    for first, last in change.erased:
        if after and after.log == before.log and last >= after.floor:
            live.append((first, last))
        else:
            dead_through = max(dead_through, last)
    return replace(change, erased=live, discarded_through=dead_through)


def _is_removal(change: Change) -> bool:
    """Tell whether a change deletes a conversation, or removes from one and stores nothing."""
    if change.added or change.edited or change.written_state or not change.before:
        return False
    return bool(
        not change.after or change.erased or change.discarded_through or change.removed_state
    )
