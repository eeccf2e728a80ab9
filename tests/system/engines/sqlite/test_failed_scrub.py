"""A reader such as a backup keeps a scrub from emptying the WAL."""

import logging
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import apsw
import pytest
from click.testing import CliRunner

from memorystore_server.cli import main
from tests.conformance.harness import Clock, Served
from tests.support.api import refused, user
from tests.system.engines.sqlite.test_erasure import ERASED, markers_on_disk

DAY = 86_400
IMPATIENT = timedelta(milliseconds=300)


@contextmanager
def backup_of(db):
    with closing(apsw.Connection(db)) as connection:
        connection.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
        yield connection


@pytest.mark.parametrize("restarts", [False, True])
def test_retention_warns_counts_truly_and_scrubs_later(db, caplog, restarts):
    caplog.set_level(logging.INFO)
    with Served(db=db, retention=timedelta(days=30), connection_timeout=IMPATIENT) as api:
        api.chat(user(ERASED), user("b"))
        # While another connection is open, closing the server's leaves the WAL as it is.
        with backup_of(db) as backup:
            api.clock.advance(31 * DAY)
            api.server.sweep()
            assert "retention removed 1 conversations with 2 messages" in caplog.text
            warnings = [each.message for each in caplog.records if each.levelname == "WARNING"]
            assert any("removed text may still be" in each for each in warnings)
            if restarts:
                api.restart()
            backup.execute("ROLLBACK")
            assert markers_on_disk(db) == {ERASED}
            api.server.sweep()
            assert markers_on_disk(db) == set()


def test_a_sweep_completes_an_erasure_that_failed(db):
    with Served(db=db, connection_timeout=IMPATIENT) as api:
        api.server.sweep()
        api.chat(user(ERASED), owner="ada")
        with backup_of(db), refused("STORAGE_UNAVAILABLE", "backup"):
            api.EraseOwner(owner="ada")
        api.server.sweep()
        assert markers_on_disk(db) == set()


def test_the_purge_command_tells_what_it_did_and_what_it_could_not(db):
    clock = Clock()
    clock.now = int(time.time()) - 40 * DAY
    command = ["purge", "--db", db, "--idle", "30d", "--connection-timeout", "300ms"]
    with Served(clock, db=db) as api:
        api.chat(user(ERASED), user("b"))
        with backup_of(db):
            failed = CliRunner().invoke(main, command)
        assert failed.exit_code == 1
        assert "Removed 1 conversation with 2 messages" in failed.output
        assert "removed text may still be in the database's files" in failed.output
        assert CliRunner().invoke(main, command).exit_code == 0
        assert markers_on_disk(db) == set()
