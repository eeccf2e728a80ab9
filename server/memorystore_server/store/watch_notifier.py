"""Wakes the watches of a conversation when it may have changed."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from memorystore_server.engines.protocol import Engine, Key
from memorystore_server.model.clock import Clock

_KEYS_PER_POLL = 1000


class Listener:
    """One open watch, as the notifier knows it. The watch updates it after each read."""

    def __init__(self) -> None:
        self.woken = asyncio.Event()
        # The version of the head that the watch read last, or 0 if there was no head.
        self.version = 0
        # When that head expires, or 0 for never.
        self.expire_time = 0


class WatchNotifier:
    """Tells watches when to read their conversation again.

    It passes no messages: a woken watch reads what is new from the database. So nothing piles up
    for a slow watch, and no writer waits for one. A commit in this process calls `wake` at once.
    Commits in other processes, and expiry, are found by `poll`.
    """

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine = engine
        self._clock = clock
        self._listeners: dict[Key, set[Listener]] = {}

    def __len__(self) -> int:
        """Return how many watches are open."""
        return sum(map(len, self._listeners.values()))

    @contextmanager
    def listen(self, key: Key) -> Iterator[Listener]:
        listener = Listener()
        listeners = self._listeners.setdefault(key, set())
        listeners.add(listener)
        try:
            yield listener
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[key]

    def wake(self, key: Key) -> None:
        for listener in self._listeners.get(key, ()):
            listener.woken.set()

    async def poll(self) -> None:
        """Wake each watch whose conversation has a new version in the database, or has expired."""
        keys = list(self._listeners)
        for start in range(0, len(keys), _KEYS_PER_POLL):
            some = keys[start : start + _KEYS_PER_POLL]
            versions = await self._engine.versions(some)
            now = self._clock.now()
            for key in some:
                for listener in self._listeners.get(key, ()):
                    if listener.version != versions.get(key, 0) or 0 < listener.expire_time <= now:
                        listener.woken.set()
