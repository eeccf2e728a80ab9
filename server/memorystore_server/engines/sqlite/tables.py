"""The SQL behind each engine method.

Queries here and in `text_index.py` use three SQLite idioms:

- `LIMIT +?` hides the limit's value from the query planner. With a plain `LIMIT ?`, SQLite compiles
  the statement again every time a value is bound.
- `CROSS JOIN` is an inner join whose left table is always the outer loop.
- `octet_length(data)` does not load the data, so a query can ask for its size and skip it if large.
"""

import json
import os
from collections.abc import Sequence
from typing import Any

import apsw

from memorystore_server.engines.protocol import (
    Change,
    HeadRecord,
    Key,
    Position,
    Reading,
    Row,
    Span,
)

# The columns that `head_from` expects, for a query that gives the conversations table the alias
# `c`.
HEAD_COLUMNS = (
    "c.tenant, c.id, c.version, c.log, c.floor, c.owner, c.active_time, c.expire_time, c.data"
)
# The most receipts that one clean-up transaction deletes.
_DROP_RECEIPTS = 500
# A thread waits for Python's global lock after each statement, so rows are inserted many at a time.
_ROWS_PER_INSERT = 200
# A commit leaves it to `purge` to overwrite an erased row that is larger than this.
_LARGE_ROW_BYTES = 8 << 10


class TooLarge(Exception):
    """A read was given up, because it would return more bytes than it has room for."""


def head_from(columns: Sequence[Any]) -> HeadRecord:
    return HeadRecord(Key(columns[0], columns[1]), *columns[2:])


