"""State in imports that are repeated, and Ballerina's paused runs."""

import json

import pytest

from tests.support.api import put, remove, texts, user
from tests.system.transfer.harness import SKIPPED, run, said, serving, sql, write_ballerina

KEY = "ballerina/checkpoint"
APPROVAL = '{"sessionId": "k", "note": "ß😀"}'


def write_checkpoints(path, *rows, table="checkpoints"):
    columns = "session_id TEXT PRIMARY KEY, approval_json TEXT, updated_at TEXT"
    sql(path, f"CREATE TABLE {table} ({columns})")
    sql(path, f"INSERT INTO {table} VALUES (?, ?, '2020-02-03 04:05:06')", *rows)


def test_ballerinas_checkpoints_become_state_and_go_back(db, old, tmp_path):
    write_ballerina(old, [("k", said("Refund")), ("plain", said("Hi"))])
    write_checkpoints(old, ("k", APPROVAL), ("alone", "{}"), ("null", None), table="Paused")
    done = run("import", old, "--db", db, status=SKIPPED)
    assert "'null', table 'Paused': approval_json is NULL" in done.stderr
    with serving(db) as api:
        [entry] = api.chat(id="k").entries()
        assert (entry.key, entry.value.decode()) == (KEY, APPROVAL)
        assert entry.update_time.ToJsonString() == "2020-02-03T04:05:06Z"
        assert (api.chat(id="alone").state(), api.chat(id="plain").state()) == ({KEY: b"{}"}, {})
        api.chat(id="plain").change(put("other"), put(KEY, b"\xff"))

    done = run("export", back := tmp_path / "back.db", "--db", db, "--format", "ballerina")
    assert "entries of state: 2" in done.stdout
    rows = "SELECT * FROM {} WHERE session_id != 'null' ORDER BY 1"
    assert sql(back, rows.format("checkpoints")) == sql(old, rows.format("Paused"))


def test_of_several_tables_of_checkpoints_none_is_guessed(db, old):
    write_ballerina(old, [("k", said("Refund"))])
    write_checkpoints(old, ("k", APPROVAL), table="one")
    write_checkpoints(old, ("k", APPROVAL), table="other")
    assert run("import", old, "--db", db).stdout.count("rows left behind") == 2
    with serving(db) as api:
        assert api.chat(id="k").state() == {}


def test_a_checkpoint_that_was_taken_does_not_come_back(db, old):
    write_ballerina(old, [("there", said("Refund")), ("here", said("Refund"))])
    write_checkpoints(old, ("there", APPROVAL), ("here", APPROVAL))
    run("import", old, "--db", db)
    sql(old, "DELETE FROM checkpoints WHERE session_id = 'there'")
    write_ballerina(old, [("there", said("Done", "assistant"))])
    with serving(db) as api:
        api.chat(id="here").change(remove(KEY))
        assert "Already there: 1" in run("import", old, "--db", db).stdout
        assert api.chat(id="here").state() == api.chat(id="there").state() == {}
        assert texts(api.chat(id="there").log()) == ["Refund", "Done"]


@pytest.mark.parametrize("has_target_changed", [False, True])
def test_a_repeated_import_follows_the_source_unless_both_have_changed(db, old, has_target_changed):
    with serving(old) as source, serving(db) as target:
        changes = [put(f"{number:04}") for number in range(4500)]
        theirs, ours = source.chat(user("hi"), id="c", state_changes=changes), target.chat(id="c")
        run("import", old, "--db", db)
        if has_target_changed:
            ours.change(remove("0001"), put("mine"))
        before = ours.entries()
        assert "Already there: 1" in run("import", old, "--db", db).stdout
        assert ours.entries() == before

        theirs.change(put("0002", b"new"), remove("3000"))
        run("import", old, "--db", db, status=SKIPPED if has_target_changed else 0)
        if has_target_changed:
            assert ours.entries() == before
        else:
            assert ours.state() == theirs.state()


def test_a_line_of_state_that_is_out_of_place_is_named_and_the_rest_is_kept(db, tmp_path):
    def state(name, key, **fields):
        return {"conversation_id": name, "state": {"key": key, "value": "eA==", **fields}}

    lines = [{"format": "memorystore", "version": 1}, {"conversation_id": "c", "conversation": {}}]
    lines += [state("c", "b"), state("c", "a"), state("c", ""), state("other", "c")]
    lines += [state("c", "d", update_time="soon"), state("c", "e"), {"end": True}]
    (file := tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, lines)))
    done = run("import", file, "--db", db, status=SKIPPED)
    assert [line.split("line ")[1][0] for line in done.stderr.splitlines()] == list("4567")
    with serving(db) as api:
        assert api.chat(id="c").state() == {"b": b"x", "e": b"x"}
