import asyncio
from itertools import count
from types import SimpleNamespace

import pytest

from memorystore_server.store import throttle

STEP_SECONDS = 0.125


@pytest.mark.parametrize(
    ("calls_a_step", "assumes_busy", "pause"),
    [(0, False, 0), (100, False, 3 * STEP_SECONDS), (0, True, 3 * STEP_SECONDS)],
    ids=["quiet", "busy", "served by another process"],
)
async def test_long_work_keeps_to_its_share_unless_the_server_is_known_to_be_quiet(
    monkeypatch, calls_a_step, assumes_busy, pause
):
    pauses = []
    clock = count(step=STEP_SECONDS)
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    sleep = SimpleNamespace(sleep=lambda seconds: asyncio.sleep(0, pauses.append(seconds)))
    monkeypatch.setattr(throttle, "asyncio", sleep)
    limiter = throttle.Throttle()
    limiter.assumes_busy = assumes_busy

    async def step():
        limiter.calls += calls_a_step
        return len(pauses) < 2

    await limiter.repeat(step, share=0.25)

    assert pauses == [pause, pause]