class Tables:
    """Runs the engine's queries on one connection.

    The methods block, and the caller must have begun a transaction. Those named after a method of
    `Engine` are specified in `protocol.py`. Those that take `room` raise `TooLarge` rather than
    return more than that many bytes.
    """

    def __init__(self, connection: apsw.Connection, table_name: str) -> None:
        self.connection = connection
        self.name = table_name
        self.execute: Any = connection.execute
        self._head_query = f"SELECT {HEAD_COLUMNS} FROM {table_name}_conversations c"
        # A condition on messages. Its values are a JSON array of [first, last], and a log id.
        self._in_ranges = (
            f"rank IN (SELECT m.rank FROM json_each(?) r CROSS JOIN {table_name}_messages m"
            " ON m.log = ? AND m.sequence BETWEEN r.value ->> 0 AND r.value ->> 1)"
        )

    def read(
        self, key: Key, span: Span | None, slots: bool, receipts: Sequence[bytes], room: int
    ) -> Reading:
        t, execute = self.name, self.execute
        found = {}
        for receipt in receipts:
            data = execute(f"SELECT data FROM {t}_receipts WHERE id = ?", (receipt,)).get
            if data is not None:
                found[receipt] = data
        columns = execute(
            "SELECT version, log, floor, owner, active_time, expire_time, data,"
            " iif(?, (SELECT iif(octet_length(s.data) <= ?, s.data, 'too large')"
            f" FROM {t}_slots s WHERE s.log = c.log), NULL)"
            f" FROM {t}_conversations c WHERE tenant = ? AND id = ?",
            (slots, room, *key),
        ).get
        if columns is None:
            return Reading(None, [], b"", found)
        head, slot_data = HeadRecord(key, *columns[:-1]), columns[-1] or b""
        if isinstance(slot_data, str):
            raise TooLarge
        rows = self._read_rows(head, span, room - len(slot_data)) if span else []
        return Reading(head, rows, slot_data, found)

    def _read_rows(self, head: HeadRecord, span: Span, room: int) -> list[Row]:
        cursor = self.execute(
            f"SELECT sequence, iif(octet_length(data) <= ?, data, NULL) FROM {self.name}_messages"
            " WHERE log = ? AND sequence > ? AND sequence <= ?"
            f" ORDER BY sequence {'DESC' if span.newest_first else 'ASC'} LIMIT +?",
            (room, head.log, max(span.after, head.floor - 1), span.through, span.limit),
        )
        rows, size, max_bytes = [], 0, span.max_bytes
        try:
            for row in cursor:
                if row[1] is None or (size := size + len(row[1])) > room:
                    raise TooLarge
                rows.append(row)
                if size >= max_bytes:
                    break
        finally:
            cursor.close()
        return rows

    def overwritten_bytes(self, log_id: bytes, change: Change) -> int:
        """Return the size of the stored rows and slots that a change would delete or replace."""
        t, size = self.name, 0
        if change.slots is not None or not change.after:
            query = f"SELECT octet_length(data) FROM {t}_slots WHERE log = ?"
            size += self.execute(query, (log_id,)).get or 0
        if ranges := _overwritten_ranges(change):
            size += self.execute(
                f"SELECT total(octet_length(data)) FROM {t}_messages WHERE {self._in_ranges}",
                (json.dumps(ranges), log_id),
            ).get
        return int(size)

    def apply(self, change: Change) -> bool:
        """Apply a change and return True, or return False if its version or receipt check fails.

        Several changes share a transaction. Every check comes before the first write, so a refused
        change has nothing to roll back and needs no savepoint.
        """
        t, execute = self.name, self.execute
        for receipt in change.receipts:
            if execute(f"SELECT 1 FROM {t}_receipts WHERE id = ?", (receipt.id,)).get:
                return False
        if not self._swap_head(change):
            return False
        before, after = change.before, change.after
        if before:
            self._remove_rows(before.log, change)
            if not after or after.log != before.log:
                execute(f"DELETE FROM {t}_slots WHERE log = ?", (before.log,))
        if after:
            self._write_slots_and_rows(after.log, change)
        for receipt in change.receipts:
            execute(f"INSERT INTO {t}_receipts VALUES (?, ?, ?)", receipt)
        return True

    def _swap_head(self, change: Change) -> bool:
        """Compare-and-set the head. Return False if the stored version is not the expected one."""
        t, execute = self.name, self.execute
        before, after = change.before, change.after
        matches_before = "tenant = ? AND id = ? AND version = ?"
        if before and after and before.log == after.log:
            # The log id is unchanged, so it is left out of SET. SQLite rewrites the index entries
            # of every column that is assigned, even if the value is the same.
            execute(
                f"UPDATE {t}_conversations SET version = ?, floor = ?, owner = ?,"
                f" active_time = ?, expire_time = ?, data = ? WHERE {matches_before}",
                (after.version, *after[3:], *change.key, before.version),
            )
            return self.connection.changes() == 1
        # The conversation is being created, deleted, or replaced by one with a new log. (Or it has
        # no head before or after, and the change only writes receipts.)
        if self.versions([change.key]).get(change.key) != (before and before.version):
            return False
        if before:
            execute(f"DELETE FROM {t}_conversations WHERE log = ?", (before.log,))
        if after:
            execute(
                f"INSERT INTO {t}_conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*change.key, *after[1:]),
            )
        return True

    def _remove_rows(self, log_id: bytes, change: Change) -> None:
        t = self.name
        if change.erased:
            self._set_aside_large_rows(log_id, change.erased)
        # An edited row is deleted here and inserted again afterwards. That gives it a new rank, so
        # the search index picks up its new text.
        if ranges := _overwritten_ranges(change):
            self.execute(
                f"DELETE FROM {t}_messages WHERE {self._in_ranges}", (json.dumps(ranges), log_id)
            )
        if change.discarded_through:
            self.discard(log_id, change.discarded_through)

    def _set_aside_large_rows(self, log_id: bytes, ranges: Sequence[tuple[int, int]]) -> None:
        """Move large rows to a new log that has no head, and discard that log.

        Deleting a row overwrites all of its pages. Changing its log id rewrites only the first,
        because SQLite updates a row in place if its size stays the same.
        """
        dead_log_id = os.urandom(len(log_id))
        self.execute(
            f"UPDATE {self.name}_messages SET log = ?"
            f" WHERE {self._in_ranges} AND octet_length(data) > {_LARGE_ROW_BYTES}",
            (dead_log_id, json.dumps(ranges), log_id),
        )
        if self.connection.changes():
            self.discard(dead_log_id, max(last for _, last in ranges))

    def discard(self, log_id: bytes, through: int) -> None:
        self.execute(f"INSERT INTO {self.name}_discarded VALUES (?, ?)", (log_id, through))

    def _write_slots_and_rows(self, log_id: bytes, change: Change) -> None:
        t = self.name
        if change.slots:
            self.execute(f"REPLACE INTO {t}_slots VALUES (?, ?)", (log_id, change.slots))
        elif change.slots is not None:
            self.execute(f"DELETE FROM {t}_slots WHERE log = ?", (log_id,))
        rows = [(log_id, *row) for row in (*change.edited, *change.added)]
        insert, one_row = f"INSERT INTO {t}_messages VALUES ", "(NULL, ?, ?, ?)"
        whole = len(rows) - len(rows) % _ROWS_PER_INSERT
        for start in range(0, whole, _ROWS_PER_INSERT):
            values = [value for row in rows[start : start + _ROWS_PER_INSERT] for value in row]
            self.execute(insert + ", ".join([one_row] * _ROWS_PER_INSERT), values)
        if rest := rows[whole:]:
            self.connection.executemany(insert + one_row, rest)

    def versions(self, keys: Sequence[Key]) -> dict[Key, int]:
        if not keys:
            return {}
        rows = self.execute(
            f"SELECT tenant, id, version FROM (VALUES {', '.join(['(?, ?)'] * len(keys))})"
            f" CROSS JOIN {self.name}_conversations ON tenant = column1 AND id = column2",
            [part for key in keys for part in key],
        )
        return {Key(tenant, id): version for tenant, id, version in rows}

    def tenants(self) -> list[str]:
        # This seeks from each tenant to the next. DISTINCT might visit every head.
        first = f"SELECT min(tenant) FROM {self.name}_conversations"
        rows = self.execute(
            f"WITH RECURSIVE found (name) AS ({first} UNION ALL"
            f" SELECT ({first} WHERE tenant > name) FROM found WHERE name IS NOT NULL)"
            " SELECT name FROM found WHERE name IS NOT NULL"
        )
        return [tenant for (tenant,) in rows]

    def list_heads(
        self,
        tenant: str,
        owner: str | None,
        after: Position | None,
        newest_first: bool,
        limit: int,
        room: int,
    ) -> list[HeadRecord]:
        beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
        where, values = "tenant = ?", list[Any]([tenant])
        if owner:
            where += " AND owner = ? AND owner != ''"
            values.append(owner)
        if after:
            where += f" AND (active_time, log) {beyond} (?, ?)"
            values += after
        query = f"WHERE {where} ORDER BY active_time {order}, log {order} LIMIT +?"
        return self._read_heads(query, (*values, limit), room)

    def expired(self, now: int, limit: int, room: int) -> list[HeadRecord]:
        query = "WHERE expire_time > 0 AND expire_time <= ? LIMIT +?"
        return self._read_heads(query, (now, limit), room)

    def _read_heads(self, query: str, values: Sequence[Any], room: int) -> list[HeadRecord]:
        heads, cursor = [], self.execute(f"{self._head_query} {query}", values)
        try:
            for row in cursor:
                heads.append(head := head_from(row))
                if (room := room - len(head.data)) < 0:
                    raise TooLarge
        finally:
            cursor.close()
        return heads

    def ping(self) -> None:
        self.execute(f"SELECT 1 FROM {self.name}_meta").fetchall()

    def drop_receipts(self, before: int) -> bool:
        self.execute(
            f"DELETE FROM {self.name}_receipts WHERE rowid IN"
            f" (SELECT rowid FROM {self.name}_receipts WHERE time < ? LIMIT {_DROP_RECEIPTS})",
            (before,),
        )
        return self.connection.changes() == _DROP_RECEIPTS


def _overwritten_ranges(change: Change) -> list[tuple[int, int]]:
    return [*change.erased, *[(sequence, sequence) for sequence, _ in change.edited]]
