"""The commands, the files that other stores write, and what a server then shows."""

import json
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from click.testing import CliRunner

import memorystore_server
from memorystore.v1.message_pb2 import Role
from memorystore_server.cli import main
from tests.support.api import (
    Api,
    assistant,
    call,
    developer,
    put,
    result,
    system,
    tool,
    turns,
    user,
)

SAMPLES = Path(__file__).parents[2] / "samples"
SKIPPED = 3
# Field 1000, a text, as a later release might add it.
UNKNOWN_FIELD = b"\xc2\x3e\x05later"
AWKWARD = "nul\0 \x1b[31m[bold] \u2028\x85 ß😀\r\n'\""


def run(*arguments, status=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


@contextmanager
def serving(db, **settings):
    with (
        memorystore_server.running(db=str(db), **settings) as server,
        closing(Api(server.address)) as api,
    ):
        api.sweep = server.sweep
        yield api


def sql(path, statement, *rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        if rows:
            return connection.executemany(statement, rows).fetchall()
        return connection.execute(statement).fetchall()


def said(text, role="user"):
    return {"role": role, "content": text}


def write_ballerina(path, rows, table="chat_messages", time="2020-02-03 04:05:06"):
    """Adds (key, message) rows. A message that is no dict is stored as it is."""
    sql(
        path,
        f"CREATE TABLE IF NOT EXISTS {table} (id INTEGER PRIMARY KEY AUTOINCREMENT,"
        " message_key TEXT NOT NULL, message_role TEXT NOT NULL, message_json TEXT NOT NULL,"
        " created_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)",
    )
    values = [
        (key, row["role"], json.dumps(row), time)
        if isinstance(row, dict)
        else (key, "user", row, time)
        for key, row in rows
    ]
    sql(path, f"INSERT INTO {table} VALUES (NULL, ?, ?, ?, ?)", *values)
    return path


def log_of(api, conversation_id):
    pages = api.pages("ListMessages", conversation_id=conversation_id, page_size=1000)
    return [message for page in pages for message in page.messages]


def ids(api):
    return [c.id for page in api.pages("ListConversations") for c in page.conversations]


def outline(api):
    """Every conversation, in the form of the samples' expected files."""
    found = {}
    for name in ids(api):
        slot = api.ListMessages(conversation_id=name).system_message
        found[name] = {
            "system": slot.parts[0].text if slot.parts else None,
            "log": [
                [
                    Role.Name(message.role).removeprefix("ROLE_"),
                    next((part.text for part in message.parts if part.HasField("text")), None),
                    [part.tool_call.id for part in message.parts if part.HasField("tool_call")],
                    [p.tool_result.call_id for p in message.parts if p.HasField("tool_result")],
                ]
                for message in log_of(api, name)
            ],
        }
    return found


def fill(api):
    """Stores one of everything that a copy could lose."""
    odd = user(AWKWARD, id="m1", name="ann", metadata={AWKWARD: "1", "b": ""}, token_count=0)
    odd.parts.add().media.data = bytes(range(256))
    odd.create_time.FromNanoseconds(1_500_000_000_123_456_789)
    ancient = user("", create_time={"seconds": -62_135_596_800, "nanos": 1000})
    later = assistant("from a later release")
    later.parts[0].MergeFromString(UNKNOWN_FIELD)
    later_system = system("Be brief.")
    later_system.MergeFromString(UNKNOWN_FIELD)
    native = {"native": {"format": "openai.chat", "json": ' {"role":"user", "content":"\\ud83d"}'}}
    steps = assistant(call("c1", "{broken")), tool(result("c1")), developer("Now in French.")
    api.AppendMessages(
        conversation_id=AWKWARD,
        owner="ann",
        messages=[later_system, odd, later, native, *steps, assistant(), ancient],
    )
    api.UpdateConversation(
        conversation_id=AWKWARD,
        title="A title",
        set_metadata={"k": "v"},
        settings={"capacity": 3, "ttl": {"seconds": 86_400}},
    )

    etag = api.AppendMessages(conversation_id="gaps", messages=turns(5)).conversation.etag
    api.SaveSummary(conversation_id="gaps", text="So far", through_sequence=4, base_etag=etag)
    api.RemoveMessages(conversation_id="gaps", oldest=1)
    api.RemoveMessages(conversation_id="gaps", sequences={"values": [6, 9, 10]})
    api.AppendMessages(conversation_id="emptied", messages=turns(2), settings={"ttl": {}})
    api.RemoveMessages(conversation_id="emptied", log=True)
    api.AppendMessages(conversation_id="long", messages=turns(1300), owner="bob")
    many = [put(f"{number:04}", b"%d" % number) for number in range(2500)]
    api.UpdateState(conversation_id="long", changes=[*many, put("large", bytes(2 << 20))])
    only_state = [put(AWKWARD, bytes(range(256))), put("empty", b"")]
    api.UpdateState(conversation_id="only state", changes=only_state)


def everything(api):
    """All that callers can see, newest conversation first, but for etags and versions."""
    found = []
    for name in ids(api):
        first = api.ListMessages(conversation_id=name)
        window = api.GetWindow(conversation_id=name).window
        first.conversation.ClearField("etag")
        state = [(e.key, e.value, e.update_time) for e in api.chat(id=name).entries()]
        slots = first.system_message, first.summary
        found.append((first.conversation, *slots, log_of(api, name), window, state))
    return found
