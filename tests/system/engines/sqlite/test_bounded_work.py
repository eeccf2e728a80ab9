"""No read, commit or purge step holds the event loop or the write lock for many bytes."""

import asyncio
import threading
from contextlib import closing

import apsw
import pytest

from memorystore_server.engines.protocol import Change, Key, Span
from memorystore_server.engines.sqlite import SqliteEngine
from memorystore_server.engines.sqlite.checkpoints import Checkpoints
from memorystore_server.engines.sqlite.tables import Tables
from tests.support.records import (
    KEY,
    create,
    delete,
    new_head,
    purge_all,
    rows,
    stored_rows,
    update,
)

MIB = 1 << 20
WINDOW = Span(0, 1000, limit=100, max_bytes=64 * MIB)


@pytest.fixture
async def engine(db):
    engine = SqliteEngine(db)
    await engine.open()
    yield engine
    await engine.close()


@pytest.fixture
def ask(engine, db):
    """Run a query on a connection of the test's own."""
    with closing(apsw.Connection(db)) as connection:
        yield lambda sql: connection.execute(sql).get


@pytest.fixture
def on_loop(monkeypatch):
    """Return `watch(name)`, whose list tells where each completed call of that method ran."""

    def watch(name):
        real, places = getattr(Tables, name), []

        def method(*arguments):
            result = real(*arguments)
            places.append(threading.current_thread() is threading.main_thread())
            return result

        monkeypatch.setattr(Tables, name, method)
        return places

    return watch


def heavy_rows(count, size):
    return [(sequence, b"x" * size) for sequence in range(1, count + 1)]


def pages_written(engine):
    return engine._writer.tables.connection.status(apsw.SQLITE_DBSTATUS_CACHE_WRITE, True)[0]


@pytest.mark.parametrize(
    ("added", "slots", "is_small"),
    [
        (rows(1, 100), b"slots", True),
        (heavy_rows(1, 2 * MIB), b"", False),
        (heavy_rows(40, 50_000), b"", False),
        ([], b"x" * 2 * MIB, False),
    ],
    ids=["small", "one large row", "many rows", "large slots"],
)
async def test_only_a_small_read_runs_on_the_event_loop(engine, on_loop, added, slots, is_small):
    head = await create(engine, added=added, slots=slots)
    places = on_loop("read")
    is_whole = await engine.read(KEY, WINDOW, slots=True) == (head, added, slots, {})
    await engine.read(KEY)
    assert (is_whole, places) == (True, [is_small, True])


async def test_small_reads_do_not_queue_behind_large_ones(engine):
    head = await create(engine, added=heavy_rows(1, 2 * MIB))
    for number in range(15):
        await create(engine, Key("heavy", str(number)), data=b"x" * 100_000)
    listing = {"after": None, "newest_first": True, "limit": 1000}
    may_end = threading.Event()
    large = [
        asyncio.create_task(engine._readers.large.run(may_end.wait, 60)),
        asyncio.create_task(engine.read(KEY, WINDOW)),
        asyncio.create_task(engine.list_heads("heavy", None, **listing)),
    ]
    try:
        for _ in range(3):
            await engine.ping()
            assert await engine.versions([KEY]) == {KEY: head.version}
            assert await engine.list_heads("tenant", None, **listing) == [head]
        assert not any(each.done() for each in large)
    finally:
        may_end.set()
    _, reading, heads = await asyncio.gather(*large)
    assert (len(reading.rows), len(heads)) == (1, 15)


async def test_finding_the_tenants_does_not_visit_every_head(engine):
    await asyncio.gather(*(create(engine, Key(f"t{n % 3}", str(n))) for n in range(900)))
    await engine.ping()  # The first query also reads the schema.
    steps = []
    engine._readers.small.tables.connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
    assert await engine.tenants() == ["t0", "t1", "t2"]
    assert len(steps) < 300


