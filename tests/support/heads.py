"""Short ways to fill a bare engine, for the tests of what is particular to one."""

import os
import secrets
from contextlib import asynccontextmanager

import pytest

from memorystore_server.engines.protocol import Change, HeadRecord, Key

KEY = Key("tenant", "conversation")


def only_on(name):
    """Return a fixture that skips its module's tests on every other database."""

    @pytest.fixture(scope="module", autouse=True)
    def skip_elsewhere(database):
        if database.name != name:
            pytest.skip(f"only with --engine {name}")

    return skip_elsewhere


@asynccontextmanager
async def opened(engine):
    try:
        await engine.open()
        yield engine
    finally:
        await engine.close()


def new_head(key=KEY, **fields):
    head = HeadRecord(key, secrets.randbits(63) | 1, os.urandom(16), 1, "", 1, 0, b"head")
    return head._replace(**fields)


def next_head(head, **fields):
    later = head._replace(version=secrets.randbits(63) | 1, active_time=head.active_time + 1)
    return later._replace(**fields)


async def create(engine, key=KEY, rows=(), **fields):
    head = new_head(key, **fields)
    assert await engine.commit(Change(key, None, head, slots=b"", added=rows))
    return head


async def append(engine, head, rows):
    after = next_head(head)
    assert await engine.commit(Change(head.key, head, after, added=rows))
    return after


async def crowd(engine, count):
    """Add newer conversations of other owners."""
    for number in range(count):
        await create(engine, KEY._replace(id=str(number)), owner=str(number), active_time=9)
