"""Creating the schema, and refusing one that is not ours to use."""

import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import apsw
import pytest

from memorystore_server import SetupError, running
from memorystore_server.engines.sqlite import SqliteEngine
from tests.conformance.harness import Served
from tests.support.api import texts, user

# Each process waits for a line, so that all of them open the file at the same moment.
STARTER = """
import sys
from memorystore_server import running
from tests.support.api import Api, user

print(flush=True)
for line in sys.stdin:
    with running(db=line.strip(), busy_timeout=30_000) as server:
        api = Api(server.address)
        api.chat(user("here"), id="c")
        api.close()
    print("done", flush=True)
"""


def test_processes_that_start_together_create_one_schema(tmp_path, pytestconfig):
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-c", STARTER],
                    cwd=pytestconfig.rootpath,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for _ in range(3)
        ]
        for process in processes:
            process.stdout.readline()
        for attempt in range(5):
            db = tmp_path / f"{attempt}.db"
            for process in processes:
                print(db, file=process.stdin, flush=True)
            assert [process.stdout.readline() for process in processes] == ["done\n"] * 3
            with Served(db=str(db)) as api:
                assert texts(api.chat(id="c").log()) == ["here"] * 3


def test_never_creates_nothing_and_accepts_the_printed_script(db):
    with pytest.raises(SetupError), running(db=db, initialize_schema="never"):
        pass
    assert not Path(db).exists()
    with closing(apsw.Connection(db)) as connection:
        connection.execute("CREATE TABLE orders (item)")
        before = Path(db).read_bytes()
        with (
            pytest.raises(SetupError, match="memorystore schema --apply"),
            running(db=db, initialize_schema="never"),
        ):
            pass
        assert Path(db).read_bytes() == before
        connection.execute(SqliteEngine(db).schema()).fetchall()
    with Served(db=db, initialize_schema="never") as api:
        api.chat(user("word"))
        assert api.found("word") == ["word"]


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_a_database_from_a_newer_release_is_refused_untouched(db, journal_mode):
    with Served(db=db, journal_mode=journal_mode) as api:
        api.chat(user("a"))
    with closing(apsw.Connection(db)) as connection:
        connection.execute("UPDATE memorystore_meta SET schema_version = schema_version + 1")
    before = Path(db).read_bytes()
    with pytest.raises(SetupError, match="newer release"), running(db=db, journal_mode="persist"):
        pass
    assert Path(db).read_bytes() == before
