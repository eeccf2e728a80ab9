"""Keeps a tenant that floods the server from standing in the way of the others.

gRPC hands over calls one at a time, in the order in which they came. If the server works on each as
it arrives, a flood of 3,000 waits inside gRPC, and another tenant's call waits behind all of them.
So the turnstile moves that queue into the server. It holds back the calls of a busy tenant, which
costs little, and starts them only as fast as leaves the event loop some idle time. gRPC's queue
then stays empty, and the call of a quiet tenant starts as soon as it arrives.

That idle time is lost to the busy tenant. So one that has the server to itself is not held back,
unless it has half of `--max-calls` waiting. To learn whether it has, the turnstile closes once a
second, until gRPC's queue is empty.
"""

import asyncio
import time

from memorystore_server.model.access import Caller
from memorystore_server.store.turns import FairQueue

# A tenant is busy if it has more calls than this in progress.
_FEW_CALLS = 4
# The server counts as shared for this long after calls of two tenants have followed each other.
_SHARED_SECONDS = 5.0
_LOOK_SECONDS = 1.0
# While calls are held back, the event loop may be busy for this share of the time.
_BUSY_SHARE = 0.6
_TICK_SECONDS = 0.001
_LATE_TICK_SECONDS = 0.0025
# Even if other work keeps the event loop busy, a call starts after this many ticks.
_MOST_TICKS_CLOSED = 4
_MOST_STARTS_PER_TICK = 16
# Refusals beyond this multiple of `--max-calls` are not held back, which bounds their memory.
_HELD_REFUSALS_FACTOR = 4


class Turnstile:
    """Decides when each call may start, and when each refusal may be sent."""

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._calls = FairQueue()
        self._refusals = FairQueue()
        self._turning: asyncio.Task[None] | None = None
        self._arrivals = 0
        self._last_tenant: str | None = None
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
        """Start more calls at a time while the loop has time to spare, and otherwise fewer."""
        starts = 0
        try:
            while self._calls or self._refusals:
                ticks = 1
                while not await self._idles_in_next_tick() and ticks < _MOST_TICKS_CLOSED:
                    ticks += 1
                if ticks > 1:
                    starts = max(1, starts // 2)
                elif self._is_shared() or len(self._calls) > self._max_calls // 2:
                    starts = min(starts + 1, _MOST_STARTS_PER_TICK)
                else:
                    starts = len(self._calls) + len(self._refusals)
                for _ in range(starts):
                    self._calls.serve_next()
                    self._refusals.serve_next()
        finally:
            self._turning = None

    async def _idles_in_next_tick(self) -> bool:
        """Sleep for a tick, and tell whether the event loop was idle for a good part of it."""
        started, used_before, arrivals = time.perf_counter(), time.thread_time(), self._arrivals
        await asyncio.sleep(_TICK_SECONDS)
        took, used = time.perf_counter() - started, time.thread_time() - used_before
        # On a crowded machine the loop uses little time because it gets little. The tick then ends
        # late, and calls keep arriving.
        was_starved = took > _LATE_TICK_SECONDS and self._arrivals > arrivals
        return used <= took * _BUSY_SHARE and not was_starved