async def test_a_commit_that_overwrites_much_leaves_the_event_loop(engine, on_loop):
    head = await create(engine, added=[*heavy_rows(1, 2 * MIB), *rows(2, 3)], slots=b"x" * 2 * MIB)
    places = on_loop("apply")
    for change in {"slots": b"small"}, {"edited": [(1, b"small")]}:
        for _ in range(2):
            head = await update(engine, head, **change)
    assert places == [False, True, False, True]


async def test_a_small_commit_waits_for_one_large_commit_at_most(engine):
    order = []

    async def commit(name, added):
        await create(engine, Key("tenant", name), added=added)
        order.append(name)

    large = [commit(f"large {number}", heavy_rows(1, MIB)) for number in range(5)]
    await asyncio.gather(*large, commit("small", rows(1, 1)))
    assert order.index("small") <= 1


async def test_small_commits_go_on_during_a_checkpoint(engine, monkeypatch):
    is_copying, may_copy, copy = threading.Event(), threading.Event(), Checkpoints.copy
    monkeypatch.setattr(
        Checkpoints, "copy", lambda self: (is_copying.set(), may_copy.wait(60), copy(self))
    )
    try:
        head = await create(engine, added=heavy_rows(1, 9 * MIB))
        assert await asyncio.to_thread(is_copying.wait, 60)
        await update(engine, head, added=rows(2, 2))
    finally:
        may_copy.set()


@pytest.mark.parametrize("removal", ["deletion", "trim", "newest"])
async def test_large_rows_are_overwritten_by_the_purge_in_small_steps(engine, ask, removal):
    head = await create(engine, added=heavy_rows(9, MIB // 2))
    pages_written(engine)
    if removal == "deletion":
        await delete(engine, head, erased=[(1, 9)])
    elif removal == "trim":
        await update(engine, head, {"floor": 9}, erased=[(1, 8)])
    else:
        await update(engine, head, erased=[(2, 9)])
    kept = {"deletion": [], "trim": [9], "newest": [1]}[removal]
    assert [sequence for sequence, _ in await stored_rows(engine)] == kept
    assert pages_written(engine) < 40
    while await engine.purge():
        assert pages_written(engine) * 4096 < 1.2 * MIB
    assert ask("SELECT count(*) FROM memorystore_messages") == len(kept)


async def test_removing_many_rows_of_medium_size_writes_about_a_page_for_each(engine):
    head = await create(engine, added=heavy_rows(100, 40_000))
    pages_written(engine)
    await update(engine, head, erased=[(2, 100)])
    assert pages_written(engine) < 150


async def test_a_purge_step_takes_the_rows_of_many_short_logs(engine):
    keys = [Key("tenant", str(number)) for number in range(100)]
    heads = await asyncio.gather(*(create(engine, key, added=rows(1, 10)) for key in keys))
    await asyncio.gather(*(delete(engine, head, erased=[(1, 10)]) for head in heads))
    assert [await engine.purge() for _ in range(3)] == [True, True, False]


async def test_an_owners_purge_leaves_what_is_known_to_be_others(engine, db, ask):
    async def stored(name, owner):
        return await create(engine, Key("tenant", name), added=rows(1, 1200), owner=owner)

    await delete(engine, await stored("deleted", "bob"), discarded_through=1200)
    await update(engine, await stored("trimmed", "bob"), {"floor": 1200}, discarded_through=1199)
    await delete(engine, await stored("own", "ada"), discarded_through=1200)
    # This process cannot know whose a log was that another one has deleted.
    await (other := SqliteEngine(db)).open()
    await delete(other, await stored("deleted elsewhere", "ada"), discarded_through=1200)
    await other.close()

    step = await engine.plan_purge("tenant", "ada")
    while await step():
        pass
    assert ask("SELECT count(*) FROM memorystore_messages") == 2400
    await purge_all(engine)
    assert ask("SELECT count(*) FROM memorystore_messages") == 1


async def test_a_refused_commit_discards_nothing(engine):
    head = await create(engine, added=rows(1, 3))
    assert not await engine.commit(Change(KEY, new_head(log=head.log), None, erased=[(1, 3)]))
    assert not await engine.purge()
