"""Heads, rows and changes for tests that drive an engine directly."""

import secrets
import time

from memorystore_server.engines.protocol import (
    MAX_SEQUENCE,
    Change,
    HeadRecord,
    Key,
    Receipt,
    Span,
)

KEY = Key("tenant", "chat")
EVERYTHING = Span(0, MAX_SEQUENCE, limit=100_000, max_bytes=2**30)


def now():
    return time.time_ns() // 1000


def new_version():
    # Above 2**62, where a double would round it.
    return 2**62 + secrets.randbits(62)


def new_head(key=KEY, **fields):
    head = HeadRecord(key, new_version(), secrets.token_bytes(16), 1, "", now(), 0, b"\0head\xff")
    return head._replace(**fields)


def changed(head, **fields):
    return head._replace(version=new_version(), **fields)


def new_receipt(data=b"\0receipt\xff", age_seconds=0):
    return Receipt(secrets.token_bytes(16), data, now() - age_seconds * 10**6)


def rows(first, last):
    return [(sequence, b"\0row %d\xff" % sequence) for sequence in range(first, last + 1)]


async def create(engine, key=KEY, *, added=(), slots=b"", receipts=(), **fields):
    head = new_head(key, **fields)
    assert await engine.commit(Change(key, None, head, slots, added=added, receipts=receipts))
    return head


async def update(engine, head, fields=None, **change):
    after = changed(head, **(fields or {}))
    assert await engine.commit(Change(head.key, head, after, **change))
    return after


async def delete(engine, head, **change):
    assert await engine.commit(Change(head.key, head, None, **change))


async def stored_rows(engine, key=KEY):
    return (await engine.read(key, EVERYTHING)).rows


async def purge_all(engine):
    while await engine.purge():
        pass
