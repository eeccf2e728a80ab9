"""Reading a log in several steps, while others may be writing to it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from itertools import groupby
from typing import Self

from memorystore_server.engines.protocol import Engine, Row, Span
from memorystore_server.errors import DataDamaged
from memorystore_server.model.etag import Etag
from memorystore_server.model.head import Head, data_of
from memorystore_server.model.rows import HEADER_BYTES, STARTS_TURN, Entry, entries_of

# Most scans stop after a few rows, so the first read is small and each further one is larger.
_FIRST_READ_ROWS = 8
_MOST_READ_ROWS = 1024
_MOST_READ_BYTES = 1 << 20


class Stale(Exception):
    """The conversation has changed since its head was read. Read the head again and start over."""


def check_rows(head: Head, span: Span, rows: list[Row]) -> None:
    """Raise `DataDamaged` if the rows that a read of `span` gave are not all that `head` counts.

    A database can lose rows and keep their head, as Redis does when it evicts a key. The head does
    not say where a log's gaps are, but it does say that the oldest and the newest message are
    stored, and how many sequences between the two are not.
    """
    _check_rows(head.floor, head.data.last_sequence, head.data.message_count, span, rows)


def _check_rows(floor: int, newest: int, count: int, span: Span, rows: list[Row]) -> None:
    low, high = max(span.after + 1, floor), min(span.through, newest)
    if low > high or span.limit <= 0 or span.max_bytes <= 0:
        return
    sizes = [len(data) for _, data in rows]
    if min(sizes, default=HEADER_BYTES) < HEADER_BYTES:
        raise DataDamaged("a message cannot be parsed")
    if len(rows) >= span.limit or sum(sizes) >= span.max_bytes:
        # The read stopped at a limit, so it says nothing about what lies beyond its last row.
        reached, _ = rows[-1]
        low, high = (max(low, reached), high) if span.newest_first else (low, min(high, reached))
    lowest, highest = sorted((rows[0][0], rows[-1][0])) if rows else (high + 1, low - 1)
    lacks_an_end = low == floor < lowest or highest < high == newest
    absent_here, absent_in_all = high - low + 1 - len(rows), newest - floor + 1 - count
    if lacks_an_end or absent_here > absent_in_all:
        raise _rows_missing()


def _rows_missing() -> DataDamaged:
    return DataDamaged("some of its messages are missing")


class LogReader:
    """Reads a conversation's log as it was when `head` was read.

    An engine offers no transaction that spans several reads. So each read also fetches the current
    head, and raises `Stale` if the log was rewritten in the meantime, or if rows that the read asks
    for were trimmed. Appends do no harm, because the reader stops at the newest message that `head`
    knew of. If rows are missing for any other reason, it raises `DataDamaged`.
    """

    def __init__(self, engine: Engine, head: Head) -> None:
        self._engine = engine
        self._key = head.key
        # A draft goes on to change its head, so the reader keeps the numbers that it started with.
        self._seen = head.etag
        self._count = head.data.message_count
        # Without gaps the sequences are consecutive, so most questions need no read at all.
        self._has_gaps = head.has_gaps

    async def read(self, span: Span) -> list[Row]:
        record, rows, _, _ = await self._engine.read(self._key, span)
        if record is None:
            raise Stale
        seen, data = self._seen, data_of(record)
        is_trimmed = record.floor > max(span.after + 1, seen.floor)
        # A restore from backup keeps the epoch, but takes the log back to an earlier state.
        is_restored = record.floor < seen.floor or data.issued_sequence < seen.sequence
        if data.epoch != seen.epoch or is_trimmed or is_restored:
            raise Stale
        _check_rows(seen.floor, seen.sequence, self._count, span, rows)
        return rows

    def pages(self, span: Span, *, first: list[Row] | None = None, most_rows: int = 0) -> "Pages":
        """Return all rows of a span, in pages that each keep to the span's limits.

        `first` is the first page, if the caller has read it together with the head. With
        `most_rows`, the limit on rows grows from page to page, up to that number.
        """
        floor, newest = self._seen.floor, self._seen.sequence
        span = span._replace(after=max(span.after, floor - 1), through=min(span.through, newest))
        gap_count = newest - floor + 1 - self._count
        return Pages(self, span, first, max(most_rows, span.limit), gap_count)

    async def scan(
        self, after: int, through: int, *, newest_first: bool = False
    ) -> AsyncIterator[Entry]:
        """Yield the entries with `after < sequence <= through`, reading them as they are needed."""
        span = Span(after, through, _FIRST_READ_ROWS, _MOST_READ_BYTES, newest_first)
        async for rows in self.pages(span, most_rows=_MOST_READ_ROWS):
            for entry in entries_of(rows):
                yield entry

    async def get(self, sequence: int) -> Entry | None:
        found = [entry async for entry in self.scan(sequence - 1, sequence)]
        return found[0] if found else None

    async def has_turn_start(self, after: int, through: int) -> bool:
        async for entry in self.scan(after, through):
            if entry.flags & STARTS_TURN:
                return True
        return False

    async def stored_among(self, sequences: Iterable[int]) -> list[int]:
        """Return those of the given sequences that are stored, in ascending order."""
        wanted = {at for at in sequences if self._seen.floor <= at <= self._seen.sequence}
        if not self._has_gaps:
            return sorted(wanted)
        found = []
        # Sequences that lie close together are checked by one scan, and the rest is skipped.
        for _, group in groupby(sorted(wanted), lambda at: at // _MOST_READ_ROWS):
            near = list(group)
            entries = self.scan(near[0] - 1, near[-1])
            found += [entry.sequence async for entry in entries if entry.sequence in wanted]
            await asyncio.sleep(0)
        return found

    async def count(self, after: int, through: int) -> int:
        """Count the messages with `after < sequence <= through`."""
        if not self._has_gaps:
            return max(0, min(through, self._seen.sequence) - max(after, self._seen.floor - 1))
        count = 0
        async for _ in self.scan(after, through):
            count += 1
        return count

    async def sequence_at(self, index: int, *, newest_first: bool = False) -> int:
        """Return the sequence of the message at an index, where 0 is the oldest (or the newest).

        The index must be below the log's message count.
        """
        if not self._has_gaps:
            return self._seen.sequence - index if newest_first else self._seen.floor + index
        async for entry in self.scan(0, self._seen.sequence, newest_first=newest_first):
            if (index := index - 1) < 0:
                return entry.sequence
        raise _rows_missing()

    async def grew_from(self, etag: Etag, *, labels_may_differ: bool = False) -> bool:
        """Tell whether the log was only appended to and trimmed since it had an earlier etag."""
        seen = self._seen
        if etag.content_epoch != seen.content_epoch or etag.floor > seen.floor:
            return False
        if etag.epoch != seen.epoch and not labels_may_differ:
            return False
        if etag.sequence < seen.floor:
            return True  # All that the etag's holder has seen was trimmed since.
        # An equal epoch is not yet proof. If the database was restored from a backup, the messages
        # after the backup were lost, and others have taken their sequences in the same epoch. So
        # check by its stamp that the newest message that the holder has seen is the stored one.
        if etag.sequence == seen.sequence:
            return etag.stamp == seen.stamp
        entry = await self.get(etag.sequence)
        return entry is not None and entry.stamp == etag.stamp


class Pages:
    """An iterator over a span of a log, one read at a time. `LogReader.pages` makes it."""

    def __init__(
        self, log: LogReader, span: Span, first: list[Row] | None, most_rows: int, gap_count: int
    ) -> None:
        self._log = log
        self._unread = span
        self._first = first
        self._most_rows = most_rows
        # How many more sequences may turn out to have no row, before rows must have been lost.
        self._gaps_left = gap_count
        self._has_begun = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Row]:
        after, through, limit, max_bytes, newest_first = span = self._unread
        if after >= through:
            raise StopAsyncIteration
        if self._has_begun:
            await asyncio.sleep(0)  # An engine may answer without ever letting other tasks run.
        rows = self._first or await self._log.read(span)
        self._first, self._has_begun = None, True
        if not rows:
            after = through
        elif newest_first:
            through = rows[-1][0] - 1
        else:
            after = rows[-1][0]
        passed = (after - span.after) + (span.through - through)
        self._gaps_left -= passed - len(rows)
        if self._gaps_left < 0:
            raise _rows_missing()
        limit = min(limit * 4, self._most_rows)
        self._unread = Span(after, through, limit, max_bytes, newest_first)
        if not rows:
            raise StopAsyncIteration
        return rows
