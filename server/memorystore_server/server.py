"""A whole server, put together: for the command, for a program that embeds it, and for tests."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Self

from memorystore_server.config import Config
from memorystore_server.core.chores import Chores
from memorystore_server.core.clock import Clock
from memorystore_server.core.store import Store
from memorystore_server.core.summarizer import Summarizer
from memorystore_server.engines import Engine, engine_for
from memorystore_server.rpc.addresses import check_exposure
from memorystore_server.rpc.credentials import Credentials
from memorystore_server.rpc.grpc_port import GrpcPort
from memorystore_server.rpc.service import Service
from memorystore_server.rpc.tls import load_tls

log = logging.getLogger(__name__)


class Server:
    """Serves for the length of an `async with`.

    `engine` takes the place of `config.db`, as one made on a connection that the program already
    has. `clock` returns seconds since the Unix epoch. A failure to start is a `SetupError`.
    """

    # HOST:PORT for clients, once started.
    address: str

    def __init__(
        self,
        config: Config,
        *,
        engine: Engine | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        check_exposure(config)
        self._tls = load_tls(config)
        self._credentials = Credentials(config)
        engine = engine or engine_for(config.db, config.engine_options())
        self._store = Store(engine, config, Clock(clock))
        self._chores = Chores(self._store)
        self._summarizer = Summarizer(self._store)
        self._running = AsyncExitStack()

    async def __aenter__(self) -> Self:
        store = self._store
        async with AsyncExitStack() as stack:
            await self._credentials.open()
            _run_beside(stack, self._credentials.keep_fresh())
            await store.engine.open()
            stack.push_async_callback(store.engine.close)
            stack.push_async_callback(store.writer.drain)
            _run_beside(stack, self._chores.run())
            if store.config.summarizer_url:
                _run_beside(stack, self._summarizer.run())
            port = GrpcPort(store.config, Service(store, self._credentials))
            self.address = await port.start(self._tls)
            stack.push_async_callback(port.stop)
            self._running = stack.pop_all()
        log.info("listening on %s", self.address)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def sweep(self) -> None:
        """Remove now what has expired and, if its time has come, what is past retention."""
        await self._chores.sweep_expired()
        await self._chores.apply_retention_if_due()


def _run_beside(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    stack.push_async_callback(stop)
