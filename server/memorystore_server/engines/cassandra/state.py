"""Cassandra's `StateStore`, and the statements that a commit needs for state.

A read takes one query for the head, and more for the records. Each also returns the static column
`state_changed`, which is the version of the last commit that changed the state. If that differs
between them, the read starts again.

A record's column `tag` starts with one byte that tells whether its value is stored apart. The parts
of such a value have the place: the name in hexadecimal, a zero byte, and the part's key. These sort
as the names do, so one range of places holds the values of one range of names.
"""

import asyncio
import random
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from memorystore_server.engines._packing import digest, unpack_head
from memorystore_server.engines._row_parts import part_count, part_range
from memorystore_server.engines._state_parts import (
    Stored,
    get_records,
    is_stored_apart,
    parts_of,
    scan_records,
)
from memorystore_server.engines.cassandra.connection import Connection, Statement
from memorystore_server.engines.cassandra.partitions import HEAD
from memorystore_server.engines.protocol import Change, Key, StateReading, StateRecord, StateSpan
from memorystore_server.errors import StorageUnavailable

# Values of the `section` column. Each is followed by the log id.
_RECORDS, _VALUES = b"k", b"v"
_INLINE, _APART = b"i", b"a"
_MOST_ATTEMPTS = 40


class _Interrupted(Exception):
    """A commit has changed the state in the middle of a read."""


class CassandraStateStore:
    def __init__(self, connection: Connection, table: str) -> None:
        self._connection = connection
        section = "WHERE conversation = ? AND section = ?"
        between = f"{section} AND place >= ? AND place < ?"
        self._cql = {
            "head": f"SELECT state_changed, data FROM {table} {section}",
            "value": f"SELECT state_changed, data FROM {table} {between}",
            "mark": f"UPDATE {table} SET state_changed = ? WHERE conversation = ?",
            "insert_record": f"INSERT INTO {table} (conversation, section, place, data, tag) "
            "VALUES (?, ?, ?, ?, ?)",
            "insert_part": f"INSERT INTO {table} (conversation, section, place, data) "
            "VALUES (?, ?, ?, ?)",
            "delete_one": f"DELETE FROM {table} {section} AND place = ?",
            "delete_between": f"DELETE FROM {table} {between}",
            "delete_section": f"DELETE FROM {table} {section}",
        }
        upwards = "ORDER BY section DESC, place ASC"
        for suffix, columns in ("", "place, tag, data"), ("_tags", "place, tag"):
            select = f"SELECT state_changed, {columns} FROM {table}"
            self._cql |= {
                f"get{suffix}": f"{select} {section} AND place IN ?",
                f"ascending{suffix}": f"{select} {between} {upwards} LIMIT ?",
                f"descending{suffix}": f"{select} {between} LIMIT ?",
            }

    async def prepare(self) -> None:
        await self._connection.prepare(self._cql.values())

    async def get(
        self, key: Key, names: Sequence[bytes], max_bytes: int, *, with_values: bool = True
    ) -> StateReading:
        def read(reader: _Reader) -> Awaitable[list[StateRecord]]:
            fetch = partial(reader.records, "get", with_values)
            return get_records(names, max_bytes, with_values, fetch)

        return await self._read(key, read)

    async def scan(self, key: Key, span: StateSpan) -> StateReading:
        query = "descending" if span.descending else "ascending"

        def read(reader: _Reader) -> Awaitable[list[StateRecord]]:
            def fetch(page: StateSpan) -> Awaitable[list[Stored]]:
                return reader.records(query, span.with_values, page.start, page.stop, page.limit)

            return scan_records(span, fetch)

        return await self._read(key, read)

    async def _read(
        self, key: Key, read_records: Callable[["_Reader"], Awaitable[list[StateRecord]]]
    ) -> StateReading:
        conversation = digest(*key)

        def run(name: str, *values: object) -> Awaitable[list[Any]]:
            return self._connection.run(self._cql[name], conversation, *values)

        async with self._connection.translating_errors():
            for attempt in range(_MOST_ATTEMPTS):
                if not (found := await run("head", HEAD)):
                    return StateReading(None, [])
                [(mark, packed)] = found
                head = unpack_head(packed)
                try:
                    records = await read_records(_Reader(run, head.log, mark)) if mark else []
                except _Interrupted:
                    await asyncio.sleep(random.uniform(0, attempt / 500))
                else:
                    return StateReading(head, records)
        raise StorageUnavailable("the state changes faster than this much of it can be read")

    async def statements_for(self, change: Change) -> list[Statement]:
        """Return what a change's batch needs for state.

        As in `partitions.py`, no statement may delete a value that another one writes.
        """
        conversation, before, after = digest(*change.key), change.before, change.after
        edits: list[tuple[Any, ...]] = []
        if before and change.discards_state:
            edits += [("delete_section", each + before.log) for each in (_RECORDS, _VALUES)]
        if after:
            apart = await self._names_stored_apart(change)
            edits += _removals(change, after.log, apart)
            edits += _writes(change.written_state, after.log, apart)
        mark = Statement(self._cql["mark"], [after and after.version, conversation])
        return [mark, *(Statement(self._cql[name], [conversation, *rest]) for name, *rest in edits)]

    async def _names_stored_apart(self, change: Change) -> Collection[bytes]:
        """Return those of the names that a change replaces or removes whose values may lie apart.

        Deleting every name's parts on the off chance would leave a tombstone for each write.
        """
        before, after = change.before, change.after
        names = list({first for first, last in change.cleared_state() if first == last})
        if not (names and before and after and before.log == after.log):
            return ()

        async def read(reader: _Reader) -> list[StateRecord]:
            return await get_records(names, 2**53, False, reader.records_stored_apart)

        head, records = await self._read(change.key, read)
        return {record.name for record in records} if head == before else set(names)


