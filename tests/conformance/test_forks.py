"""ForkConversation of any size, beside other writes, retries and crashes."""

import asyncio
import time
from contextlib import ExitStack, suppress
from threading import Event

import pytest
from grpc import FutureTimeoutError

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from memorystore.v1.memory_store_pb2 import ForkConversationRequest, UpdateMessageRequest
from memorystore_server.errors import StorageUnavailable
from memorystore_server.model.head import data_of
from memorystore_server.model.rows import size_of
from memorystore_server.store.unfinished_fork import COMMIT_BYTES, COMMIT_ROWS, UnfinishedFork
from tests.conformance.harness import Follower, fail_with
from tests.conformance.stored import stored
from tests.support.api import (
    Api,
    assistant,
    refused,
    sequences,
    system,
    texts,
    turns,
    unique,
    user,
)


@pytest.fixture(scope="module")
def replica(api):
    with api.replica() as served:
        yield served


@pytest.fixture
def owner():
    return unique()


@pytest.fixture
def source(api, owner, monkeypatch):
    """A conversation of 12 messages, which counts as large and is copied 4 at a time."""
    monkeypatch.setattr("memorystore_server.operations.fork.COMMIT_ROWS", 4)
    monkeypatch.setattr("memorystore_server.operations.fork._SMALL_ROWS", 4)
    return api.chat(system("S"), *turns(6), owner=owner)


@pytest.fixture
def target(api):
    return api.chat()


@pytest.fixture
def commits(api, monkeypatch):
    """The changes that the server commits from now on."""
    changes, commit = [], api.engine.commit

    async def record(change):
        changes.append(change)
        return await commit(change)

    monkeypatch.setattr(api.engine, "commit", record)
    return changes


def midway(api, target, action, moment="after commit"):
    """Run `action` once, at the commit that adds the first messages to a fork."""
    api.engine.once(moment, action, lambda change: change.key.id == target.id and change.added)


def start_fork(source, target, **fields):
    request = ForkConversationRequest(
        conversation_id=target.id, source_conversation_id=source.id, **fields
    )
    return source.api.stub.ForkConversation.future(request, timeout=60)


@pytest.fixture
def paused_fork():
    """Start a fork that stops midway. Return its call, and an event that lets it go on."""
    with ExitStack() as releases:

        def start(source, target, **fields):
            has_stopped, may_go_on = Event(), Event()
            releases.callback(may_go_on.set)
            midway(source.api, target, lambda: has_stopped.set() or may_go_on.wait(60))
            call = start_fork(source, target, **fields)
            assert has_stopped.wait(60)
            return call, may_go_on

        yield start


def wait_until_gone(chat):
    """An unfinished fork is discarded after its call has ended."""
    while stored(chat).head:
        time.sleep(0.01)


