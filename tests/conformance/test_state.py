"""A conversation's state: UpdateState, GetState, ListState, and state beside messages."""

import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from tests.conformance.harness import Follower
from tests.faults.probes import reason_of
from tests.support.api import put, refused, remove, remove_prefix, texts, turns, unique, user

pytestmark = pytest.mark.usefixtures("keeps_state")

MIB = 1 << 20


def keys_of(chat, **fields):
    return [entry.key for entry in chat.entries(**fields)]


def test_a_write_creates_the_conversation_and_its_entries_read_back(api, chat):
    values = {"a": b"\0\xff", "empty": b"", "😀" * 128: b"x"}
    written = chat.change(*(put(key, value) for key, value in values.items()), owner="ann")
    assert (written.conversation.owner, written.conversation.message_count) == ("ann", 0)
    assert len(set(written.versions)) == 3

    got = chat.send("GetState", keys=["empty", "absent", "a", "empty"])
    assert got.conversation == written.conversation
    assert [(e.key, e.value, e.version) for e in got.entries] == [
        ("empty", b"", written.versions[1]),
        ("a", b"\0\xff", written.versions[0]),
    ]
    assert got.entries[0].update_time.seconds == api.clock.now
    assert not got.remaining_keys
    assert chat.state() == values


def test_an_unknown_conversation_has_no_state_and_a_removal_does_not_create_it(chat):
    assert chat.change(remove("a"), remove_prefix("b")).versions == ["", ""]
    assert chat.change().conversation.etag == ""
    assert chat.send("GetState", keys=["a"]).conversation.etag == ""
    assert chat.state() == {}
    with refused("CONVERSATION_NOT_FOUND"):
        chat.change(put("a", expected_version="old"), must_exist=True)


def test_a_version_never_recurs(chat):
    versions = [chat.change(put("a")).versions[0], chat.change(put("a")).versions[0]]
    versions += chat.change(remove("a"), put("a")).versions[1:]
    chat.delete()
    versions += chat.change(put("a")).versions
    fork = chat.fork(with_state=True)
    versions.append(fork.entries()[0].version)
    fork.delete()
    versions.append(chat.fork(fork.id, with_state=True).entries()[0].version)
    assert len(set(versions)) == 6


@pytest.mark.parametrize("rpc", ["UpdateState", "AppendMessages", "ReplaceMessages"])
def test_a_wrong_version_fails_the_whole_write(chat, rpc):
    chat.append(user("first"))
    [version] = chat.change(put("a", b"1")).versions
    before = chat.get()

    def write(*changes):
        if rpc == "UpdateState":
            return chat.change(*changes, owner="ann").versions
        sent = chat.send(rpc, messages=[user("second")], state_changes=changes, owner="ann")
        return sent.state_versions

    for stale in (
        put("a", expected_version=""),
        put("a", expected_version="no version at all"),
        put("absent", expected_version=version),
        remove("a", expected_version=version[::-1]),
        remove("absent", expected_version=version),
    ):
        with refused("VERSION_MISMATCH", "changes[1].expected_version"):
            write(put("b"), stale)
    assert (chat.get(), chat.state(), texts(chat.log())) == (before, {"a": b"1"}, ["first"])

    versions = write(put("a", b"2", expected_version=version), put("b", b"", expected_version=""))
    assert [(entry.value, entry.version) for entry in chat.entries()] == [
        (b"2", versions[0]),
        (b"", versions[1]),
    ]
    assert texts(chat.log())[-1] == ("first" if rpc == "UpdateState" else "second")


def test_of_many_who_remove_one_version_exactly_one_wins(serve):
    first = serve()
    with first.replica() as second, ThreadPoolExecutor(12) as pool:
        for _ in range(3):
            chat = first.chat()
            [version] = chat.change(put("run")).versions

            def take(number, chat=chat, version=version):
                taker = (first, second)[number % 2].chat(id=chat.id)
                try:
                    taken = [remove("run", expected_version=version)]
                    taker.append(user(f"by {number}"), state_changes=taken, request_id=unique())
                except grpc.RpcError as error:
                    return reason_of(error)
                return f"by {number}"

            outcomes = list(pool.map(take, range(12)))
            winners = [each for each in outcomes if each != "VERSION_MISMATCH"]
            assert len(winners) == 1
            assert (texts(chat.log()), chat.state()) == (winners, {})


