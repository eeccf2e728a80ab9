"""Tests of the Cassandra engine beyond the conformance suite: set-up, limits, index and reads."""

import pytest
from cassandra.cluster import Cluster
from cassandra.query import dict_factory

from memorystore_server.engines import EngineOptions, engine_for
from memorystore_server.engines.cassandra import CassandraEngine, index
from memorystore_server.engines.cassandra.connection import Connection
from memorystore_server.engines.cassandra.partitions import Partitions
from memorystore_server.engines.protocol import MAX_SEQUENCE, Change, Span
from memorystore_server.errors import Reason, SetupError, StorageUnavailable, StoreError
from tests.support.databases.cassandra import session_for
from tests.support.heads import KEY, append, create, new_head, next_head, only_on, opened
from tests.support.stores import new_table_name

only_cassandra = only_on("cassandra")

EVERYTHING = Span(0, MAX_SEQUENCE, 10_000, 2**30)


@pytest.fixture
def session(database, store_settings):
    return session_for(database.url)


@pytest.fixture
def indexed_versions(session, engine_options):
    """Empty the index of the owner "ada", and return a function that lists the versions in it."""
    query = f"SELECT version FROM {engine_options.table_name}_index WHERE scope = %s"
    scope = index.scope_of(KEY.tenant, "ada")
    session.execute(query.replace("SELECT version", "DELETE"), [scope])
    return lambda: {version for [version] in session.execute(query, [scope])}


async def heads_of_ada(engine, limit=100):
    return await engine.list_heads(KEY.tenant, "ada", after=None, newest_first=False, limit=limit)


async def crash_before_commit(engine, change):
    """Simulate a writer that crashes after it writes its index entries, but before it commits."""
    batch = Connection.batch

    async def unless_conditional(connection, statements):
        if " IF " in statements[0].cql:
            raise TimeoutError
        return await batch(connection, statements)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Connection, "batch", unless_conditional)
        with pytest.raises(StorageUnavailable):
            await engine.commit(change)


async def test_a_given_session_is_used_and_stays_open(database, engine, engine_options):
    if not database.can_restart:
        pytest.skip("needs the local server's port")
    with Cluster(["127.0.0.1"], database.port, protocol_version=4) as cluster:
        session = cluster.connect("memorystore")
        session.row_factory = dict_factory
        async with opened(CassandraEngine(session, engine_options)) as embedded:
            head = await create(embedded, rows=[(1, b"row")])
            assert await embedded.read(KEY, EVERYTHING) == await engine.read(KEY, EVERYTHING)
        assert (await engine.read(KEY)).head == head
        assert session.execute("SELECT key FROM system.local").one() == {"key": "local"}


async def test_a_newer_schema_is_refused_untouched(database, session):
    table = new_table_name()
    session.execute(f"CREATE TABLE {table}_schema (version int PRIMARY KEY)")
    session.execute(f"INSERT INTO {table}_schema (version) VALUES (99)")
    with pytest.raises(SetupError, match="newer release"):
        await engine_for(database.url, EngineOptions(table)).open()
    names = session.execute("SELECT table_name FROM system_schema.tables")
    assert [name for [name] in names if name.startswith(table)] == [f"{table}_schema"]


async def test_the_script_makes_a_schema_that_is_accepted(database, session):
    engine = engine_for(database.url, EngineOptions(new_table_name(), initialize_schema=False))
    for statement in engine.schema().split(";\n")[:-1]:
        session.execute(statement)
    async with opened(engine):
        head = await create(engine)
        assert (await engine.read(KEY)).head == head


async def test_tls_checks_the_server(database, engine_options):
    if not database.can_restart:
        pytest.skip("needs the local server's certificate")
    url = f"{database.url}?ca_file={database.certificates.ca}"
    async with opened(engine_for(url, engine_options)) as trusted:
        await create(trusted)
    for untrusted in f"{database.url}?tls=true", f"{url}&server_name=other.example":
        with pytest.raises(SetupError, match="TLS"):
            await engine_for(untrusted, engine_options).open()


@pytest.mark.parametrize(
    "rest", ["h?ssl=true", "h?tls=yes", "h?consistency=one", "me:sec/ret@h", "a:1,b:2", "h/a'b"]
)
def test_a_bad_url_is_refused_and_not_quoted(rest):
    with pytest.raises(SetupError) as refusal:
        engine_for(f"cassandra://{rest}", EngineOptions())
    assert rest not in str(refusal.value)


async def test_a_write_fits_up_to_the_size_of_a_mutation(engine):
    head = await create(engine, rows=[(1, bytes(2**24 - 2**17))])
    with pytest.raises(StoreError, match="send less") as refusal:
        await append(engine, head, [(2, bytes(2**24))])
    assert refusal.value.reason == Reason.LIMIT_EXCEEDED
    assert (await engine.read(KEY)).head == head


async def test_only_the_present_version_stays_in_the_index(engine, indexed_versions):
    first = await create(engine, owner="ada")
    change = Change(KEY, first, next_head(first))
    assert await engine.commit(change)
    assert not await engine.commit(change)
    assert not await engine.commit(Change(KEY, first, next_head(first)))
    await engine.close()
    assert indexed_versions() == {change.after.version}


async def test_entries_left_by_crashes_are_passed_over_and_pruned_once_old(
    engine, indexed_versions, monkeypatch
):
    for number in range(40):
        never = new_head(KEY._replace(id=str(number)), owner="ada")
        await crash_before_commit(engine, Change(never.key, None, never, slots=b""))
    head = await create(engine, owner="ada", active_time=5)
    await crash_before_commit(engine, Change(KEY, head, next_head(head)))

    assert await heads_of_ada(engine, limit=2) == [head]
    assert len(indexed_versions()) == 42
    monkeypatch.setattr(index, "ABANDONED_SECONDS", -1)
    assert await heads_of_ada(engine) == [head]
    assert indexed_versions() == {head.version}


@pytest.mark.parametrize("trims", [False, True])
async def test_a_read_is_one_state_though_a_commit_lands_between_its_pages(
    engine, monkeypatch, trims
):
    rows = [(sequence, b"row") for sequence in range(1, 601)]
    head = await create(engine, rows=rows)
    page = Partitions.page

    async def then_commit(*arguments):
        nonlocal head
        answer = await page(*arguments)
        floor = head.floor + trims
        newest = rows[-1][0] + 1
        erased = [(head.floor, head.floor)] if trims else []
        change = Change(KEY, head, next_head(head, floor=floor), erased=erased)
        change.added = [(newest, b"row")]
        assert await engine.commit(change)
        states[change.after] = [row for row in [*rows, *change.added] if row[0] >= floor]
        head, rows[:] = change.after, states[change.after]
        return answer

    states = {head: list(rows)}
    monkeypatch.setattr(Partitions, "page", then_commit)
    reading = await engine.read(KEY, EVERYTHING._replace(newest_first=True))
    assert reading.rows[::-1] == states[reading.head]
