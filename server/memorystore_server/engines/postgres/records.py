"""Converts between the engine protocol's types and the SQL types in schema.sql.

asyncpg passes a composite type as a tuple, so the order of fields here must match schema.sql.
Tenants, ids and owners are stored as bytea, so they are encoded to UTF-8 and decoded here.
"""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record

from memorystore_server.engines.protocol import Change, HeadRecord, Key, Reading, Span

# The columns that `head_from` expects, for a query that gives the conversations table the alias
# `c`.
HEAD_COLUMNS = (
    "c.tenant, c.id, c.version, c.log, c.floor, c.owner, c.active_time, c.expire_time, c.data"
)

# A value of a composite SQL type.
Composite = tuple[Any, ...]

_NO_SPAN = Span(0, 0, 0, 0)


def head_from(columns: Sequence[Any] | Record) -> HeadRecord:
    tenant, id_, version, log_id, floor, owner, *rest = columns
    key = Key(tenant.decode(), id_.decode())
    return HeadRecord(key, version, log_id, floor, owner.decode(), *rest)


def query_of(key: Key, span: Span | None, slots: bool, receipts: Sequence[bytes]) -> Composite:
    """Return the arguments of `Engine.read` as a value of the SQL type `{t}_query`."""
    return key.tenant.encode(), key.id.encode(), slots, list(receipts) or None, *(span or _NO_SPAN)


def reading_from(key: Key, record: Record) -> Reading:
    """Convert one result row of the SQL function `{t}_read`."""
    version, log_id, floor, owner, active, expire, data, sequences, rows, slots, ids, receipts = (
        record
    )
    return Reading(
        HeadRecord(key, version, log_id, floor, owner.decode(), active, expire, data)
        if log_id
        else None,
        list(zip(sequences, rows, strict=True)) if rows else [],
        slots or b"",
        dict(zip(ids, receipts, strict=True)) if ids else {},
    )


def composite_of(change: Change) -> Composite:
    """Return a change as a value of the SQL type `{t}_change`, with NULL for each empty list."""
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
