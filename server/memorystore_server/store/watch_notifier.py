"""Tells watchers when to look again. It carries no data, so a slow watcher holds nothing up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from memorystore_server.engines.protocol import Engine, Key
from memorystore_server.model.clock import Clock

_KEYS_PER_POLL = 1000


class Listener:
    def __init__(self) -> None:
        self.woken = asyncio.Event()
        # What the watcher saw last. 0: no head, and no expiry.
        self.version = 0
        self.expire_time = 0


class Signals:
    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine = engine
        self._clock = clock
        self._listeners: dict[Key, set[Listener]] = {}

    def __len__(self) -> int:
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
        """Notice what no commit of this process announces: others' writes, and expiry."""
        keys = list(self._listeners)
        for start in range(0, len(keys), _KEYS_PER_POLL):
            some = keys[start : start + _KEYS_PER_POLL]
            versions = await self._engine.versions(some)
            now = self._clock.now()
            for key in some:
                for listener in self._listeners.get(key, ()):
                    if listener.version != versions.get(key, 0) or 0 < listener.expire_time <= now:
                        listener.woken.set()