def test_writes_that_share_a_commit_see_each_other(chat):
    def add_one(_):
        while True:
            entry = next(iter(chat.entries()), None)
            count, version = (int(entry.value), entry.version) if entry else (0, "")
            try:
                return chat.change(put("count", b"%d" % (count + 1), expected_version=version))
            except grpc.RpcError as error:
                if reason_of(error) != "VERSION_MISMATCH":
                    raise

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(24)))
    assert chat.state() == {"count": b"24"}


def test_the_changes_of_a_write_apply_in_order(chat):
    dice, model = random.Random(5), {}
    keys = ["a", "a\0", "a/", "a/1", "a/2", "a/\U0010ffff", "ab", "b", "b/1", "é"]
    for step in range(25):
        changes = []
        for number in range(dice.randint(1, 8)):
            key, value, kind = dice.choice(keys), b"%d.%d" % (step, number), dice.random()
            if kind < 0.6:
                changes.append(put(key, value, expected_version=None if key in model else ""))
                model[key] = value
            elif kind < 0.8:
                changes.append(remove(key))
                model.pop(key, None)
            else:
                changes.append(remove_prefix(key))
                model = {k: v for k, v in model.items() if not k.startswith(key)}
        chat.change(*changes)
        assert chat.state() == model


def test_a_retry_gets_the_same_versions_and_changes_nothing(chat):
    changes = put("a", b"1", expected_version=""), remove("b"), put("c")
    first = chat.change(*changes, request_id="r")
    chat.change(put("a", b"2"))
    assert chat.change(*changes, request_id="r").versions == first.versions
    assert chat.state()["a"] == b"2"
    with refused("REQUEST_ID_REUSED"):
        chat.change(put("a", b"3"), request_id="r")

    appended = chat.append(user("hi"), state_changes=[put("d")], request_id="s")
    assert chat.append(user("hi"), state_changes=[put("d")], request_id="s") == appended
    with refused("REQUEST_ID_REUSED"):
        chat.append(user("hi"), state_changes=[put("e")], request_id="s")


def test_a_state_write_is_activity_and_changes_the_etag_but_is_no_rewrite(api):
    owner = unique()
    chat, newer = api.chat(*turns(2), owner=owner), api.chat(user("hi"), owner=owner)
    before, follower = chat.get(), Follower(chat)
    follower.catch_up()
    api.clock.advance(5)
    after = chat.change(put("a"), expected_etag=before.etag).conversation
    assert after.last_message_time.seconds == before.last_message_time.seconds + 5
    assert api.listed(owner=owner) == [chat.id, newer.id]
    with refused("ETAG_MISMATCH"):
        chat.change(put("b"), expected_etag=before.etag)
    assert not any(event.is_snapshot or event.messages for event in follower.catch_up())
    follower.close()
    after = chat.summarize(2, base_etag=before.etag).conversation
    assert chat.change(remove("absent"), remove_prefix("absent")).conversation == after


def test_replacing_removing_and_trimming_messages_leaves_state_alone(chat):
    settings = {"capacity": 2, "overflow": OVERFLOW_TRIM}
    chat.append(state_changes=[put("a", b"1")], settings=settings)
    entries = chat.entries()
    chat.append(*turns(80))
    assert chat.get().message_count == 2
    chat.replace(*turns(1))
    chat.remove(log=True)
    chat.replace()
    assert chat.entries() == entries


def test_state_goes_with_deletion_expiry_and_erasure(api):
    owner = unique()
    deleted, expired, erased = chats = api.chat(), api.chat(), api.chat()
    expired.update(settings={"ttl": {"seconds": 10}})
    for chat in chats:
        chat.change(put("old"), put("large", bytes(MIB)), owner=owner if chat is erased else "")
    api.clock.advance(8)
    expired.change(put("keeps it alive"))
    api.clock.advance(8)
    assert "old" in expired.state()

    deleted.delete()
    api.clock.advance(8)
    assert api.EraseOwner(owner=owner).conversation_count == 1
    for chat in chats:
        assert chat.state() == {}
        assert not chat.send("GetState", keys=["old"]).entries
        chat.change(put("new", expected_version=""), put("old", b"2", expected_version=""))
        assert chat.state() == {"new": b"value", "old": b"2"}


