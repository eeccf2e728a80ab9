"""The SQL for conversations' state, and the `StateStore` that runs its reads.

A record's name and tag are in the table `state`, and its value is in `state_values`. So listing
keys, and moving a record out of the way, cost the same however large its value is.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from memorystore_server.engines.protocol import Change, Key, StateReading, StateRecord, StateSpan
from memorystore_server.engines.sqlite.readers import Readers
from memorystore_server.engines.sqlite.tables import Tables, TooLarge

# In the table `discarded`, this takes the place of a sequence to say that a log's state is dead.
DEAD_STATE = 0
# A commit overwrites up to this much of each range that it removes, and else leaves it to `purge`.
_MOST_DELETED_BYTES = 16 << 10
# The most records that a read on the event loop may ask for.
_INLINE_RECORDS = 256


class SqliteStateStore:
    def __init__(self, readers: Readers) -> None:
        self._readers = readers

    async def get(
        self, key: Key, names: Sequence[bytes], max_bytes: int, *, with_values: bool = True
    ) -> StateReading:
        is_few = len(names) <= _INLINE_RECORDS
        return await self._readers.read(
            _get, key, names, max_bytes, with_values, has_few_rows=is_few
        )

    async def scan(self, key: Key, span: StateSpan) -> StateReading:
        return await self._readers.read(
            _scan, key, span, has_few_rows=span.limit <= _INLINE_RECORDS
        )


def _get(
    tables: Tables, key: Key, names: Sequence[bytes], max_bytes: int, with_values: bool, room: int
) -> StateReading:
    if (head := tables.read(key, None, False, (), room).head) is None:
        return StateReading(None, [])
    query = f"{_select(tables, with_values)} AND name = ?3"
    rows = (
        row for name in names for row in tables.execute(query, (room, head.log, name)).fetchall()
    )
    return StateReading(head, _records_of(rows, max_bytes, room))


def _scan(tables: Tables, key: Key, span: StateSpan, room: int) -> StateReading:
    if (head := tables.read(key, None, False, (), room).head) is None:
        return StateReading(None, [])
    rows = tables.execute(
        f"{_select(tables, span.with_values)} AND name >= ?3 AND name < ?4"
        f" ORDER BY name {'DESC' if span.descending else 'ASC'} LIMIT +?5",
        (room, head.log, span.start, span.stop, span.limit),
    )
    return StateReading(head, _records_of(rows, span.max_bytes, room))


def _select(tables: Tables, with_values: bool) -> str:
    """Begin a query for the records of the log ?2. A value above ?1 bytes is given as NULL."""
    t = tables.name
    loaded = f"iif(size <= ?1, (SELECT data FROM {t}_state_values WHERE id = value_id), NULL)"
    value = loaded if with_values else "x''"
    return f"SELECT name, tag, {value} FROM {t}_state WHERE log = ?2"


def _records_of(rows: Any, max_bytes: int, room: int) -> list[StateRecord]:
    records, size = [], 0
    with closing(rows):
        for row in rows:
            if row[2] is None:
                raise TooLarge
            records.append(record := StateRecord(*row))
            size += record.size
            if size > room:
                raise TooLarge
            if size >= max_bytes:
                break
    return records


def apply(tables: Tables, change: Change) -> None:
    """Write what a change does to state. `Tables.apply` must have accepted the change."""
    t, execute = tables.name, tables.execute
    before, after = change.before, change.after
    if before and change.discards_state:
        tables.discard(before.log, DEAD_STATE)
    if not after:
        return
    for first, last in change.cleared_state():
        _remove(tables, after.log, first, last)
    for name, tag, value in change.written_state:
        execute(f"INSERT INTO {t}_state_values VALUES (NULL, ?)", (value,))
        execute(
            f"INSERT INTO {t}_state VALUES (?, ?, ?, ?, last_insert_rowid())",
            (after.log, name, tag, len(value)),
        )


def _remove(tables: Tables, log_id: bytes, first: bytes, last: bytes) -> None:
    """Delete a range of records or, if it is large, move it to a dead log that has no head."""
    state, within = f"{tables.name}_state", "WHERE log = ? AND name BETWEEN ? AND ?"
    bounds = log_id, first, last
    size = tables.execute(f"SELECT sum(size) FROM {state} {within}", bounds).get
    if size is None:
        return
    if size <= _MOST_DELETED_BYTES:
        tables.execute(f"DELETE FROM {state} {within}", bounds)
    else:
        dead_log_id = os.urandom(len(log_id))
        tables.execute(f"UPDATE {state} SET log = ? {within}", (dead_log_id, *bounds))
        tables.discard(dead_log_id, DEAD_STATE)