def test_more_messages_than_a_write_holds_are_copied_in_small_commits(api, commits, database):
    count = 10_001 if database.name == "sqlite" else 1101
    source = api.chat(*turns(count // 2))
    source.append(system("S"), user("last"))
    source.remove(2, 300, 301)
    source.summarize(600)
    commits.clear()
    fork = source.fork()
    assert max(len(change.added) for change in commits) == COMMIT_ROWS
    assert fork.log() == source.log()
    assert fork.window() == source.window()
    assert fork.append(assistant("mine")).sequences == [count + 1]
    assert sequences(source.fork(through_sequence=301).log()) == [1, *range(3, 300)]


def test_more_bytes_than_a_write_holds_are_copied_in_small_commits(api, commits):
    native = {"format": "openai.chat", "json": f'{{"role":"user","content":"{" " * (6 << 20)}"}}'}
    source = api.chat(*[user(" " * 200_000)] * 4)
    source.append({"native": native})
    source.append(system(" " * (5 << 20)), user("last"))
    commits.clear()
    fork = source.fork()
    for change in commits:
        pieces = len(change.added) + bool(change.slots)
        assert pieces == 1 or size_of(change.added) + len(change.slots or b"") <= 2 * COMMIT_BYTES
    roomy = Api(api.server.address, [("grpc.max_receive_message_length", -1)])
    is_equal = roomy.chat(id=fork.id).log() == roomy.chat(id=source.id).log()
    roomy.close()
    assert is_equal
    assert len(stored(fork).slots) == len(stored(source).slots)


def test_a_small_fork_takes_two_commits_and_only_the_last_holds_text(api, commits):
    source = api.chat(system("S"), *turns(2))
    commits.clear()
    source.fork(request_id="k")
    shapes = [(len(each.added), bool(each.slots), len(each.receipts)) for each in commits]
    assert shapes == [(0, False, 0), (4, True, 1)]


def test_a_fork_appears_all_at_once(api, source, target, owner, paused_fork):
    follower = Follower(target)
    follower.take()
    call, may_go_on = paused_fork(source, target)
    assert stored(target).rows
    assert (target.get().etag, target.log(), target.window().messages) == ("", [], [])
    assert api.listed(owner=owner) == [source.id]
    assert [page.conversation.id for page in api.ExportOwner(owner=owner)] == [source.id]
    assert [hit.conversation_id for hit in api.hits("U1", owner=owner)] == [source.id]
    api.server.sweep()
    may_go_on.set()

    assert call.result().conversation == target.get()
    assert list(follower.take().messages) == source.log()
    follower.close()
    assert [hit.conversation_id for hit in api.hits("U1", owner=owner)] == [target.id, source.id]
    assert target.get().settings == source.get().settings
    assert not stored(target).head.expire_time


def test_appends_and_trims_of_the_source_do_not_disturb_a_fork(api, source, target, commits):
    source.update(settings={"capacity": 12, "overflow": OVERFLOW_TRIM})
    before = source.log()
    midway(api, target, lambda: source.append(*turns(2)))
    source.fork(target.id)
    assert source.get().first_sequence == 5
    assert target.log() == before
    assert len({change.after.log for change in commits if change.key.id == target.id}) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda chat: chat.edit(1, user("edited")),
        lambda chat: chat.edit(11, user("U6", id="relabelled")),
        lambda chat: chat.remove(2, 9),
        lambda chat: chat.remove(oldest=6),
        lambda chat: (chat.delete(), chat.append(user("another"))),
    ],
)
def test_a_fork_starts_again_if_its_source_is_rewritten(api, source, target, change):
    midway(api, target, lambda: change(source))
    source.fork(target.id)
    assert target.log() == source.log()
    assert target.get().owner == source.get().owner


def rewrite_after_each_commit(api, target, monkeypatch, rewrite):
    commit = api.engine.commit

    async def commit_and_rewrite(change):
        is_applied = await commit(change)
        if change.key.id == target.id and change.added:
            await asyncio.to_thread(rewrite)
        return is_applied

    monkeypatch.setattr(api.engine, "commit", commit_and_rewrite)


def test_a_source_that_is_rewritten_all_the_time_does_not_starve_a_fork(
    api, source, target, monkeypatch
):
    edits = []

    def rewrite():
        request = UpdateMessageRequest(
            conversation_id=source.id, sequence=1, message=user(unique())
        )
        edits.append(api.stub.UpdateMessage.future(request, timeout=60))
        # The edit ends at once, unless the fork has come to make its source's writes wait.
        with suppress(FutureTimeoutError):
            edits[-1].result(timeout=60 if len(edits) <= 2 else 0.1)

    rewrite_after_each_commit(api, target, monkeypatch, rewrite)
    source.fork(target.id)
    assert all(edit.result() for edit in edits)
    assert target.log()[1:] == source.log()[1:]


def test_a_fork_gives_up_if_another_replica_keeps_rewriting_its_source(
    api, replica, source, target, monkeypatch
):
    monkeypatch.setattr("memorystore_server.operations.fork._MOST_ATTEMPTS", 3)
    elsewhere = replica.chat(id=source.id)
    rewrite_after_each_commit(api, target, monkeypatch, lambda: elsewhere.edit(1, user(unique())))
    with refused("OVERLOADED", "fork"):
        source.fork(target.id)
    wait_until_gone(target)
    source.append(user("its writes go on"))


def test_a_write_to_the_id_of_an_unfinished_fork_wins(api, replica, source, target):
    midway(api, target, lambda: replica.chat(user("mine"), id=target.id))
    with refused("CONVERSATION_EXISTS"):
        source.fork(target.id)
    assert (texts(target.log()), target.get().owner) == (["mine"], "")


