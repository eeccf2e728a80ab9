"""Keeps a tenant that floods the server from standing in the way of the others.

gRPC hands over calls one at a time, in the order in which they came. If the server works on each as
it arrives, a flood of 3,000 waits inside gRPC, and another tenant's call waits behind all of them.
So the turnstile moves that queue into the server. It holds back the calls of a busy tenant, which
costs little, and starts a group of them only when the event loop has caught up. gRPC's queue then
stays empty, and the call of a quiet tenant waits for one group at most:

    tick           1      2      3      4      5      6
    event loop     busy   busy   idle   busy   busy   idle
    turnstile                    start 4              start 4

The idle ticks are lost to the busy tenant. So one that has the server to itself is not held back,
unless it has half of `--max-calls` waiting. To learn whether it has, the turnstile closes once a
second, until the loop has caught up.
"""

import asyncio
import time

from memorystore_server.model.access import Caller
from memorystore_server.store.turns import FairQueue

# A tenant is busy if it has more calls than this in progress.
_FEW_CALLS = 4
# The server counts as shared for this long after calls of two tenants have followed each other.
_SHARED_SECONDS = 30.0
_LOOK_SECONDS = 1.0
# A tick is idle if the event loop used at most this share of it, and it did not end late.
_TICK_SECONDS = 0.001
_BUSY_SHARE = 0.35
_LATE_TICK_SECONDS = 0.0025
# The loop has caught up after one idle tick in which nothing arrived, or so many in a row.
_IDLE_TICKS_OF_STEADY_LOAD = 3
# Even if it has not, some calls start after this many ticks.
_MOST_TICKS_CLOSED = 16
# Small groups keep others waiting less. Large ones get more done, since their writes share commits.
_SMALL_GROUP, _LARGE_GROUP = 4, 48
# The queue's length is compared this often. If it grew by more than this, a burst has come in.
_TREND_SECONDS = 0.25
_GROWTH_OF_BURST = 160
# While gRPC's queue is being emptied, one call starts for every so many that arrive.
_ARRIVALS_PER_START = 4
# Refusals beyond this multiple of `--max-calls` are not held back, which bounds their memory.
_HELD_REFUSALS_FACTOR = 4


class Turnstile:
    """Decides when each call may start, and when each refusal may be sent."""

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._calls = FairQueue()
        self._refusals = FairQueue()
        self._turning: asyncio.Task[None] | None = None
        # How many calls and refusals were ever held back.
        self._arrivals = 0
        self._last_tenant: str | None = None
        self._trend = _Trend()
        self._shared_until = self._next_look = 0.0

    def turn_of_call(self, caller: Caller, in_progress: int) -> asyncio.Future[None] | None:
        """Return what a call must wait for, if anything, given how many its tenant has going."""
        now, tenant = time.monotonic(), caller.tenant
        if tenant != self._last_tenant:
            if self._last_tenant is not None:
                self._shared_until = now + _SHARED_SECONDS
            self._last_tenant = tenant
        if not self._calls.holds(tenant):
            if in_progress <= _FEW_CALLS or self._shared_until <= now < self._next_look:
                return None
            self._next_look = now + _LOOK_SECONDS
        return self._join(self._calls, caller)

    def turn_of_refusal(self, caller: Caller) -> asyncio.Future[None] | None:
        """Like `turn_of_call`. A caller who retries each refusal at once is a flood as well."""
        if self._is_shared() and len(self._refusals) < _HELD_REFUSALS_FACTOR * self._max_calls:
            return self._join(self._refusals, caller)
        return None

    def _is_shared(self) -> bool:
        return time.monotonic() < self._shared_until

    def _join(self, queue: FairQueue, caller: Caller) -> asyncio.Future[None]:
        if self._turning is None:
            self._turning = asyncio.create_task(self._turn())
        self._arrivals += 1
        return queue.join(caller)

    async def _turn(self) -> None:
        try:
            while self._calls or self._refusals:
                self._start(await self._size_of_next_group())
        finally:
            self._turning = None

    async def _size_of_next_group(self) -> int:
        """Wait until the event loop has caught up, and return how many calls should start."""
        arrivals_before, idle_ticks = self._arrivals, 0
        for _ in range(_MOST_TICKS_CLOSED):
            is_idle, has_arrivals = await self._tick()
            if is_idle and not self._must_pace():
                return len(self._calls) + len(self._refusals)
            idle_ticks = idle_ticks + 1 if is_idle else 0
            if idle_ticks and not has_arrivals:
                return self._group_size()
            if idle_ticks == _IDLE_TICKS_OF_STEADY_LOAD:
                # Calls keep coming, but the loop takes them with ease. So keep up with them.
                return self._group_size() + self._arrivals - arrivals_before
        arrivals = self._arrivals - arrivals_before
        if arrivals >= _MOST_TICKS_CLOSED:
            return arrivals // _ARRIVALS_PER_START
        return self._group_size() if self._must_pace() else len(self._calls) + len(self._refusals)

    def _group_size(self) -> int:
        is_behind = self._trend.is_behind(len(self._calls) + len(self._refusals))
        return _LARGE_GROUP if is_behind or not self._is_shared() else _SMALL_GROUP

    def _must_pace(self) -> bool:
        return self._is_shared() or len(self._calls) > self._max_calls // 2

    def _start(self, count: int) -> None:
        """Let so many through. Refusals get one place in three, and any that no call needs."""
        for number in range(count):
            is_refusals_turn = self._refusals and (number % 3 == 2 or not self._calls)
            (self._refusals if is_refusals_turn else self._calls).serve_next()

    async def _tick(self) -> tuple[bool, bool]:
        """Sleep for a moment. Tell whether the event loop was idle, and whether calls arrived."""
        started, used_before, arrivals = time.perf_counter(), time.thread_time(), self._arrivals
        await asyncio.sleep(_TICK_SECONDS)
        took, used = time.perf_counter() - started, time.thread_time() - used_before
        has_arrivals = self._arrivals > arrivals
        # On a crowded machine the loop uses little time because it gets little. The tick then ends
        # late, while calls keep arriving.
        is_starved = has_arrivals and took > _LATE_TICK_SECONDS and self._is_shared()
        return used <= took * _BUSY_SHARE and not is_starved, has_arrivals


class _Trend:
    """Tells a flood from a steady load that small groups cannot keep up with.

    A flood comes in all at once, and then sends a call whenever one is answered, so its queue keeps
    its length at any pace. The queue of a steady load grows slowly, and shrinks with large groups.
    """

    def __init__(self) -> None:
        self._is_behind = False
        self._next_check = 0.0
        self._last_length = self._settled_length = 0

    def is_behind(self, length: int) -> bool:
        if (now := time.monotonic()) >= self._next_check:
            has_moved = abs(length - self._settled_length) > _LARGE_GROUP
            self._is_behind = has_moved and length - self._last_length < _GROWTH_OF_BURST
            self._next_check, self._last_length = now + _TREND_SECONDS, length
            if has_moved:
                self._settled_length = length
        return self._is_behind
