from memorystore_server.model.clock import SECOND, Clock


def ticks(*seconds):
    clock = Clock(iter(seconds).__next__)
    return [clock.tick() for _ in seconds]


def test_writes_keep_their_order_when_the_time_stands_still_or_jitters():
    assert ticks(5, 5, 4.5, 6) == [5 * SECOND, 5 * SECOND + 1, 5 * SECOND + 2, 6 * SECOND]


def test_a_clock_that_was_set_back_is_followed():
    assert ticks(1000, 5) == [1000 * SECOND, 5 * SECOND]
