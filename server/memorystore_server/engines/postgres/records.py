"""The protocol's records as the types of schema.sql, and back."""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record

from memorystore_server.engines.protocol import Change, HeadRecord, Key, Reading, Span

# For a query that calls the table of conversations `c`.
HEAD_COLUMNS = (
    "c.tenant, c.id, c.version, c.log, c.floor, c.owner, c.active_time, c.expire_time, c.data"
)

Composite = tuple[Any, ...]

_NO_SPAN = Span(0, 0, 0, 0)


def head_from(columns: Sequence[Any] | Record) -> HeadRecord:
    tenant, id_, version, log, floor, owner, *rest = columns
    key = Key(tenant.decode(), id_.decode())
    return HeadRecord(key, version, log, floor, owner.decode(), *rest)


def query_of(key: Key, span: Span | None, slots: bool, receipts: Sequence[bytes]) -> Composite:
    return key.tenant.encode(), key.id.encode(), slots, list(receipts) or None, *(span or _NO_SPAN)


def reading_from(key: Key, record: Record) -> Reading:
    version, log, floor, owner, active, expire, data, sequences, rows, slots, ids, receipts = record
    return Reading(
        HeadRecord(key, version, log, floor, owner.decode(), active, expire, data) if log else None,
        list(zip(sequences, rows, strict=True)) if rows else [],
        slots or b"",
        dict(zip(ids, receipts, strict=True)) if ids else {},
    )


def composite_of(change: Change) -> Composite:
    key, old, new = change.key, change.before, change.after
    return (
        key.tenant.encode(),
        key.id.encode(),
        *((old.version, old.log, old.floor) if old else (None,) * 3),
        *((new.version, new.log, new.floor, new.owner.encode()) if new else (None,) * 4),
        *((new.active_time, new.expire_time, new.data) if new else (None,) * 3),
        change.slots,
        list(change.erased) or None,
        change.discarded_through,
        list(change.edited) or None,
        list(change.added) or None,
        list(change.receipts) or None,
    )
