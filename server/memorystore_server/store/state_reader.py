"""Reading a conversation's state in several steps, while others may be writing to it."""

from collections.abc import AsyncIterator, Sequence

from memorystore_server.engines.protocol import (
    Engine,
    StateReading,
    StateRecord,
    StateSpan,
    StateStore,
)
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.head import Head, data_of
from memorystore_server.model.state import ABOVE_ANY_TEXT
from memorystore_server.store.log_reader import Stale

# One read asks an engine for at most this many records.
RECORDS_PER_READ = 1000
_ANY_SIZE = 2**40


def has_state_store(engine: Engine) -> bool:
    return getattr(engine, "state_store", None) is not None


def state_store_of(engine: Engine) -> StateStore:
    """Return an engine's `StateStore`, or refuse the call that needs it."""
    found: StateStore | None = getattr(engine, "state_store", None)
    if found is None:
        raise StoreError(
            Reason.ENGINE_LACKS_FEATURE,
            "this server's database engine keeps no state; upgrade the engine or its schema",
        )
    return found


def whole_state(limit: int, max_bytes: int) -> StateSpan:
    """Return the span whose first read gives the first page of all entries."""
    return StateSpan(b"", ABOVE_ANY_TEXT, limit, max_bytes)


def is_cut_short(span: StateSpan, records: Sequence[StateRecord]) -> bool:
    """Tell whether a read stopped at one of its limits, so that more records may follow."""
    return len(records) >= span.limit or size_of(records) >= span.max_bytes


def size_of(records: Sequence[StateRecord]) -> int:
    return sum(record.size for record in records)


class StateReader:
    """Reads a conversation's state as it was when `head` was read.

    Each read also fetches the current head, and raises `Stale` if the state has changed since.
    Changes to the log do no harm.
    """

    def __init__(self, engine: Engine, head: Head) -> None:
        self._engine = engine
        self._key = head.key
        # If this is 0, the conversation has never had state, and nothing needs to be read.
        self._revision = head.data.state_revision

    async def pages(self, span: StateSpan) -> AsyncIterator[list[StateRecord]]:
        """Yield all records of a span, in pages that each keep to the span's limits."""
        while self._revision:
            records = self._checked(await state_store_of(self._engine).scan(self._key, span))
            if records:
                yield records
            if not is_cut_short(span, records):
                return
            span = span.beyond(records[-1].name)

    async def without_values(self, names: Sequence[bytes]) -> list[StateRecord]:
        """Return the records of those names that exist."""
        found: list[StateRecord] = []
        for start in range(0, len(names) if self._revision else 0, RECORDS_PER_READ):
            some = names[start : start + RECORDS_PER_READ]
            store = state_store_of(self._engine)
            found += self._checked(await store.get(self._key, some, _ANY_SIZE, with_values=False))
        return found

    async def names_beginning(self, prefix: bytes, most: int) -> list[bytes]:
        """Return the names with a prefix, in order. Stop once there are more than `most`."""
        span = StateSpan(
            prefix, prefix + ABOVE_ANY_TEXT, RECORDS_PER_READ, _ANY_SIZE, with_values=False
        )
        names: list[bytes] = []
        async for records in self.pages(span):
            names += [record.name for record in records]
            if len(names) > most:
                break
        return names

    def _checked(self, reading: StateReading) -> list[StateRecord]:
        if reading.head is None or data_of(reading.head).state_revision != self._revision:
            raise Stale
        return reading.records
