"""JSON Lines, and copies from store to store."""

import json
import time

import pytest

from memorystore_server.engines.sqlite import SqliteEngine
from tests.support.api import texts, turns, user
from tests.system.transfer.harness import (
    SKIPPED,
    everything,
    ids,
    log_of,
    run,
    said,
    serving,
    sql,
    write_ballerina,
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "export.jsonl"


@pytest.fixture
def lines(old, file):
    """A header, ann's conversation with two messages, bob's with two, and the end."""
    with serving(old) as api:
        api.AppendMessages(conversation_id="a", owner="ann", messages=[user("é\u2028"), user("2")])
        api.AppendMessages(conversation_id="b", owner="bob", messages=turns(1))
    run("export", file, "--db", old)
    return file.read_text("utf-8").splitlines()


@pytest.mark.parametrize("through_file", [True, False])
def test_a_copy_loses_nothing(through_file, filled, db, file):
    if through_file:
        run("export", file, "--db", filled)
    run("import", file if through_file else filled, "--db", db, "--keep-expiry")
    # Under other defaults, which a copy must not have taken for a conversation's own settings.
    with serving(filled, max_messages=2) as before, serving(db, max_messages=2) as after:
        assert everything(after) == everything(before)
        for name in ids(before):
            request = {"conversation_id": name, "messages": [user("next")]}
            expected = before.AppendMessages(**request)
            assert after.AppendMessages(**request).sequences == expected.sequences


def test_a_copy_exports_the_same_file_and_is_known_again(filled, db, file, tmp_path):
    run("export", file, "--db", filled)
    run("import", file, "--db", db, "--keep-expiry")
    run("export", again := tmp_path / "again.jsonl", "--db", db)
    assert again.read_bytes() == file.read_bytes()
    for source, target in (file, db), (filled, db), (file, filled):
        assert "0 messages. Already there: 5 " in run("import", source, "--db", target).stdout


def test_expiry_starts_at_the_import_unless_it_is_kept(old, db, tmp_path):
    with serving(old, clock=lambda: time.time() - 40 * 86_400) as api:
        for name in "bca":
            api.AppendMessages(conversation_id=name, messages=turns(1))
    done = run("import", old, "--db", db, "--keep-expiry", "--ttl", "30d")
    assert "Imported 0 conversations" in done.stdout
    assert "they have expired: 3" in done.stdout
    run("import", old, "--db", db)
    run("purge", "--idle", "30d", "--db", db)
    with serving(db) as api:
        assert ids(api) == ["a", "c", "b"]
    assert "0 conversations" in run("export", tmp_path / "x", "--db", old, "--ttl", "30d").stdout


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_a_memorystore_source_is_only_read(journal_mode, db, tmp_path):
    (folder := tmp_path / "source").mkdir()
    with serving(folder / "old.db", journal_mode=journal_mode, table_name="mine") as api:
        api.AppendMessages(conversation_id="a", messages=turns(1))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "2 messages" in run("import", folder / "old.db", "--db", db).stdout
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_tenants_are_kept_and_never_merged(old, db, file, tmp_path):
    source = write_ballerina(tmp_path / "ballerina.db", [("same", said("hi"))])
    for tenant in "acme", "beta":
        run("import", source, "--db", old, "--tenant", tenant)
    run("export", file, "--db", old)
    assert "merge" in run("import", file, "--db", db, "--tenant", "x", status=1).stderr
    run("import", file, "--db", db)
    stored = "SELECT tenant, id FROM memorystore_conversations ORDER BY 1"
    assert sql(db, stored) == [("acme", "same"), ("beta", "same")]
    refusal = run("export", tmp_path / "s.db", "--db", db, "--format", "spring", status=1)
    assert "--tenant: 'acme', 'beta'" in refusal.stderr

    joined = b""
    for tenant in "acme", "beta":
        run("export", file, "--db", db, "--tenant", tenant, "--force")
        joined += file.read_bytes()
    file.write_bytes(joined)
    done = run("import", file, "--db", db, "--tenant", "new", status=SKIPPED)
    assert "second tenant's" in done.stderr
    assert sql(db, stored)[2:] == [("new", "same")]


@pytest.mark.parametrize(
    "saved",
    [
        lambda lines: "\ufeff" + "\n".join(lines) + "\n",
        lambda lines: "\r\n".join(lines) + "\r\n",
        lambda lines: "\n" + "\n \t\n".join(lines) + "\n\n",
        lambda lines: "\n".join(lines),
        lambda lines: "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in lines),
    ],
    ids=["bom", "crlf", "blank lines", "no final newline", "encoded again"],
)
def test_a_file_as_people_save_it_gives_the_same(saved, lines, file, old, db):
    file.write_bytes(saved(lines).encode())
    run("import", file, "--db", db, "--keep-expiry")
    with serving(old) as before, serving(db) as after:
        assert everything(after) == everything(before)


@pytest.mark.parametrize(
    ("was", "becomes"),
    [
        ("{", "{broken"),
        ("ROLE_USER", "ROLE_ALIEN"),
        ('"role":"ROLE_USER",', ""),
        ('"text":"é', '"text":"\\ud83d'),
        ('"text":"é', '"text":"\udcff'),
        ('"text"', '"reasoning":{},"text"'),
        ('"sequence":"1"', '"sequence":"-1"'),
        ('"sequence":"1"', '"sequence":1.5'),
        ('"create_time":"20', '"create_time":"x'),
        ('"message"', '"extra":1,"message"'),
        ('"conversation_id":"a"', '"conversation_id":"b"'),
    ],
)
def test_a_bad_line_is_named_and_the_rest_is_kept(was, becomes, lines, file, db):
    assert was in lines[2]
    lines[2] = lines[2].replace(was, becomes, 1)
    file.write_text("\n".join(lines), "utf-8", "surrogateescape")
    done = run("import", file, "--db", db, status=SKIPPED)
    [report] = done.stderr.splitlines()
    assert "line 3: " in report
    assert "é" not in report
    with serving(db) as api:
        assert [texts(log_of(api, name)) for name in "ab"] == [["2"], ["U1", "A1"]]


def test_messages_of_a_lost_conversation_line_reach_no_other_owner(lines, file, db):
    file.write_text("\n".join([*lines[:4], "{broken", *lines[5:]]), "utf-8")
    assert "Skipped: 3 rows" in run("import", file, "--db", db, status=SKIPPED).stdout
    with serving(db) as api:
        assert ids(api) == ["a"]
        assert len(log_of(api, "a")) == 2


def test_a_cut_file_is_reported_and_the_whole_one_completes_it(lines, file, db):
    file.write_text("\n".join(lines[:-2]), "utf-8")
    assert "cut short" in run("import", file, "--db", db, status=SKIPPED).stderr
    file.write_text("\n".join(lines), "utf-8")
    run("import", file, "--db", db)
    with serving(db) as api:
        assert texts(log_of(api, "b")) == ["U1", "A1"]


def test_a_later_version_is_refused(lines, file, db):
    file.write_text("\n".join(lines).replace('"version":1', '"version":2'), "utf-8")
    assert "newer release" in run("import", file, "--db", db, status=1).stderr
    assert not db.exists()


def test_a_conversation_that_is_rewritten_during_an_export_is_whole(old, db, file, monkeypatch):
    with serving(old) as api:
        api.AppendMessages(conversation_id="a", messages=turns(400))
        read, rewrites = SqliteEngine.read, iter([turns(300, start=1000)])

        async def read_after_a_rewrite(engine, key, span=None, **options):
            if span and span.after and (messages := next(rewrites, None)):
                api.ReplaceMessages(conversation_id="a", messages=messages)
            return await read(engine, key, span, **options)

        monkeypatch.setattr(SqliteEngine, "read", read_after_a_rewrite)
        run("export", file, "--db", old)
    run("import", file, "--db", db)
    with serving(db) as api:
        assert texts(log_of(api, "a")) == texts(turns(300, start=1000))
