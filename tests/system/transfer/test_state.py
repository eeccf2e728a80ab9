"""State in imports that are repeated, and Ballerina's paused runs."""

import json

import pytest

from memorystore_server.engines.sqlite.state import SqliteStateStore
from tests.support.api import put, remove, remove_prefix, texts, user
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


def test_in_a_file_of_several_stores_no_checkpoint_is_guessed(db, old):
    write_ballerina(old, [(key, said("Refund")) for key in ("ours", "both", "twice")])
    write_ballerina(old, [(key, said("Leave")) for key in ("theirs", "both")], table="hr")
    write_checkpoints(old, *((key, APPROVAL) for key in ("ours", "theirs", "both", "twice")))
    write_checkpoints(old, ("twice", APPROVAL), table="more")
    done = run("import", old, "--db", db, "--table", "chat_messages")
    assert "left behind in table 'checkpoints': 3" in done.stdout
    assert "left behind in table 'more': 1" in done.stdout
    with serving(db) as api:
        found = {id: list(api.chat(id=id).state()) for id in api.listed()}
    assert found == {"ours": [KEY], "both": [], "twice": []}


def test_a_damaged_source_removes_no_state_and_a_whole_one_any_amount(db, old, tmp_path):
    file = tmp_path / "export.jsonl"
    with serving(old) as source, serving(db) as target:
        theirs = source.chat(user("hi"), id="c", state_changes=[put(f"k{n}") for n in range(5000)])
        run("export", file, "--db", old)
        run("import", file, "--db", db)
        lines = file.read_text().splitlines()
        for damaged in [*lines[:9], "{", *lines[10:]], lines[:5]:
            file.write_text("\n".join(damaged))
            run("import", file, "--db", db, status=SKIPPED)
            assert target.chat(id="c").state() == theirs.state()
        theirs.change(remove_prefix("k"), put("z"))
        run("import", old, "--db", db)
        assert target.chat(id="c").state() == {"z": b"value"}


def test_an_export_beside_a_busy_agent_has_its_state_and_log_from_one_moment(db, old, monkeypatch):
    with serving(old) as source, serving(db) as target:
        chat, scan = source.chat(id="c"), SqliteStateStore.scan
        chat.change(*(put(f"k{n}") for n in range(1500)))

        async def scan_and_write(*arguments):
            reading = await scan(*arguments)
            step = str(chat.get().message_count + 1)
            chat.append(user(step), state_changes=[put(key, step.encode()) for key in "az"])
            return reading

        with monkeypatch.context() as patch:
            patch.setattr(SqliteStateStore, "scan", scan_and_write)
            run("import", old, "--db", db)
        state, [*_, step] = target.chat(id="c").state(), texts(target.chat(id="c").log())
        assert (len(state), state["a"], state["z"]) == (1502, step.encode(), step.encode())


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
