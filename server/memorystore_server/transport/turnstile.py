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
# The event loop has caught up if in one tick no call was held back, and it was mostly idle.
_TICK_SECONDS = 0.002
_BUSY_SHARE = 0.6
# Even if it has not, some calls start after this many ticks.
_MOST_TICKS_CLOSED = 8
# Calls start in groups, because writes that start together share a commit.
_SMALLEST_GROUP, _LARGEST_GROUP = 6, 48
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
        """Start a group of calls each time that the event loop has caught up."""
        group = _SMALLEST_GROUP
        try:
            while self._calls or self._refusals:
                arrivals_before, ticks = self._arrivals, 1
                while not (has_caught_up := await self._tick()) and ticks < _MOST_TICKS_CLOSED:
                    ticks += 1
                # If a group took the loop no time, as with a slow database, the next is larger.
                group = group + 2 if ticks == 1 else group * 2 // 3
                starts = group = max(_SMALLEST_GROUP, min(group, _LARGEST_GROUP))
                arrivals = self._arrivals - arrivals_before
                if not has_caught_up and arrivals >= ticks:
                    starts = arrivals // 4  # gRPC's queue empties only if fewer start than arrive.
                elif not self._is_shared() and len(self._calls) <= self._max_calls // 2:
                    starts = max(len(self._calls), 2 * len(self._refusals))
                for _ in range(starts):
                    self._calls.serve_next()
                for _ in range(starts // 2):
                    self._refusals.serve_next()
        finally:
            self._turning = None

    async def _tick(self) -> bool:
        """Sleep for a moment, and tell whether the event loop has caught up."""
        started, used_before, arrivals = time.perf_counter(), time.thread_time(), self._arrivals
        await asyncio.sleep(_TICK_SECONDS)
        took, used = time.perf_counter() - started, time.thread_time() - used_before
        return self._arrivals == arrivals and used <= took * _BUSY_SHARE
