"""Waiting in line, in such a way that a caller with many calls does not hold up the others."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from memorystore_server.model.access import Caller

_Calls = deque[asyncio.Future[None]]


class FairQueue:
    """A queue that serves tenants in turn, and within each tenant its end users in turn.

    Each caller's own calls keep their order. If tenant A queues three calls and tenant B then
    queues one, they are served in the order A B A A.
    """

    def __init__(self) -> None:
        self._tenants: OrderedDict[str, OrderedDict[str | None, _Calls]] = OrderedDict()
        self._length = 0

    def __len__(self) -> int:
        """Return how many calls wait. Those that were cancelled count until their turn comes."""
        return self._length

    def holds(self, tenant: str) -> bool:
        return tenant in self._tenants

    def join(self, caller: Caller) -> asyncio.Future[None]:
        """Return a future that is done when the caller's turn has come."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        users = self._tenants.setdefault(caller.tenant, OrderedDict())
        users.setdefault(caller.user, deque()).append(turn)
        self._length += 1
        return turn

    def serve_next(self) -> bool:
        """Give the next call its turn. Return False if none waits."""
        while self._tenants:
            tenant, users = self._tenants.popitem(last=False)
            user, calls = users.popitem(last=False)
            turn = calls.popleft()
            self._length -= 1
            if calls:
                users[user] = calls
            if users:
                self._tenants[tenant] = users
            if not turn.cancelled():
                turn.set_result(None)
                return True
        return False


class Turns:
    """A semaphore for `count` holders at a time, whose waiters stand in a `FairQueue`."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting = FairQueue()

    @asynccontextmanager
    async def take(self, caller: Caller) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            turn = self._waiting.join(caller)
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self._pass_on()  # The turn came just before the call was cancelled.
                raise
        try:
            yield
        finally:
            self._pass_on()

    def _pass_on(self) -> None:
        if not self._waiting.serve_next():
            self._free += 1
