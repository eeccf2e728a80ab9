"""A server on a thread of its own, for programs and tests that are not asynchronous."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from memorystore_server.config import Config
from memorystore_server.engines import Engine
from memorystore_server.server import Server

Result = TypeVar("Result")


class RunningServer:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.address = server.address
        self.http_address = server.http_address

    def sweep(self) -> None:
        """Remove now what has expired and, if its time has come, what is past retention."""
        _wait_for(self._server.sweep())


@contextmanager
def running(
    *, engine: Engine | None = None, clock: Callable[[], float] = time.time, **settings: Any
) -> Iterator[RunningServer]:
    """Serve for the length of a `with`. Unless settings say otherwise: in memory, on any port."""
    config = Config(**{"db": ":memory:", "listen": "127.0.0.1:0", **settings})
    server = Server(config, engine=engine, clock=clock)
    _wait_for(server.__aenter__())
    try:
        yield RunningServer(server)
    finally:
        _wait_for(server.__aexit__())


def _wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    return asyncio.run_coroutine_threadsafe(work, _loop()).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    # One loop serves them all, and stays: gRPC may still hand events to it after a server stops.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="memorystore", daemon=True).start()
    return loop