class _Reader:
    """Runs the queries of one attempt to read a log's state. `mark` is what its head came with."""

    def __init__(self, run: Callable[..., Awaitable[list[Any]]], log_id: bytes, mark: int) -> None:
        self._run = run
        self._log_id = log_id
        self._mark = mark

    async def records(self, query: str, with_values: bool, *values: object) -> list[Stored]:
        if not with_values:
            found = await self._checked(f"{query}_tags", _RECORDS, *values)
            return [Stored(StateRecord(name, tag[1:], b"")) for name, tag in found]
        return [
            Stored(
                StateRecord(name, tag[1:], value),
                partial(self._value, name) if tag.startswith(_APART) else None,
            )
            for name, tag, value in await self._checked(query, _RECORDS, *values)
        ]

    async def records_stored_apart(self, names: Sequence[bytes]) -> list[Stored]:
        found = await self._checked("get_tags", _RECORDS, names)
        return [Stored(StateRecord(name, b"", b"")) for name, tag in found if tag[:1] == _APART]

    async def _value(self, name: bytes) -> bytes:
        # The table keeps places in descending order.
        parts = await self._checked("value", _VALUES, *_places_between(name, name + b"\0"))
        return b"".join(data for [data] in reversed(parts))

    async def _checked(self, query: str, section: bytes, *values: object) -> list[Any]:
        found = await self._run(query, section + self._log_id, *values)
        # An empty result carries no static column, so the mark takes another query.
        marks = {row[0] for row in found or await self._run("head", HEAD)}
        if marks != {self._mark}:
            raise _Interrupted
        return [row[1:] for row in found]


def _removals(change: Change, log_id: bytes, apart: Collection[bytes]) -> Iterator[tuple[Any, ...]]:
    written = sorted(record.name for record in change.written_state)
    for first, last in change.removed_state:
        for start, stop in _gaps(first, last + b"\0", written):
            if first == last:
                yield "delete_one", _RECORDS + log_id, first
            else:
                yield "delete_between", _RECORDS + log_id, start, stop
            if first != last or first in apart:
                yield "delete_between", _VALUES + log_id, *_places_between(start, stop)


def _gaps(start: bytes, stop: bytes, written: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Cut the written names out of a range. Each range includes its start, and not its stop."""
    for name in written[bisect_left(written, start) : bisect_left(written, stop)]:
        if start < name:
            yield start, name
        start = name + b"\0"
    if start < stop:
        yield start, stop


def _writes(
    records: Sequence[StateRecord], log_id: bytes, apart: Collection[bytes]
) -> Iterator[tuple[Any, ...]]:
    for name, tag, value in records:
        start, stop = _places_between(name, name + b"\0")
        kept_parts = 0
        if is_stored_apart(len(value)):
            kept_parts = part_count(value)
            yield "insert_record", _RECORDS + log_id, name, b"", _APART + tag
            for part_key, data in parts_of(value):
                yield "insert_part", _VALUES + log_id, start + b"\0" + part_key, data
        else:
            yield "insert_record", _RECORDS + log_id, name, value, _INLINE + tag
        if name in apart:
            surplus = start + b"\0" + part_range(0, 0, from_part=kept_parts).low
            yield "delete_between", _VALUES + log_id, surplus, stop


def _places_between(start: bytes, stop: bytes) -> tuple[bytes, bytes]:
    """Return the range of places that holds the values of the names from `start` up to `stop`."""
    return start.hex().encode(), stop.hex().encode()
