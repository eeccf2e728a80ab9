"""The SQL behind each engine method. It all runs within a transaction that the caller holds."""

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

HEAD_COLUMNS = (
    "c.tenant, c.id, c.version, c.log, c.floor, c.owner, c.active_time, c.expire_time, c.data"
)
_PURGE_ROWS = 200
_DROP_RECEIPTS = 500


def head_from(columns: Sequence[Any]) -> HeadRecord:
    return HeadRecord(Key(columns[0], columns[1]), *columns[2:])


class Tables:
    def __init__(self, connection: apsw.Connection, table_name: str) -> None:
        self.connection = connection
        self.name = table_name
        self.execute: Any = connection.execute
        self._heads = f"SELECT {HEAD_COLUMNS} FROM {table_name}_conversations c"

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
        return Reading(head, self._rows(head, span) if span else [], columns[-1] or b"", found)

    def _rows(self, head: HeadRecord, span: Span) -> list[Row]:
        cursor = self.execute(
            f"SELECT sequence, data FROM {self.name}_messages"
            " WHERE log = ? AND sequence > ? AND sequence <= ?"
            f" ORDER BY sequence {'DESC' if span.newest_first else 'ASC'} LIMIT +?",
            (head.log, max(span.after, head.floor - 1), span.through, span.limit),
        )
        rows, room = [], span.max_bytes
        for row in cursor:
            rows.append(row)
            room -= len(row[1])
            if room <= 0:
                cursor.close()
                break
        return rows

    def apply(self, change: Change) -> bool:
        """Every check comes before the first write, so a refused change needs no savepoint."""
        t, execute = self.name, self.execute
        for receipt in change.receipts:
            if execute(f"SELECT 1 FROM {t}_receipts WHERE id = ?", (receipt.id,)).get:
                return False
        if not self._swap_head(change):
            return False
        before, after = change.before, change.after
        if before:
            self._remove(before.log, change)
            if not after or after.log != before.log:
                execute(f"DELETE FROM {t}_slots WHERE log = ?", (before.log,))
        if after:
            self._add(after.log, change)
        for receipt in change.receipts:
            execute(f"INSERT INTO {t}_receipts VALUES (?, ?, ?)", receipt)
        return True

    def _swap_head(self, change: Change) -> bool:
        t, execute = self.name, self.execute
        before, after = change.before, change.after
        is_before = "tenant = ? AND id = ? AND version = ?"
        if before and after and before.log == after.log:
            # Naming `log` here would rewrite its index with every append.
            execute(
                f"UPDATE {t}_conversations SET version = ?, floor = ?, owner = ?,"
                f" active_time = ?, expire_time = ?, data = ? WHERE {is_before}",
                (after.version, *after[3:], *change.key, before.version),
            )
            return self.connection.changes() == 1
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

    def _remove(self, log: bytes, change: Change) -> None:
        t = self.name
        # An edit is a removal and an insertion: its new rank makes it wait for the index again.
        for first, last in (*change.erased, *[(at, at) for at, _ in change.edited]):
            self.execute(
                f"DELETE FROM {t}_messages WHERE log = ? AND sequence BETWEEN ? AND ?",
                (log, first, last),
            )
        if change.discarded_through:
            self.execute(
                f"INSERT INTO {t}_discarded VALUES (?, ?)", (log, change.discarded_through)
            )

    def _add(self, log: bytes, change: Change) -> None:
        t = self.name
        if change.slots:
            self.execute(f"REPLACE INTO {t}_slots VALUES (?, ?)", (log, change.slots))
        elif change.slots is not None:
            self.execute(f"DELETE FROM {t}_slots WHERE log = ?", (log,))
        if rows := [(log, *row) for row in (*change.edited, *change.added)]:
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
            f"{self._heads} WHERE {where} ORDER BY active_time {order}, log {order} LIMIT +?",
            (*values, limit),
        )
        return [head_from(row) for row in rows]

    def expired(self, now: int, limit: int) -> list[HeadRecord]:
        rows = self.execute(
            f"{self._heads} WHERE expire_time > 0 AND expire_time <= ? LIMIT +?", (now, limit)
        )
        return [head_from(row) for row in rows]

    def has_discarded(self) -> bool:
        return bool(self.execute(f"SELECT 1 FROM {self.name}_discarded LIMIT 1").get)

    def purge(self) -> None:
        t = self.name
        notes = self.execute(f"SELECT rowid, log, through FROM {t}_discarded LIMIT 1").fetchall()
        for note, log, through in notes:
            self.execute(
                f"DELETE FROM {t}_messages WHERE rank IN (SELECT rank FROM {t}_messages"
                f" WHERE log = ? AND sequence <= ? LIMIT {_PURGE_ROWS})",
                (log, through),
            )
            if self.connection.changes() < _PURGE_ROWS:
                self.execute(f"DELETE FROM {t}_discarded WHERE rowid = ?", (note,))

    def drop_receipts(self, before: int) -> bool:
        self.execute(
            f"DELETE FROM {self.name}_receipts WHERE rowid IN"
            f" (SELECT rowid FROM {self.name}_receipts WHERE time < ? LIMIT {_DROP_RECEIPTS})",
            (before,),
        )
        return self.connection.changes() == _DROP_RECEIPTS
