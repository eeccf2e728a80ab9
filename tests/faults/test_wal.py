"""The write-ahead log stays bounded."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from tests.faults.probes import MIB, heavy
from tests.support.api import user

pytestmark = pytest.mark.timeout(900)
KEPT = 64 * MIB


def wal_size(db):
    return db.with_name(f"{db.name}-wal").stat().st_size


def test_the_wal_stays_bounded_under_constant_reads_and_writes(serve, db, scale):
    _, api = serve()
    _, other = serve()
    read = api.chat(*[user("to be read")] * 1000)
    is_done = threading.Event()

    def keep_reading(client):
        while not is_done.is_set():
            assert len(client.chat(id=read.id).log()) == 1000

    sizes, written = [], api.chat()
    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(keep_reading, client) for client in (api, other) * 2]
        try:
            for _ in range(100 * scale):
                written.replace(heavy(2 * MIB))
                sizes.append(wal_size(db))
        finally:
            is_done.set()
    for reader in readers:
        reader.result()
    # A reader that is slow to end puts off a restart of the WAL, which is tried again.
    assert max(sizes) < 2 * KEPT


def test_the_wal_shrinks_once_a_long_reader_has_ended(serve, db):
    _, api = serve()
    chat = api.chat(user("first"))
    with closing(apsw.Connection(str(db))) as backup:
        backup.set_busy_timeout(60_000)
        backup.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
        for _ in range(40):
            chat.append(heavy(2 * MIB))
        assert wal_size(db) > 80 * MIB

    def has_shrunk():
        chat.append(heavy(MIB))
        return wal_size(db) <= KEPT

    assert any(has_shrunk() for _ in range(40))
