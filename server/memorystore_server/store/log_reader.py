"""Reading more of a log than came with its head."""

from collections.abc import AsyncIterator, Iterable
from itertools import groupby

from memorystore_server.engines.protocol import Engine, Row, Span
from memorystore_server.model.etag import Etag
from memorystore_server.model.head import State
from memorystore_server.model.rows import STARTS_TURN, Entry, entries_of
from memorystore_server.model.storage_pb2 import Head

_FIRST_ROWS, _MOST_ROWS, _MAX_BYTES = 8, 1024, 4 << 20


class Stale(Exception):
    """The log was rewritten or trimmed since its head was read. Start again."""


class StoredLog:
    """The log as it was in one state. Later appends are not seen and do no harm."""

    def __init__(self, engine: Engine, state: State) -> None:
        self._engine = engine
        self._key = state.key
        self._seen = state.etag
        self._has_gaps = state.has_gaps

    async def read(self, span: Span) -> list[Row]:
        head, rows, _, _ = await self._engine.read(self._key, span)
        if head is None or (Head.FromString(head.data).epoch, head.floor) != self._seen[:2]:
            raise Stale
        return rows

    async def scan(
        self, after: int, through: int, *, newest_first: bool = False
    ) -> AsyncIterator[Entry]:
        """Yield the entries with `after < sequence <= through`, reading more as more are used."""
        after, through = max(after, self._seen.floor - 1), min(through, self._seen.sequence)
        limit = _FIRST_ROWS
        while after < through:
            rows = await self.read(Span(after, through, limit, _MAX_BYTES, newest_first))
            if not rows:
                return
            for entry in entries_of(rows):
                yield entry
            if newest_first:
                through = rows[-1][0] - 1
            else:
                after = rows[-1][0]
            limit = min(limit * 4, _MOST_ROWS)

    async def get(self, sequence: int) -> Entry | None:
        found = [entry async for entry in self.scan(sequence - 1, sequence)]
        return found[0] if found else None

    async def has_turn_start(self, after: int, through: int) -> bool:
        async for entry in self.scan(after, through):
            if entry.flags & STARTS_TURN:
                return True
        return False

    async def among(self, sequences: Iterable[int]) -> list[int]:
        """Return those of the sequences that are stored, in ascending order."""
        wanted = {at for at in sequences if self._seen.floor <= at <= self._seen.sequence}
        if not self._has_gaps:
            return sorted(wanted)
        found = []
        for _, group in groupby(sorted(wanted), lambda at: at // _MOST_ROWS):
            near = list(group)
            found += [entry.sequence async for entry in self.scan(near[0] - 1, near[-1])]
        return [at for at in found if at in wanted]

    async def count(self, after: int, through: int) -> int:
        if not self._has_gaps:
            return max(0, min(through, self._seen.sequence) - max(after, self._seen.floor - 1))
        count = 0
        async for _ in self.scan(after, through):
            count += 1
        return count

    async def nth(self, n: int, *, newest_first: bool = False) -> int:
        """Return the sequence that has `n` messages between it and that end. It must exist."""
        if not self._has_gaps:
            return self._seen.sequence - n if newest_first else self._seen.floor + n
        async for entry in self.scan(0, self._seen.sequence, newest_first=newest_first):
            if (n := n - 1) < 0:
                return entry.sequence
        raise Stale

    async def grew_from(self, etag: Etag) -> bool:
        """Tell whether only appends and trims lie between that etag and this state."""
        seen = self._seen
        if etag.epoch != seen.epoch or etag.floor > seen.floor:
            return False
        if etag.sequence < seen.floor:
            return True
        if etag.sequence == seen.sequence:
            return etag.stamp == seen.stamp
        # A restored backup has the epoch of the future that it lost, and reuses its sequences.
        entry = await self.get(etag.sequence)
        return entry is not None and entry.stamp == etag.stamp
