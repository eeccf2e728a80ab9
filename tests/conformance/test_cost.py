"""What a call reads follows its own size, not the conversation's. Counted, never timed."""

import pytest

from memorystore.v1.conversation_pb2 import OVERFLOW_TRIM
from tests.conformance.harness import Follower
from tests.support.api import assistant, steps, turns, user

SHAPES = {
    "turns": lambda size: turns(size // 2),
    "one turn": lambda size: [user("U"), *steps(size // 2)],
    "after a long turn": lambda size: [user("U"), *steps(size // 2), *turns(1)],
    "no turns": lambda size: [assistant("A")] * size,
}


def first_event(chat, **fields):
    follower = Follower(chat, **fields)
    follower.take()
    follower.close()


CALLS = {
    "default window": lambda chat: chat.window(),
    "window of tokens": lambda chat: chat.window(max_tokens=500),
    "window of bytes": lambda chat: chat.window(max_messages=10_000, max_bytes=2000),
    "window with a stride": lambda chat: chat.window(max_messages=50, stride=10),
    "page": lambda chat: chat.page(page_size=5, after_sequence=200),
    "tail": lambda chat: first_event(chat, tail=5),
    "fork of the start": lambda chat: chat.fork(through_sequence=5),
}


@pytest.fixture(scope="module")
def pairs(api):
    """A short and a long conversation of each shape."""
    return {name: [api.chat(*make(n)) for n in (300, 1500)] for name, make in SHAPES.items()}


def assert_same_cost(api, chats, action):
    short, long = (api.engine.cost_of(lambda chat=chat: action(chat)) for chat in chats)
    assert long[0] <= short[0]
    assert long[1] <= short[1]
    assert long[2] <= short[2] * 1.1  # Higher sequences take a byte more.


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("call", CALLS)
def test_a_long_log_costs_no_more_than_a_short_one(api, pairs, shape, call):
    assert_same_cost(api, pairs[shape], CALLS[call])


def test_a_window_of_large_messages_reads_few_of_them(api):
    chat = api.chat(*[user("x" * 100_000)] * 30)
    _, _, size = api.engine.cost_of(lambda: chat.window(max_bytes=250_000))
    assert size < 500_000


def test_a_window_reads_nothing_of_note_behind_a_summary(api):
    chats = [api.chat(*turns(count)) for count in (150, 750)]
    for chat in chats:
        chat.summarize(chat.get().last_sequence - 2)
    assert_same_cost(api, chats, lambda chat: chat.window(max_tokens=1_000_000))


def test_writes_do_not_read_the_log(api):
    chats = [api.chat(*turns(count)) for count in (150, 750)]
    for write in (
        lambda chat: chat.append(*turns(1), request_id="k"),
        lambda chat: chat.edit(100, assistant("edited")),
        lambda chat: chat.summarize(chat.get().last_sequence),
        lambda chat: chat.remove(150),
        lambda chat: chat.remove(newest=2),
        lambda chat: chat.remove(oldest=2),
        lambda chat: chat.delete(),
    ):
        assert_same_cost(api, chats, write)


def test_a_turn_that_outgrows_its_capacity_is_not_read_by_every_append(api):
    settings = {"capacity": 10, "overflow": OVERFLOW_TRIM}
    chats = [api.chat(user("U"), *steps(count), settings=settings) for count in (20, 200)]
    assert_same_cost(api, chats, lambda chat: chat.append(*steps(1)))


def test_removing_many_sequences_takes_few_reads(api):
    chat = api.chat(*turns(300))
    chat.remove(2)
    reads, _, _ = api.engine.cost_of(lambda: chat.remove(*range(1, 600, 2)))
    assert reads < 20
    assert chat.get().message_count == 299


@pytest.mark.parametrize("shape", ["turns", "after a long turn"])
def test_a_window_of_turns_reads_no_older_turn(api, pairs, shape):
    assert_same_cost(api, pairs[shape], lambda chat: chat.window(max_turns=1))
