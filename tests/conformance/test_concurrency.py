"""Many writers at once, through two servers on one database."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import grpc
import pytest

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from tests.conformance.harness import Follower
from tests.support.api import assistant, sequences, system, texts, turns, user


@pytest.fixture(scope="module")
def replica(api):
    with api.replica() as served:
        yield served


@pytest.fixture
def together(api, replica, chat):
    """Runs `work(chat, number)` on threads that start at once, half of them on each server."""

    def run(count, work):
        start = Barrier(count)

        def one(number):
            start.wait()
            return work((api, replica)[number % 2].chat(id=chat.id), number)

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(one, range(count)))

    return run


def unless_aborted(write):
    try:
        return write()
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ABORTED:
            raise
        return None


def test_no_append_is_lost_or_reordered(chat, together):
    follower = Follower(chat)

    def work(chat, number):
        if number < 8:
            return [chat.append(user(f"{number}:{n}")).sequences[0] for n in range(50)]
        for _ in range(10):
            page = chat.page(page_size=1000)
            assert sequences(page.messages) == list(range(1, page.conversation.message_count + 1))
        return None

    given = together(10, work)[:8]
    log = dict(zip(sequences(chat.log()), texts(chat.log()), strict=True))
    assert list(log) == list(range(1, 401))
    for number, own in enumerate(given):
        assert own == sorted(own)
        assert [log[sequence] for sequence in own] == [f"{number}:{n}" for n in range(50)]
    follower.assert_equal()
    follower.close()


def test_batches_stay_whole_while_they_trim_each_other(chat, together):
    chat.update(settings={"capacity": 6, "overflow": OVERFLOW_TRIM})

    def work(chat, number):
        for n in range(5):
            pair = user(f"{number}:{n}"), assistant(f"{number}:{n}")
            window = texts(chat.append(system("S"), *pair, window_options={}).window.messages)
            assert window[::2] == window[1::2]

    together(6, work)
    assert sequences(chat.log()) == list(range(55, 61))


def test_duplicates_in_flight_are_stored_once(chat, together):
    answers = together(8, lambda chat, _: chat.append(*turns(1), request_id="k").sequences)
    assert answers == [[1, 2]] * 8
    assert len(chat.log()) == 2


def test_of_writers_with_one_etag_exactly_one_wins(chat, together):
    for count in 1, 2, 3:
        etag = chat.get().etag

        def work(chat, number, etag=etag):
            return unless_aborted(lambda: chat.append(user(str(number)), expected_etag=etag))

        [winner] = [number for number, response in enumerate(together(6, work)) if response]
        assert texts(chat.log())[count - 1 :] == [str(winner)]


def test_conditional_edits_lose_no_update(chat, together):
    chat.append(user("0"))

    def increment(chat):
        page = chat.page()
        following = user(str(int(texts(page.messages)[0]) + 1))
        return chat.edit(1, following, expected_etag=page.conversation.etag)

    def work(chat, _):
        for _ in range(3):
            while not unless_aborted(lambda: increment(chat)):
                pass

    together(4, work)
    assert texts(chat.log()) == ["12"]


def test_unconditional_writes_of_every_kind_are_never_aborted(chat, together):
    writes = [
        lambda chat: chat.append(*turns(2)),
        lambda chat: chat.replace(system("S"), *turns(2)),
        lambda chat: chat.remove(oldest=1),
        lambda chat: chat.remove(newest=1),
        lambda chat: chat.remove(2, 4, 7),
        lambda chat: chat.update(title="t"),
        lambda chat: chat.delete(),
    ]

    def work(chat, number):
        for n in range(len(writes)):
            writes[(number + n) % len(writes)](chat)
            page = chat.page()
            state, stored = page.conversation, sequences(page.messages)
            assert state.message_count == len(stored)
            assert state.first_sequence == min(stored, default=0)
            assert state.last_sequence == max(stored, default=0)

    together(6, work)


def test_a_write_that_another_server_overtakes_is_decided_again(api, replica, chat):
    chat.append(*turns(2))
    api.engine.once("before commit", lambda: replica.chat(user("first"), id=chat.id))
    assert chat.remove(newest=2).removed_count == 2
    assert texts(chat.log()) == ["U1", "A1", "U2"]


def test_an_append_sees_what_another_server_did_since_this_one_last_wrote(api, replica):
    for change, then in [
        (lambda other: other.append(user("theirs")), [3]),
        (lambda other: other.delete(), [1]),
    ]:
        chat = api.chat(user("ours"))
        change(replica.chat(id=chat.id))
        assert list(chat.append(user("next")).sequences) == then

    chat = api.chat(user("ours"))
    etag = replica.chat(id=chat.id).update(title="theirs").conversation.etag
    assert list(chat.append(user("next"), expected_etag=etag).sequences) == [2]
