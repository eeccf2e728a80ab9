"""An import adds nothing twice and overwrites nothing newer."""

import threading

import pytest

from memorystore_server.engines.sqlite import SqliteEngine
from memorystore_server.errors import StorageFull
from tests.support.api import texts, user
from tests.system.transfer.harness import (
    SKIPPED,
    ids,
    log_of,
    outline,
    run,
    said,
    serving,
    sql,
    write_ballerina,
)


def numbered(key, count, start=0):
    return [(key, said(str(n))) for n in range(start, start + count)]


def test_a_second_import_changes_nothing(db, old):
    write_ballerina(old, [("a", said("rules", "system")), *numbered("a", 2), *numbered("b", 4100)])
    assert "2 conversations with 4102 messages" in run("import", old, "--db", db).stdout
    with serving(db) as api:
        api.RemoveMessages(conversation_id="a", oldest=1)
        api.AppendMessages(conversation_id="a", messages=[user("newer")])
        before = api.ListConversations()
        again = run("import", old, "--db", db).stdout
        assert api.ListConversations() == before
    assert "0 conversations with 0 messages. Already there: 2 conversations" in again


def test_a_source_that_grew_brings_its_new_messages_unless_somebody_wrote(db, old):
    rows = [("quiet", said("rules", "system")), *numbered("quiet", 2500), *numbered("busy", 1)]
    run("import", write_ballerina(old, rows), "--db", db)
    write_ballerina(old, numbered("quiet", 2, 2500) + numbered("busy", 1, 1))
    sql(old, "UPDATE chat_messages SET message_json = replace(message_json, 'rules', 'laws')")
    with serving(db) as api:
        api.AppendMessages(conversation_id="busy", messages=[user("newer")])
        done = run("import", old, "--db", db, status=SKIPPED)
        assert texts(log_of(api, "quiet")) == [str(n) for n in range(2502)]
        assert outline(api)["quiet"]["system"] == "laws"
        assert texts(log_of(api, "busy")) == ["0", "newer"]
    assert "'busy': it has changed both" in done.stderr
    assert "1 conversation with 2 messages" in done.stdout


def test_a_conversation_that_is_not_the_sources_is_left_alone(db, old, tmp_path):
    other = write_ballerina(tmp_path / "other.db", [("imported", said("other"))])
    run("import", other, "--db", db)
    write_ballerina(old, numbered("imported", 3) + numbered("live", 2500) + numbered("new", 1))
    with serving(db) as api:
        api.AppendMessages(conversation_id="live", messages=[user("mine")])
        done = run("import", old, "--db", db, "--owner", "ann", status=SKIPPED)
        assert "Skipped: 0 rows and 2 conversations" in done.stdout
        assert [texts(log_of(api, name)) for name in ids(api)] == [["0"], ["mine"], ["other"]]
        done = run("import", old, "--db", db, "--owner", "bob", status=SKIPPED)
        assert "'new': the target has a conversation of that id with another owner" in done.stderr


@pytest.mark.parametrize("commits", [0, 1, 3])
def test_an_interrupted_import_goes_on_where_it_stopped(commits, db, old, monkeypatch):
    write_ballerina(old, numbered("a", 10) + numbered("b", 6500) + [("b", said("S", "system"))])
    commit, allowed = SqliteEngine.commit, iter(range(commits))

    async def commit_until_full(engine, change):
        if next(allowed, None) is None:
            raise StorageFull
        return await commit(engine, change)

    with monkeypatch.context() as patch:
        patch.setattr(SqliteEngine, "commit", commit_until_full)
        assert "run the import again" in run("import", old, "--db", db, status=1).stderr
    rehearsed = run("import", old, "--db", db, "--dry-run").stdout
    assert rehearsed.replace("Would import", "Imported") == run("import", old, "--db", db).stdout
    with serving(db) as api:
        assert texts(log_of(api, "a")) == [str(n) for n in range(10)]
        assert texts(log_of(api, "b")) == [str(n) for n in range(6500)]
        assert outline(api)["b"]["system"] == "S"


def test_a_dry_run_counts_and_creates_nothing(db, old):
    write_ballerina(old, [*numbered("a", 4100), ("b", "{broken")])
    done = run("import", old, "--db", db, "--dry-run", status=SKIPPED)
    assert "Would import 2 conversations with 4100 messages" in done.stdout
    assert list(db.parent.iterdir()) == [old]


def test_required_owners_and_size_limits_hold(db, old):
    write_ballerina(old, [("a", said("x" * 2000)), ("a", said("small"))])
    assert "--owner" in run("import", old, "--db", db, "--require-owner", status=SKIPPED).stderr
    done = run("import", old, "--db", db, "--max-write-bytes", 1024, status=SKIPPED)
    assert "id 1: the message is above the limit" in done.stderr
    with serving(db) as api:
        assert texts(log_of(api, "a")) == ["small"]


def test_a_server_goes_on_writing_during_an_import(db, old):
    write_ballerina(old, [row for n in range(600) for row in numbered(f"k{n}", 10)])
    with serving(db) as api:
        written, is_done = [], threading.Event()

        def write():
            while not is_done.is_set() and len(written) < 5000:
                api.AppendMessages(conversation_id="live", messages=[user(str(len(written)))])
                written.append(str(len(written)))

        writer = threading.Thread(target=write)
        writer.start()
        try:
            assert "600 conversations with 6000" in run("import", old, "--db", db).stdout
            assert writer.is_alive() or len(written) == 5000
        finally:
            is_done.set()
            writer.join()
        assert texts(log_of(api, "live")) == written != []
        assert ids(api).index("k599") < ids(api).index("k0")
        assert len(ids(api)) == 601
