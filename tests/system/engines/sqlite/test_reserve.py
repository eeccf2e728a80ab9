"""The file that keeps room for removals. `tests/faults/test_full_disk.py` puts it to use."""

import os
import sys
from pathlib import Path

import pytest

from memorystore_server.engines.protocol import EngineOptions, Key
from memorystore_server.engines.sqlite import SqliteEngine
from tests.support.heads import opened
from tests.support.records import create

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


async def write_to(db, journal_mode="wal"):
    async with opened(SqliteEngine(db, EngineOptions(journal_mode=journal_mode))) as engine:
        for name in "abc":
            await create(engine, Key("tenant", name))


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
async def test_a_reserve_that_cannot_be_written_is_reported_once(db, caplog, journal_mode):
    Path(f"{db}-reserve").mkdir()
    await write_to(db, journal_mode)
    assert caplog.text.count("cannot write") == 1


async def test_a_reserve_that_was_restored_as_a_sparse_file_gets_its_room_again(db):
    reserve = Path(f"{db}-reserve")
    reserve.touch()
    os.truncate(reserve, 2 << 20)
    await write_to(db)
    assert reserve.stat().st_blocks * 512 >= 2 << 20


async def test_the_reserve_is_not_opened_for_appending(db, monkeypatch):
    """Where a file system cannot allocate, glibc writes instead, but not to such a file."""
    import fcntl

    flags, allocate = [], os.posix_fallocate

    def record_flags(descriptor, *extent):
        flags.append(fcntl.fcntl(descriptor, fcntl.F_GETFL))
        allocate(descriptor, *extent)

    monkeypatch.setattr(os, "posix_fallocate", record_flags)
    await write_to(db)
    assert {each & os.O_APPEND for each in flags} == {0}
