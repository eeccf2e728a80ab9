"""Exports to other stores' schemas, backups, and how their files appear."""

import json
import shutil
import stat

import grpc
import pytest

from memorystore_server.cli import transfer
from memorystore_server.transfer import backup, jsonl
from tests.support.api import (
    assistant,
    call,
    developer,
    result,
    system,
    texts,
    thought,
    tool,
    turns,
    user,
)
from tests.system.transfer.harness import (
    everything,
    log_of,
    outline,
    run,
    said,
    serving,
    sql,
    write_ballerina,
)

COMMANDS = [["export"], ["export", "--format=ballerina"], ["export", "--format=spring"], ["backup"]]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def mixed(db):
    messages = [
        system("rules"),
        user("look", name="ann"),
        assistant(thought()),
        assistant(call("c1", '{"n": 1.50}'), call("c2", "{broken")),
        tool(result("c1", "one", name=""), result("c2", "two")),
        developer("late"),
        assistant("done"),
    ]
    with serving(db) as api:
        api.AppendMessages(conversation_id="k", owner="ann", messages=messages)
    return db


def test_ballerina_in_and_out_gives_the_same_rows(old, db, out):
    rows = [
        ("", said("rules", "system")),
        ("", {"role": "user", "content": {"strings": ["a", "c"], "insertions": [{"b": 1.0}]}}),
        ("k", '{"role":"user", "content":"\\ud83d"}'),
        ("k", {"role": "assistant", "content": None, "toolCalls": [{"name": "f"}]}),
        ("k", {"role": "function", "content": None, "name": "f"}),
    ]
    run("import", write_ballerina(old, rows), "--db", db)
    assert "Left out" not in run("export", out, "--db", db, "--format", "ballerina").stdout
    assert sql(out, "SELECT * FROM chat_messages") == sql(old, "SELECT * FROM chat_messages")
    indexes = sql(out, "SELECT name, \"unique\" FROM pragma_index_list('chat_messages') ORDER BY 1")
    assert indexes == [("chat_messages_key_id_idx", 0), ("chat_messages_system_uidx", 1)]


def test_a_redaction_is_not_undone_by_the_native_form(old, db, out):
    run("import", write_ballerina(old, [("k", said("secret"))]), "--db", db)
    with serving(db) as api:
        [message] = log_of(api, "k")
        message.parts[0].text = "redacted"
        api.UpdateMessage(conversation_id="k", sequence=1, message=message)
    run("export", out, "--db", db, "--format", "ballerina")
    assert b"secret" not in out.read_bytes()


def test_other_messages_become_ballerinas_records_and_losses_are_counted(mixed, out):
    done = run("export", out, "--db", mixed, "--format", "ballerina")
    calls = [
        {"name": "look", "arguments": {"n": 1.5}, "id": "c1"},
        {"name": "look", "arguments": None, "id": "c2"},
    ]
    assert [json.loads(row) for (row,) in sql(out, "SELECT message_json FROM chat_messages")] == [
        said("rules", "system"),
        {"role": "user", "content": "look", "name": "ann"},
        {"role": "assistant", "content": None, "toolCalls": calls},
        {"role": "function", "content": "one", "name": "look", "id": "c1"},
        {"role": "function", "content": "two", "name": "look", "id": "c2"},
        {"role": "assistant", "content": "done", "toolCalls": None},
    ]
    assert sorted(map(str.strip, done.stdout.splitlines()[2:])) == [
        "owners: 1",
        "reasoning: 1",
        "tool arguments that are no JSON object: 1",
        "whole messages: 2",
    ]


def test_spring_keeps_text_and_owners_and_counts_the_rest(mixed, out, old):
    done = run("export", out, "--db", mixed, "--format", "spring")
    for loss in "whole messages: 3", "tool calls: 2", "tool results: 2", "reasoning: 1":
        assert loss in done.stdout
    run("import", out, "--db", old)
    with serving(old) as api:
        assert api.GetConversation(conversation_id="k").conversation.owner == "ann"
        assert outline(api)["k"]["system"] == "rules"
        assert texts(log_of(api, "k")) == ["look", "late", "done"]


def test_an_export_may_take_one_owner(filled, out):
    assert "1 conversation with 2600" in run("export", out, "--db", filled, "--owner", "bob").stdout


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_file_is_private_and_replaces_none_unasked(command, mixed, out, tmp_path):
    out.write_text("precious")
    assert "--force" in run(*command, out, "--db", mixed, status=1).stderr
    assert out.read_text() == "precious"
    before = set(tmp_path.iterdir())
    run(*command, out, "--db", mixed, "--force")
    assert b"rules" in out.read_bytes()
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert "itself" in run(*command, mixed, "--db", mixed, "--force", status=1).stderr
    assert "no such file" in run(*command, tmp_path / "x", "--db", tmp_path / "y", status=1).stderr
    assert "cannot write" in run(*command, tmp_path / "no" / "x", "--db", mixed, status=1).stderr
    assert set(tmp_path.iterdir()) == before


def test_a_failed_export_leaves_no_file(mixed, out, tmp_path, monkeypatch):
    def fail(_writer):
        assert not out.exists()
        raise OSError(28, "No space left on device")

    before = set(tmp_path.iterdir())
    monkeypatch.setattr(jsonl.Writer, "finish", fail)
    assert "No space left" in run("export", out, "--db", mixed, status=1).stderr
    assert set(tmp_path.iterdir()) == before


def test_a_backup_is_one_moment_of_a_live_store_and_restores(filled, out, db, monkeypatch):
    with serving(filled) as api:
        etag = api.AppendMessages(conversation_id="a", messages=turns(1)).conversation.etag
        expected, later = everything(api), []

        def write_meanwhile(_done, _total):
            later.append(api.AppendMessages(conversation_id="a", messages=[user("later")]))

        def back_up(config, target, _on_progress, overwrite):
            backup.back_up(config, target, write_meanwhile, overwrite=overwrite)

        monkeypatch.setattr(backup, "_PAGES_PER_STEP", 10)
        monkeypatch.setattr(transfer, "back_up", back_up)
        run("backup", out, "--db", filled)
    assert len(later) > 3
    assert sql(out, "PRAGMA integrity_check") == [("ok",)]
    assert sql(out, "PRAGMA journal_mode") == [("delete",)]

    with serving(shutil.copy(out, db)) as api:
        assert everything(api) == expected
        assert api.SearchMessages(query="U1300").hits
        api.AppendMessages(conversation_id="a", messages=[user("later")], expected_etag=etag)
        with pytest.raises(grpc.RpcError, match="ABORTED"):
            api.DeleteConversation(conversation_id="a", expected_etag=later[0].conversation.etag)


def test_backup_takes_our_sqlite_files_only(old, out):
    assert "export" in run("backup", out, "--db", "redis://127.0.0.1:1", status=1).stderr
    write_ballerina(old, [("k", said("hi"))])
    assert "--table-name" in run("backup", out, "--db", old, status=1).stderr
