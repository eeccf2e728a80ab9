"""WatchConversation, by example. A follower of random histories is in test_histories.py."""

from itertools import pairwise

import pytest

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from tests.conformance.harness import Follower
from tests.support.api import sequences, system, texts, turns, unique, user


@pytest.fixture
def follow():
    followers = []
    yield lambda chat, **fields: followers.append(Follower(chat, **fields)) or followers[-1]
    for follower in followers:
        follower.close()


def shape(event):
    return event.is_snapshot, sequences(event.messages), event.caught_up


def test_a_watch_starts_with_a_snapshot_and_goes_on_with_what_is_new(api, follow):
    chat = api.chat(system("S"), *turns(1), settings={"capacity": 4, "overflow": OVERFLOW_TRIM})
    follower = follow(chat)
    assert shape(follower.take()) == (True, [1, 2], True)
    for write, added in (
        (lambda: chat.append(*turns(2)), [3, 4, 5, 6]),
        (lambda: chat.summarize(4), []),
        (lambda: chat.remove(oldest=1), []),
        (lambda: chat.update(title="t"), []),
        (lambda: chat.remove(system_message=True), []),
    ):
        write()
        assert shape(follower.take()) == (False, added, True)
        follower.assert_equal()


def test_a_conversation_can_be_watched_before_it_exists(chat, follow):
    follower = follow(chat)
    assert (shape(follower.take()), follower.event.conversation.etag) == ((True, [], True), "")
    chat.append(user("a"))
    assert sequences(follower.take().messages) == [1]


def test_a_watch_resumes_after_an_etag(api, follow):
    chat = api.chat(*turns(1))
    etag = chat.get().etag
    assert shape(follow(chat, after_etag=etag).take()) == (False, [], True)
    chat.append(user("missed"))
    assert shape(follow(chat, after_etag=etag, tail=0).take()) == (False, [3], True)
    for unknown in "nonsense", "é", etag[:-4], chat.fork().get().etag:
        assert shape(follow(chat, after_etag=unknown).take()) == (True, [1, 2, 3], True)


@pytest.mark.parametrize(("tail", "shown"), [(0, []), (2, [3, 6]), (9, [1, 2, 3, 6])])
def test_a_tail_bounds_the_snapshot(api, follow, tail, shown):
    chat = api.chat(*turns(3))
    chat.remove(4, 5)
    follower = follow(chat, tail=tail)
    assert shape(follower.take()) == (True, shown, True)
    chat.append(*turns(2))
    assert shape(follower.take()) == (False, [7, 8, 9, 10], True)


def test_a_rewrite_a_deletion_an_expiry_and_an_erasure_reset_the_follower(api, chat, follow):
    owner = unique()
    follower = follow(chat)
    for change, left in (
        (lambda: chat.edit(1, user("edited")), [1, 2]),
        (lambda: chat.delete(), []),
        (lambda: api.clock.advance(61), []),
        (lambda: api.EraseOwner(owner=owner), []),
    ):
        chat.append(system("S"), *turns(1), owner=owner, settings={"ttl": {"seconds": 60}})
        follower.catch_up()
        change()
        assert shape(follower.take()) == (True, left, True)
        follower.assert_equal()


def test_events_are_bounded_and_each_etag_resumes_right_after_its_event(api, follow):
    chat = api.chat(system("S"), *[user("x" * 1_000_000)] * 4, *turns(300))
    events = follow(chat).catch_up()
    assert max(event.ByteSize() for event in events) < 3 << 20
    assert [event.is_snapshot for event in events] == [True] + [False] * (len(events) - 1)
    assert [event.caught_up for event in events] == [False] * (len(events) - 1) + [True]
    assert [at for event in events for at in sequences(event.messages)] == list(range(1, 605))
    for event, following in pairwise(events):
        assert follow(chat, after_etag=event.conversation.etag).take() == following


def test_a_follower_that_does_not_read_holds_up_no_writer(chat, follow):
    follower = follow(chat)
    follower.take()
    for n in range(24):
        chat.append(user(str(n) * 200_000))
    follower.assert_equal()


def test_a_follower_sees_another_servers_writes_and_can_move_to_it(api, chat, follow):
    follower = follow(chat)
    follower.take()
    with api.replica() as replica:
        there = replica.chat(user("from afar"), id=chat.id)
        assert texts(follower.take().messages) == ["from afar"]
        chat.append(user("from here"))
        moved = Follower(there, after_etag=follower.event.conversation.etag)
        assert shape(moved.take()) == (False, [2], True)
        moved.close()
