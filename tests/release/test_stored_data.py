"""A store that a release created and filled opens whole, on the engine that `--engine` names.

The tests share one store and may run in any order: those that change it keep to the tenants
"continued" and "erased", and those that compare answers keep to the other two.
"""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from memorystore_server import running
from tests.conformance.harness import Follower, Served
from tests.release.answers import Recording
from tests.release.harness import MAY_INSTALL, TENANTS, InstalledServer, losses
from tests.release.sample import ODD_OWNER, UNKNOWN_FIELD, Write, fill, secret_of
from tests.support.api import Api, put, refused, sequences, texts, turns, user
from tests.support.release import engines_of
from tests.support.stores import new_table_name

pytestmark = MAY_INSTALL

UNCHANGED_TENANTS = TENANTS[:2]
# Shorter than the hour for which request ids count, as a test moves the clock this far.
FLEETING_SECONDS = 1800
DELETED_TEXT = "deletedbeforethecrash"


@dataclass
class ReleasedStore:
    """Where the store is, and by tenant what the released server was sent and what it answered."""

    settings: dict[str, str]
    writes: dict[str, list[Write]]
    recordings: dict[str, Recording]


class MovableClock:
    """The real time, plus the seconds that a test has skipped."""

    skipped = 0

    def __call__(self):
        return time.time() + self.skipped


@pytest.fixture(scope="module")
def store(commit, released, keys, database, tmp_path_factory):
    if database.name.partition("-")[0] not in engines_of(commit):
        pytest.skip("this engine is newer than the release")
    # `store_settings` would not do: on some engines, the present code has created its schema.
    is_sqlite = database.name == "sqlite"
    db = str(tmp_path_factory.mktemp("store") / "store.db") if is_sqlite else database.url
    store = ReleasedStore({"db": db, "table_name": new_table_name()}, {}, {})
    flags = "--db", db, "--table-name", store.settings["table_name"], "--keys-file", keys.file
    with InstalledServer(released, *flags) as server:
        for tenant in TENANTS:
            with keys.connect(server, tenant) as api:
                store.writes[tenant] = fill(api, tenant)
                if tenant in UNCHANGED_TENANTS:
                    store.recordings[tenant] = Recording(api, store.writes[tenant])
        # The server purges and indexes once a second, so killing it right after these writes
        # almost always leaves that work to the present server.
        with keys.connect(server, "continued") as api:
            deleted = api.chat(*[user(DELETED_TEXT)] * 300, id="deleted")
            fleeting = {"ttl": {"seconds": FLEETING_SECONDS}}
            api.chat(user("Soon gone"), id="fleeting", owner="eve", settings=fleeting)
            api.chat(user("unindexed"), id="last")
            deleted.delete()
            server.kill()
    return store


@pytest.fixture(scope="module")
def clock():
    return MovableClock()


@pytest.fixture(scope="module")
def server(store, keys, clock):
    """The present server, on the released store."""
    with running(**store.settings, keys_file=keys.file, clock=clock) as started:
        yield started


@pytest.fixture
def connect(server, keys):
    with ExitStack() as stack:
        yield lambda tenant: stack.enter_context(keys.connect(server, tenant))


@pytest.mark.parametrize(
    "rpc",
    [
        "GetConversation",
        "ListMessages",
        "GetWindow",
        "WatchConversation",
        "ListConversations",
        "SearchMessages",
        "ExportOwner",
    ],
)
def test_reads_answer_as_they_did_also_from_old_page_tokens_and_etags(store, connect, rpc):
    for tenant, recording in store.recordings.items():
        assert recording.differences(connect(tenant), rpc) == []


def test_a_field_that_the_release_did_not_know_is_kept(connect):
    [message] = connect("acme").chat(id="reused").log()
    assert UNKNOWN_FIELD in message.SerializeToString()


def test_a_retry_of_each_old_write_gets_the_first_answer_and_changes_nothing(store, connect):
    api, recording = connect("acme"), store.recordings["acme"]
    for rpc, request, response in store.writes["acme"]:
        first = recording.decode(response)
        first.pop("conversation", None)  # A retry shows the conversation as it is by then.
        assert losses(first, recording.decode(getattr(api, rpc)(**request)), rpc) == []
    with refused("REQUEST_ID_REUSED"):
        api.chat(id="trip").append(user("Another"), request_id="r0")
    assert recording.differences(api, "GetConversation") == []


def test_old_etags_guard_new_writes(store, connect):
    chat = connect("continued").chat(id="trip")
    etags = [
        write.response.conversation.etag
        for write in store.writes["continued"]
        if write.request["conversation_id"] == "trip"
    ]
    with refused("ETAG_MISMATCH"):
        chat.append(user("Stale"), expected_etag=etags[-2])
    # The release gave out sequence 9 and then removed that message.
    assert chat.append(user("Onward"), expected_etag=etags[-1]).sequences == [10]

    follower = Follower(chat, after_etag=etags[-1])
    event = follower.take()
    follower.close()
    assert (texts(event.messages), event.is_snapshot) == (["Onward"], False)

    with refused("ETAG_MISMATCH"):
        chat.summarize(8, base_etag=etags[0])
    chat.summarize(8, base_etag=etags[-1])
    assert sequences(chat.window().messages) == [10]


