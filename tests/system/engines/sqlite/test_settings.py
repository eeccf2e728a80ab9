"""SQLite's own settings: journal modes, memory, the busy timeout, table names and embedding."""

import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from threading import Event

import apsw
import pytest

from memorystore_server import SetupError, running
from memorystore_server.engines.sqlite import SqliteEngine
from tests.conformance.harness import Served
from tests.support.api import Api, refused, texts, turns, user


@pytest.mark.parametrize("mode", ["wal", "delete", "truncate", "persist", "memory", "off"])
def test_every_journal_mode_serves_and_those_that_are_not_durable_warn(db, mode, caplog):
    with Served(db=db, journal_mode=mode) as api:
        chat = api.chat(*turns(2))
        assert chat.remove(newest=1).removed_count == 1
        assert api.found("U2") == ["U2"]
        assert ("not durable" in caplog.text) == (mode in ("memory", "off"))
        kept = {"wal": ["wal"], "truncate": ["journal"], "persist": ["journal"]}.get(mode, [])
        assert [name for name in ("wal", "journal") if Path(f"{db}-{name}").exists()] == kept
        api.restart(journal_mode="delete" if mode == "wal" else "wal")
        assert texts(chat.log()) == ["U1", "A1", "U2"]


def test_the_files_are_for_their_user_alone(db):
    with Served(db=db) as api:
        api.chat(user("a"))
        modes = {stat.S_IMODE(path.stat().st_mode) for path in Path(db).parent.iterdir()}
    assert modes == {0o600}


def test_a_store_in_memory_is_whole_expires_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Served(db=":memory:", ttl=timedelta(seconds=60)) as api, api.replica() as other:
        chat = api.chat(*turns(150))
        assert (len(chat.log()), api.found("A7"), other.listed()) == (300, ["A7"], [])
        api.clock.advance(61)
        assert (chat.log(), api.listed(), api.found("A7")) == ([], [], [])
        api.server.sweep()
        api.clock.advance(-61)
        assert api.listed() == []
    assert list(tmp_path.iterdir()) == []


def test_a_write_gives_up_on_a_lock_after_the_busy_timeout(db):
    with Served(db=db, busy_timeout=20) as api, closing(apsw.Connection(db)) as other:
        chat = api.chat(user("before"))
        other.set_busy_timeout(10_000)
        other.execute("BEGIN IMMEDIATE")
        with refused("STORAGE_UNAVAILABLE", "lock"):
            chat.append(user("locked out"))
        other.execute("ROLLBACK")
        chat.append(user("after"))
        assert texts(chat.log()) == ["before", "after"]


def test_reads_go_on_while_a_write_waits_for_the_lock(db):
    with (
        Served(db=db, busy_timeout=60_000) as api,
        closing(apsw.Connection(db)) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        chat, is_committing = api.chat(user("before")), Event()
        other.set_busy_timeout(10_000)
        other.execute("BEGIN IMMEDIATE")
        api.engine.once("before commit", is_committing.set)
        write = pool.submit(chat.append, user("waited"))
        is_committing.wait(60)
        for _ in range(20):
            assert texts(chat.window().messages) == ["before"]
        assert not write.done()
        other.execute("ROLLBACK")
        assert write.result().sequences == [2]


def test_two_stores_share_a_file(db):
    with Served(db=db, table_name="one") as one, Served(db=db, table_name="select") as two:
        for api, text in (one, "word one"), (two, "word two"):
            api.chat(user(text), id="c", owner="ada", request_id="k")
        assert (one.found("word"), two.found("word")) == (["word one"], ["word two"])
        one.EraseOwner(owner="ada")
        assert (one.listed(), two.listed()) == ([], ["c"])
    with closing(apsw.Connection(db)) as connection:
        names = [name for (name,) in connection.execute("SELECT name FROM sqlite_schema")]
    assert {name.split("_")[0] for name in names} == {"one", "select", "sqlite"}


@pytest.mark.parametrize("name", ["", "1st", "a-b", "a b", "a;DROP TABLE x", "é", "a\n", "x" * 33])
def test_a_bad_table_name_is_refused_before_a_file_is_made(db, name):
    with pytest.raises(SetupError, match="table name"), running(db=db, table_name=name):
        pass
    assert not Path(db).exists()


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_program_lends_its_own_connection(db, in_memory):
    with closing(apsw.Connection(":memory:" if in_memory else db)) as connection:
        connection.execute("CREATE TABLE orders (item); INSERT INTO orders VALUES ('tea')")
        journal_mode = connection.pragma("journal_mode")
        for sequence in 1, 2:
            engine = SqliteEngine(connection)
            with running(engine=engine) as server, closing(Api(server.address)) as api:
                assert api.chat(id="c").append(user("word")).sequences == [sequence]
                assert len(api.found("word")) == sequence
            assert connection.execute("SELECT item FROM orders").get == "tea"
        assert connection.pragma("journal_mode") == journal_mode
        assert not connection.in_transaction
