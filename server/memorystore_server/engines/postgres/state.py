"""PostgreSQL's `StateStore`, which calls the functions in state.sql."""

import os
from collections.abc import Sequence

from memorystore_server.engines.postgres.connection import Database
from memorystore_server.engines.postgres.records import Composite, head_from
from memorystore_server.engines.protocol import Change, Key, StateReading, StateRecord, StateSpan

# A purge step ends with the record that reaches either of these.
_PURGED_RECORDS = 1000
_PURGED_BYTES = 4 << 20


class PostgresStateStore:
    def __init__(self, database: Database, table_name: str) -> None:
        self._database = database
        self._name = table_name

    async def get(
        self, key: Key, names: Sequence[bytes], max_bytes: int, *, with_values: bool = True
    ) -> StateReading:
        return await self._read(key, max_bytes, with_values, list(names), None, None, None, None)

    async def scan(self, key: Key, span: StateSpan) -> StateReading:
        start, stop, limit, max_bytes, descending, with_values = span
        return await self._read(key, max_bytes, with_values, None, start, stop, limit, descending)

    async def _read(self, key: Key, *arguments: object) -> StateReading:
        found = await self._database.fetch(
            f"SELECT * FROM {self._name}_read_state($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            key.tenant.encode(),
            key.id.encode(),
            *arguments,
        )
        if not found:
            return StateReading(None, [])
        [(head, records)] = found
        return StateReading(head_from(head), [StateRecord(*each) for each in records])

    async def purge(self) -> bool:
        [(has_worked,)] = await self._database.fetch(
            f"SELECT {self._name}_purge_state($1, $2)", _PURGED_RECORDS, _PURGED_BYTES
        )
        return bool(has_worked)


def state_composite_of(change: Change) -> Composite:
    """Return what a change does to state, as a value of the SQL type `{t}_state_change`."""
    removed, written = change.cleared_state(), list(change.written_state)
    return change.discards_state, os.urandom(16), removed or None, written or None