def test_listing_by_prefix_and_after_a_key_in_both_directions(chat):
    keys = ["a", "a\0", "a/1", "a/2", "a/é", "a/\uffff", "a/😀", "a0", "b"]
    chat.change(*map(put, reversed(keys)))
    for prefix in "", "a", "a/", "a/1", "c", "A":
        for after_key in "", "a", "a/10", "a/2", "z", "\0":
            for descending in False, True:
                expected = [
                    key
                    for key in (keys[::-1] if descending else keys)
                    if key.startswith(prefix)
                    and (not after_key or (key < after_key if descending else key > after_key))
                ]
                options = {"prefix": prefix, "after_key": after_key, "descending": descending}
                assert keys_of(chat, page_size=4, **options) == expected
    [entry] = chat.entries(prefix="b", keys_only=True)
    assert (entry.value, entry.version) == (b"", chat.entries(prefix="b")[0].version)


def test_a_page_token_belongs_to_its_request_and_its_conversation(chat):
    chat.change(put("a"), put("b"), put("c"))
    token = chat.send("ListState", page_size=1).next_page_token
    for other in {"prefix": "a"}, {"descending": True}, {"after_key": "a"}:
        with refused("INVALID_FIELD", "page_token"):
            chat.send("ListState", page_token=token, **other)
    assert not chat.send("ListState", page_size=3).next_page_token
    chat.delete()
    chat.change(put("z"))
    assert not chat.send("ListState", page_token=token).entries


def test_responses_stay_within_what_a_plain_stub_receives(api):
    chat, dice = api.chat(), random.Random(2)
    values = {f"k{number}": dice.randbytes(MIB + number) for number in range(7)}
    for key, value in values.items():
        chat.change(put(key, value), owner=chat.id)
    assert chat.state() == values

    remaining, got = [*reversed(values), "absent"], []
    while remaining:
        page = chat.send("GetState", keys=remaining)
        assert 1 <= len(page.entries) <= 2
        got += [(entry.key, entry.value) for entry in page.entries]
        remaining = page.remaining_keys
    assert got == list(reversed(values.items()))

    pages = list(api.ExportOwner(owner=chat.id))
    assert {entry.key: entry.value for page in pages for entry in page.state} == values


def test_an_export_has_each_conversations_messages_and_then_its_state(api):
    owner = unique()
    both, plain, emptied = (api.chat(*turns(1), owner=owner) for _ in range(3))
    both.change(*(put(f"{number:04}") for number in range(1500)))
    emptied.change(put("a"))
    emptied.change(remove("a"))
    pages = [(p.conversation.id, texts(p.messages), p.state) for p in api.ExportOwner(owner=owner)]
    assert [(id, said) for id, said, state in pages if not state] == [
        (chat.id, ["U1", "A1"]) for chat in (plain, both, emptied)
    ]
    assert [entry for id, _, state in pages if id == both.id for entry in state] == both.entries()


def test_a_fork_has_state_only_if_asked_and_it_is_its_own(api, chat):
    values = {f"{number:03}": b"%d" % number for number in range(600)} | {"large": bytes(2 * MIB)}
    chat.append(*turns(2), state_changes=[put(key, value) for key, value in values.items()])
    api.clock.advance(5)
    assert chat.fork().state() == {}
    fork = chat.fork(with_state=True, through_sequence=2)
    assert (fork.state(), texts(fork.log())) == (values, ["U1", "A1"])
    assert fork.entries()[0].update_time == chat.entries()[0].update_time
    fork.change(remove_prefix("0"))
    assert chat.state() == values
    chat.delete()
    api.EraseOwner(owner=unique())  # This purges.
    assert fork.state() == {key: value for key, value in values.items() if key[0] != "0"}


