import asyncio
import itertools
import time

from memorystore_server.model.access import Caller
from memorystore_server.transport.turnstile import Turnstile, _Trend

LOUD, QUIET = Caller("loud"), Caller("quiet")


async def test_a_quiet_tenant_passes_a_flood_whose_calls_start_in_order_and_few_at_a_time():
    turnstile = Turnstile(max_calls=2000)
    assert turnstile.turn_of_call(QUIET, 1) is None
    flood = [turnstile.turn_of_call(LOUD, 5 + number) for number in range(200)]
    assert turnstile.turn_of_call(QUIET, 1) is None
    await flood[0]
    started = [turn.done() for turn in flood]
    assert started == sorted(started, reverse=True)
    assert sum(started) < 50
    await asyncio.gather(*flood)


async def test_a_tenant_that_is_alone_is_held_back_only_for_a_look():
    turnstile = Turnstile(max_calls=2000)
    await asyncio.gather(*(turnstile.turn_of_call(LOUD, 64) for _ in range(64)))
    passed = [turnstile.turn_of_call(LOUD, 64) is None for _ in range(2)]
    assert turnstile.turn_of_refusal(LOUD) is None
    assert any(passed)


async def test_a_steady_stream_of_calls_builds_no_queue_while_the_loop_has_time(monkeypatch):
    monkeypatch.setattr(time, "thread_time", lambda: 0)
    turnstile, turns = Turnstile(max_calls=2000), []
    for _ in range(100):
        turns += filter(None, [turnstile.turn_of_call(LOUD, 10) for _ in range(4)])
        await asyncio.sleep(0.001)
    assert turns
    assert sum(not turn.done() for turn in turns) <= 12


def test_a_queue_that_grows_slowly_is_behind_and_that_of_a_flood_is_not(monkeypatch):
    def verdicts(*lengths):
        seconds, trend = itertools.count(1), _Trend()
        monkeypatch.setattr(time, "monotonic", lambda: next(seconds))
        return [trend.is_behind(length) for length in lengths]

    assert verdicts(20, 40, 60, 5, 5) == [False, False, True, True, False]
    assert not any(verdicts(900, 1900, 3000, 2990, 3000))