def test_a_trimmed_log_goes_on_trimming(connect):
    chat = connect("continued").chat(*turns(1, start=6), id="trimmed")
    assert texts(chat.log()) == ["U5", "A5", "U6", "A6"]
    assert sequences(chat.log()) == [9, 10, 11, 12]


def test_old_messages_can_be_forked_edited_and_removed(connect):
    api = connect("continued")
    chat = api.chat(id="large")
    copy = chat.fork()
    assert copy.log() == chat.log()
    chat.edit(1, user("A sketch"))
    assert chat.remove(2).removed_count == 1
    assert texts(chat.log()) == ["A sketch"]
    assert [hit.conversation_id for hit in api.hits("photo")] == [copy.id]
    assert api.found("sketch") == ["A sketch"]


def test_an_old_conversation_takes_state(connect):
    chat = connect("continued").chat(id="last")
    chat.change(put("small", b"1"), put("large", bytes(100_000), expected_version=""))
    assert chat.state() == {"large": bytes(100_000), "small": b"1"}


def test_the_last_writes_before_a_crash_hold(connect):
    api = connect("continued")
    assert api.found("unindexed") == ["unindexed"]
    assert api.found(DELETED_TEXT) == []
    reused = api.chat(user("Anew"), id="deleted", expected_etag="")
    assert texts(reused.log()) == ["Anew"]


def test_a_sweep_removes_what_expires(connect, server, clock):
    api = connect("continued")
    assert api.listed(owner="eve") == ["fleeting"]
    clock.skipped += FLEETING_SECONDS + 1
    server.sweep()
    # An erasure counts expired conversations too, so it shows whether the sweep found this one.
    assert api.EraseOwner(owner="eve").conversation_count == 0


def test_erasure_reaches_old_data_and_spares_other_owners(store, connect, database):
    api, secret = connect("erased"), secret_of("erased")
    spared = list(api.ExportOwner(owner=ODD_OWNER))
    assert len(api.found(secret)) == 2

    assert api.EraseOwner(owner="ada").conversation_count == 6
    assert (api.listed(owner="ada"), api.found(secret), api.chat(id="fork").log()) == ([], [], [])
    assert list(api.ExportOwner(owner=ODD_OWNER)) == spared
    assert store.recordings["acme"].differences(connect("acme"), "ExportOwner") == []
    if database.name == "sqlite":
        files = Path(store.settings["db"]).parent.iterdir()
        stored = b"".join(file.read_bytes() for file in files)
        assert secret_of("acme").encode() in stored
        assert secret.encode() not in stored
        assert DELETED_TEXT.encode() not in stored


def test_state_waits_for_an_upgrade_of_the_schema_that_a_running_release_survives(
    commit, released, database
):
    if database.name.partition("-")[0] not in set(engines_of(commit)) - {"sqlite"}:
        pytest.skip("the release cannot share this engine's database with the present server")
    table_name = new_table_name()
    with (
        InstalledServer(released, "--db", database.url, "--table-name", table_name) as replica,
        closing(Api(replica.address)) as old,
        Served(db=database.url, table_name=table_name, initialize_schema="never") as new,
    ):
        old.chat(user("old"), id="shared", owner="ada")
        chat = new.chat(user("not upgraded"), id="shared")
        with refused("ENGINE_LACKS_FEATURE"):
            chat.change(put("a"))
        chat.fork()
        new.chat(user("gone"), owner="bob")
        assert new.EraseOwner(owner="bob").conversation_count == 1

        new.restart(initialize_schema="auto")
        chat.append(user("upgraded"), state_changes=[put("a")])
        shared = old.chat(user("old again"), id="shared")
        assert texts(shared.log()) == ["old", "not upgraded", "upgraded", "old again"]
        new.restart(initialize_schema="never")
        assert chat.state() == {"a": b"value"}


def test_a_released_replica_does_not_show_an_unfinished_fork(commit, released, database):
    if database.name.partition("-")[0] not in set(engines_of(commit)) - {"sqlite"}:
        pytest.skip("the release cannot share this engine's database with the present server")
    table_name, seen = new_table_name(), []
    with (
        InstalledServer(released, "--db", database.url, "--table-name", table_name) as replica,
        closing(Api(replica.address)) as old,
        Served(db=database.url, table_name=table_name) as new,
    ):
        new.clock.advance(30)  # Replicas' clocks differ.
        source = new.chat(*turns(150), id="source", owner="ada")

        def look():
            seen.append(old.listed())
            seen.append([hit.conversation_id for hit in old.hits("U1")])
            seen.append(sorted({page.conversation.id for page in old.ExportOwner(owner="ada")}))
            seen.append(old.chat(id="fork").log())

        new.engine.once("after commit", look, lambda change: change.added)
        source.fork("fork")
        assert seen == [["source"], ["source"], ["source"], []]
        assert old.chat(id="fork").log() == source.log()
