"""Imports what Spring AI's own JDBC repository writes, and exports what it reads."""

import asyncio
import secrets
import time

import asyncpg
import pytest

from tests.interop.spring_jdbc import driver
from tests.support.api import assistant, call, developer, result, system, tool, turns, user
from tests.support.databases import launch
from tests.system.transfer.harness import SKIPPED, log_of, outline, run, serving

pytestmark = pytest.mark.timeout(600)  # The first run builds the Java program.

TEXT = "Hvor er pakken? 包裹 😀\n'quoted'"
CONVERSATIONS = {
    "parcel": [
        {"type": "SYSTEM", "content": "Be brief."},
        {"type": "USER", "content": TEXT},
        {"type": "SYSTEM", "content": "Now in French."},
        *({"type": ("ASSISTANT", "USER")[n % 2], "content": str(n)} for n in range(30)),
    ],
    "tools": [
        {"type": "USER", "content": "Look."},
        {"type": "TOOL", "results": [{"id": "c1", "name": "look", "responseData": "found"}]},
        {"type": "ASSISTANT", "content": "Found."},
    ],
}
EXPECTED = {
    "parcel": {
        "system": "Be brief.",
        "log": [
            ["USER", TEXT, [], []],
            ["DEVELOPER", "Now in French.", [], []],
            *([("ASSISTANT", "USER")[n % 2], str(n), [], []] for n in range(30)),
        ],
    },
    "tools": {"system": None, "log": [["USER", "Look.", [], []], ["ASSISTANT", "Found.", [], []]]},
}


@pytest.fixture(scope="module")
def postgres_server():
    with launch("postgres") as launched:
        yield launched.url


@pytest.fixture
def postgres(postgres_server):
    """An empty database, as a libpq URL and a JDBC one."""
    name = f"spring_{secrets.token_hex(4)}"
    execute(postgres_server, f"CREATE DATABASE {name}")
    server = postgres_server.rpartition("/")[0]
    login, _, address = server.removeprefix("postgresql://").rpartition("@")
    credentials = "user=" + login.replace(":", "&password=", 1)
    yield f"{server}/{name}", f"jdbc:postgresql://{address}/{name}?{credentials}"
    execute(postgres_server, f"DROP DATABASE {name} WITH (FORCE)")


def execute(url, script):
    async def connect_and_execute():
        connection = await asyncpg.connect(url)
        await connection.execute(script)
        await connection.close()

    asyncio.run(connect_and_execute())


def import_written(source, db, spring_ai, *options):
    # 1.x writes an empty row for a tool's results, and 2.0 writes none.
    done = run("import", source, "--db", db, *options, status=SKIPPED if spring_ai == 1 else 0)
    assert done.stderr.count("TOOL row is empty") == (spring_ai == 1)


def assert_written_just_now(api):
    assert abs(log_of(api, "tools")[0].create_time.seconds - time.time()) < 900


@pytest.mark.parametrize("spring_ai", driver.VERSIONS)
def test_import_from_sqlite(spring_ai, tmp_path):
    url, db = f"jdbc:sqlite:{tmp_path}/spring.db", tmp_path / "new.db"
    driver.write(url, CONVERSATIONS, spring_ai=spring_ai, time_zone="Asia/Tokyo")
    import_written(url, db, spring_ai)
    with serving(db) as api:
        assert outline(api) == EXPECTED
        assert_written_just_now(api)


@pytest.mark.parametrize("spring_ai", driver.VERSIONS)
def test_import_from_postgres_into_the_same_database(spring_ai, postgres):
    url, jdbc_url = postgres
    driver.write(jdbc_url, CONVERSATIONS, spring_ai=spring_ai, time_zone="Asia/Tokyo")
    execute(
        url,
        "CREATE TABLE docs_conversation"
        " (conversation_id varchar(36) PRIMARY KEY, owner text, created_at timestamptz);"
        "INSERT INTO docs_conversation VALUES ('parcel', 'ann', now()), ('silent', 'bob', now())",
    )
    for _ in range(2):  # The second time, our own tables stand beside Spring's.
        import_written(jdbc_url, url, spring_ai, "--time-zone", "Asia/Tokyo")
    with serving(url) as api:
        assert outline(api) == EXPECTED | {"silent": {"system": None, "log": []}}
        owners = {c.id: c.owner for c in api.ListConversations().conversations}
        assert owners == {"parcel": "ann", "silent": "bob", "tools": ""}
        assert_written_just_now(api)


def test_spring_reads_an_export_and_goes_on_writing_to_it(tmp_path):
    db, out = tmp_path / "ours.db", tmp_path / "spring.db"
    steps = assistant(call("c1")), tool(result("c1"))
    with serving(db) as api:
        messages = [user(TEXT), *steps, developer("Now in French."), *turns(1), system("Be brief.")]
        api.AppendMessages(conversation_id="parcel", owner="ann", messages=messages)
    run("export", out, "--db", db, "--format", "spring")
    later = {"later": [{"type": "USER", "content": "hi"}]}
    driver.write(f"jdbc:sqlite:{out}", later)
    read = [
        ("SYSTEM", "Be brief."),
        ("USER", TEXT),
        ("SYSTEM", "Now in French."),
        ("USER", "U1"),
        ("ASSISTANT", "A1"),
    ]
    parcel = [{"type": kind, "content": text} for kind, text in read]
    assert driver.read(f"jdbc:sqlite:{out}") == later | {"parcel": parcel}
