"""The SQL behind each engine method.

Queries here and in `text_index.py` use two SQLite idioms:

- `LIMIT +?` hides the limit's value from the query planner. With a plain `LIMIT ?`, SQLite compiles
  the statement again every time a value is bound.
- `CROSS JOIN` is an inner join whose left table is always the outer loop.
"""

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
# The most rows, and the most receipts, that one clean-up transaction deletes.
_PURGE_ROWS = 200
_DROP_RECEIPTS = 500


def head_from(columns: Sequence[Any]) -> HeadRecord:
    return HeadRecord(Key(columns[0], columns[1]), *columns[2:])


class Tables:
    """Runs the engine's queries on one connection.

    The methods block, and the caller must have begun a transaction. Those named after a method of
    `Engine` are specified in `protocol.py`.
    """

    def __init__(self, connection: apsw.Connection, table_name: str) -> None:
        self.connection = connection
        self.name = table_name
        self.execute: Any = connection.execute
        self._head_query = f"SELECT {HEAD_COLUMNS} FROM {table_name}_conversations c"

    def read(self, key: Key, span: Span | None, slots: bool, receipts: Sequence[bytes]) -> Reading:
        t, execute = self.name, self.execute
        found = {}
        for receipt in receipts:
            data = execute(f"SELECT data FROM {t}_receipts WHERE id = ?", (receipt,)).get
            if data is not None:
                found[receipt] = data
        columns = execute(
            "SELECT version, log, floor, owner, active_time, expire_time, data,"
            f" iif(?, (SELECT data FROM {t}_slots s WHERE s.log = c.log), NULL)"
            f" FROM {t}_conversations c WHERE tenant = ? AND id = ?",
            (slots, *key),
        ).get
        if columns is None:
            return Reading(None, [], b"", found)
        head = HeadRecord(key, *columns[:-1])
        return Reading(head, self._read_rows(head, span) if span else [], columns[-1] or b"", found)

    def _read_rows(self, head: HeadRecord, span: Span) -> list[Row]:
        cursor = self.execute(
            f"SELECT sequence, data FROM {self.name}_messages"
            " WHERE log = ? AND sequence > ? AND sequence <= ?"
            f" ORDER BY sequence {'DESC' if span.newest_first else 'ASC'} LIMIT +?",
            (head.log, max(span.after, head.floor - 1), span.through, span.limit),
        )
        rows, bytes_left = [], span.max_bytes
        for row in cursor:
            rows.append(row)
            bytes_left -= len(row[1])
            if bytes_left <= 0:
                cursor.close()
                break
        return rows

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
        # An edited row is deleted here and inserted again afterwards. That gives it a new rank, so
        # the search index picks up its new text.
        for first, last in (
            *change.erased,
            *[(sequence, sequence) for sequence, _ in change.edited],
        ):
            self.execute(
                f"DELETE FROM {t}_messages WHERE log = ? AND sequence BETWEEN ? AND ?",
                (log_id, first, last),
            )
        if change.discarded_through:
            self.execute(
                f"INSERT INTO {t}_discarded VALUES (?, ?)", (log_id, change.discarded_through)
            )

    def _write_slots_and_rows(self, log_id: bytes, change: Change) -> None:
        t = self.name
        if change.slots:
            self.execute(f"REPLACE INTO {t}_slots VALUES (?, ?)", (log_id, change.slots))
        elif change.slots is not None:
            self.execute(f"DELETE FROM {t}_slots WHERE log = ?", (log_id,))
        if rows := [(log_id, *row) for row in (*change.edited, *change.added)]:
            self.connection.executemany(f"INSERT INTO {t}_messages VALUES (NULL, ?, ?, ?)", rows)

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
        rows = self.execute(f"SELECT DISTINCT tenant FROM {self.name}_conversations")
        return [tenant for (tenant,) in rows]

    def list_heads(
        self, tenant: str, owner: str | None, after: Position | None, newest_first: bool, limit: int
    ) -> list[HeadRecord]:
        beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
        where, values = "tenant = ?", list[Any]([tenant])
        if owner:
            where += " AND owner = ? AND owner != ''"
            values.append(owner)
        if after:
            where += f" AND (active_time, log) {beyond} (?, ?)"
            values += after
        rows = self.execute(
            f"{self._head_query} WHERE {where} ORDER BY active_time {order}, log {order} LIMIT +?",
            (*values, limit),
        )
        return [head_from(row) for row in rows]

    def expired(self, now: int, limit: int) -> list[HeadRecord]:
        rows = self.execute(
            f"{self._head_query} WHERE expire_time > 0 AND expire_time <= ? LIMIT +?",
            (now, limit),
        )
        return [head_from(row) for row in rows]

    def has_discarded(self) -> bool:
        return bool(self.execute(f"SELECT 1 FROM {self.name}_discarded LIMIT 1").get)

    def purge(self) -> None:
        """Delete one chunk of a discarded range, and forget the range once it is empty."""
        t = self.name
        ranges = self.execute(f"SELECT rowid, log, through FROM {t}_discarded LIMIT 1").fetchall()
        for discard_id, log_id, through in ranges:
            self.execute(
                f"DELETE FROM {t}_messages WHERE rank IN (SELECT rank FROM {t}_messages"
                f" WHERE log = ? AND sequence <= ? LIMIT {_PURGE_ROWS})",
                (log_id, through),
            )
            if self.connection.changes() < _PURGE_ROWS:
                self.execute(f"DELETE FROM {t}_discarded WHERE rowid = ?", (discard_id,))

    def drop_receipts(self, before: int) -> bool:
        self.execute(
            f"DELETE FROM {self.name}_receipts WHERE rowid IN"
            f" (SELECT rowid FROM {self.name}_receipts WHERE time < ? LIMIT {_DROP_RECEIPTS})",
            (before,),
        )
        return self.connection.changes() == _DROP_RECEIPTS