def test_a_fork_starts_again_if_the_state_changes_under_it(serve):
    api = serve()
    chat = api.chat(user("before"), state_changes=[put(f"{n:03}", b"old") for n in range(600)])

    def change():
        chat.append(user("after"), state_changes=[put("000", b"new"), put("599", b"new")])

    api.engine.once("after commit", change, lambda c: c.key.id == "fork" and c.written_state)
    fork = chat.fork("fork", with_state=True)
    assert not api.engine.is_waiting
    assert (fork.state(), texts(fork.log())) == (chat.state(), ["before", "after"])


def test_one_write_removes_ten_thousand_keys_by_prefix_and_no_more(chat):
    for start in range(0, 10_000, 2000):
        chat.change(*(put(f"a/{number}", b"") for number in range(start, start + 2000)))
    chat.change(put("a"), put("b"))
    for too_many in [remove_prefix("a")], [remove_prefix("b"), remove_prefix("a/")]:
        with refused("LIMIT_EXCEEDED", "remove_prefix", "10000"):
            chat.change(put("c"), *too_many)
    chat.change(remove_prefix("a/"))
    assert keys_of(chat) == ["a", "b"]


@pytest.mark.parametrize(
    ("change", "reason", "mention"),
    [
        (put(""), "INVALID_FIELD", "changes[1].key"),
        (remove_prefix(""), "INVALID_FIELD", "changes[1].key"),
        (put("é" * 257), "LIMIT_EXCEEDED", "changes[1].key"),
        ({"key": "a"}, "INVALID_FIELD", "needs a value"),
        ({"key": "a", "remove": False}, "INVALID_FIELD", "needs a value"),
        (remove_prefix("a") | {"expected_version": ""}, "INVALID_FIELD", "expected_version"),
    ],
)
def test_an_invalid_change_is_named_and_nothing_is_stored(chat, change, reason, mention):
    with refused(reason, mention):
        chat.change(put("fine"), change)
    with refused(reason, mention):
        chat.append(user("hi"), state_changes=[put("fine"), change])
    assert chat.get().etag == ""


def test_requests_above_the_limits_are_refused(chat):
    with refused("LIMIT_EXCEEDED", "changes", "10000"):
        chat.change(*[put("a")] * 10_001)
    with refused("LIMIT_EXCEEDED", "--max-write-bytes"):
        chat.change(put("a", bytes(12 * MIB + 1)))
    with refused("LIMIT_EXCEEDED", "keys", "10000"):
        chat.send("GetState", keys=["a"] * 10_001)
    with refused("LIMIT_EXCEEDED", "keys", "bytes"):
        chat.send("GetState", keys=["a" * 500] * 2100)
    with refused("INVALID_FIELD", "keys"):
        chat.send("GetState", keys=[""])
    for field in "prefix", "after_key":
        with refused("LIMIT_EXCEEDED", field):
            chat.send("ListState", **{field: "a" * 513})


def test_state_obeys_the_owner(serve):
    chat = serve(require_owner=True).chat()
    with refused("OWNER_REQUIRED"):
        chat.change(put("a"))
    chat.change(put("a"), owner="ann")
    with refused("OWNER_MISMATCH"):
        chat.change(put("b"), owner="bob")
    assert keys_of(chat) == ["a"]


def test_an_engine_without_state_says_so_and_loses_none(serve):
    api = serve()
    chat, plain = api.chat(user("hi"), state_changes=[put("a")], owner="ann"), api.chat(user("hi"))
    assert "state" in api.GetServerInfo().features
    api.engine.state_store = None
    assert "state" not in api.GetServerInfo().features
    for call in (
        lambda: plain.change(put("a")),
        lambda: plain.append(user("hi"), state_changes=[put("a")]),
        lambda: plain.replace(user("hi"), state_changes=[put("a")]),
        lambda: plain.send("GetState", keys=["a"]),
        lambda: plain.fork(with_state=True),
        plain.entries,
        chat.delete,
        lambda: list(api.ExportOwner(owner="ann")),
    ):
        with refused("ENGINE_LACKS_FEATURE"):
            call()
    assert plain.fork().delete().removed_count == 1