def test_a_deletion_of_an_unfinished_fork_counts_as_made_before_it(api, replica, source, target):
    midway(api, target, replica.chat(id=target.id).delete)
    source.fork(target.id)
    assert target.log() == source.log()


def test_a_retry_that_overlaps_its_first_call_gets_the_same_fork(
    api, replica, source, target, paused_fork
):
    first, first_may_go_on = paused_fork(source, target, request_id="k")
    second, second_may_go_on = paused_fork(replica.chat(id=source.id), target, request_id="k")
    seconds_log_id = stored(target).head.log
    # The first call finds that it is displaced, and looks at the other fork several times.
    for _ in range(3):
        api.engine.once("after read", lambda: None, lambda key: key.id == target.id)
    api.engine.once("after read", second_may_go_on.set, lambda key: key.id == target.id)
    first_may_go_on.set()
    assert first.result() == second.result()
    assert stored(target).head.log == seconds_log_id
    assert target.log() == source.log()


def test_a_retry_copies_nothing_even_if_the_fork_was_deleted(source, target, commits):
    source.fork(target.id, request_id="k")
    target.delete()
    commits.clear()
    assert not start_fork(source, target, request_id="k").result().conversation.etag
    assert commits == []


def test_a_cancelled_fork_leaves_nothing(source, target, paused_fork):
    call, may_go_on = paused_fork(source, target, request_id="k")
    is_discarded, discard = Event(), UnfinishedFork.discard
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(UnfinishedFork, "discard", lambda fork: (discard(fork), is_discarded.set()))
        call.cancel()
        assert is_discarded.wait(60)
    may_go_on.set()
    wait_until_gone(target)
    assert source.fork(target.id, request_id="k").log() == source.log()


def test_a_fork_that_an_erasure_undid_leaves_no_receipt(api, replica, source, target, owner):
    def is_last(change):
        return bool(change.receipts)

    api.engine.once("before commit", lambda: replica.EraseOwner(owner=owner), is_last)
    for _ in range(2):
        with refused("CONVERSATION_NOT_FOUND"):
            source.fork(target.id, request_id="k")
    assert stored(target).head is None


def crash_midway(api, source, target, **fields):
    """Leave what a server would that died in the middle of a fork."""
    with pytest.MonkeyPatch.context() as patch, refused("STORAGE_UNAVAILABLE"):
        patch.setattr(UnfinishedFork, "discard", lambda _: None)
        midway(api, target, fail_with(StorageUnavailable()))
        source.fork(target.id, **fields)
    assert data_of(stored(target).head).message_count == 4


def test_erasure_removes_what_a_crash_left_of_a_fork(api, source, target, owner):
    crash_midway(api, source, target)
    api.EraseOwner(owner=owner)
    assert stored(target).head is None


def test_a_crash_leaves_no_text_of_a_source_that_was_erased_first(
    api, replica, source, target, owner, commits, monkeypatch
):
    monkeypatch.setattr(UnfinishedFork, "discard", lambda _: None)
    api.engine.once("before commit", lambda: replica.EraseOwner(owner=owner))
    with refused("CONVERSATION_NOT_FOUND"):
        source.fork(target.id)
    assert not any(change.added or change.slots for change in commits)


def test_a_sweep_removes_what_a_crash_left_of_a_fork(api, source, target):
    crash_midway(api, source, target)
    api.clock.advance(301)
    api.server.sweep()
    assert stored(target).head is None


def test_a_retry_after_a_crash_makes_the_whole_fork(api, source, target):
    crash_midway(api, source, target, request_id="k")
    assert source.fork(target.id, request_id="k").log() == source.log()


def test_large_forks_wait_for_one_another_and_small_ones_do_not(api, source, paused_fork):
    running = [paused_fork(source, api.chat()) for _ in range(2)]
    waiting = api.chat()
    is_measured = Event()
    api.engine.once("after read", is_measured.set, lambda key: key.id == source.id)
    call = start_fork(source, waiting)
    assert is_measured.wait(60)

    assert len(source.fork(through_sequence=3).log()) == 3
    assert stored(waiting).head is None
    for _, may_go_on in running:
        may_go_on.set()
    for each in call, *(each for each, _ in running):
        assert each.result().conversation.message_count == 12
