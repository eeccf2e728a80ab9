"""Runs a server on a background thread, for programs and tests that are not asynchronous."""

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
    """The handle that `running` yields.

    `address` is the HOST:PORT to give a client. `http_address` is None without `http_listen`.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self.address = server.address
        self.http_address = server.http_address

    def sweep(self) -> None:
        """Remove expired conversations now, and apply retention if its scheduled time has come."""
        _run_on_loop(self._server.sweep())


@contextmanager
def running(
    *, engine: Engine | None = None, clock: Callable[[], float] = time.time, **settings: Any
) -> Iterator[RunningServer]:
    """Run a server for the duration of a `with` block.

    `settings` are fields of `Config`. By default the server keeps its data in memory and listens on
    a free loopback port. `engine` and `clock` are passed to `Server`.

        with running() as server, Client(server.address) as client:
            client.append_messages("trip", [user("Hello")])
    """
    config = Config(**{"db": ":memory:", "listen": "127.0.0.1:0", **settings})
    server = Server(config, engine=engine, clock=clock)
    _run_on_loop(server.__aenter__())
    try:
        yield RunningServer(server)
    finally:
        _run_on_loop(server.__aexit__())


def _run_on_loop(work: Coroutine[Any, Any, Result]) -> Result:
    return asyncio.run_coroutine_threadsafe(work, _shared_loop()).result()


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop on which every server of `running` runs, starting it on first use.

    The loop is never closed, because gRPC may still deliver events to it after a server stops.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="memorystore", daemon=True).start()
    return loop
