"""A whole server, put together: for the command, for a program that embeds it, and for tests."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Self

from memorystore_server.auth import Credentials
from memorystore_server.background.scheduler import Chores
from memorystore_server.background.summarizer import Summarizer
from memorystore_server.config import Config
from memorystore_server.engines import Engine, engine_for
from memorystore_server.errors import SetupError
from memorystore_server.model.clock import Clock
from memorystore_server.monitoring.readiness import Readiness
from memorystore_server.store.store import Store
from memorystore_server.transport.addresses import check_exposure
from memorystore_server.transport.grpc.port import GrpcPort
from memorystore_server.transport.grpc.service import Service
from memorystore_server.transport.tls import load_tls

log = logging.getLogger(__name__)


class Server:
    """Serves for the length of an `async with`.

    `engine` takes the place of `config.db`, as one made on a connection that the program already
    has. `clock` returns seconds since the Unix epoch. A failure to start is a `SetupError`.
    """

    # HOST:PORT for clients, once started.
    address: str
    http_address: str | None = None

    _is_worker = False

    def __init__(
        self,
        config: Config,
        *,
        engine: Engine | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if config.workers > 1 and not self._is_worker:
            raise SetupError("an embedded server is one process; workers need 'memorystore serve'")
        check_exposure(config)
        self._tls = load_tls(config)
        self._credentials = Credentials(config)
        engine = engine or engine_for(config.db, config.engine_options())
        self._store = Store(engine, config, Clock(clock))
        self._chores = Chores(self._store)
        self._summarizer = Summarizer(self._store)
        self._readiness = Readiness(engine)
        self._service = Service(self._store, self._credentials)
        self._running = AsyncExitStack()

    async def __aenter__(self) -> Self:
        store = self._store
        async with AsyncExitStack() as stack:
            await self._credentials.open()
            _run_beside(stack, self._credentials.keep_fresh())
            if store.config.otlp_endpoint:
                self._start_traces(stack, store.config.otlp_endpoint)
            await store.engine.open()
            stack.push_async_callback(store.engine.close)
            stack.push_async_callback(store.writer.drain)
            _run_beside(stack, self._chores.run())
            if store.config.summarizer_url:
                _run_beside(stack, self._summarizer.run())
            if store.config.http_listen:
                await self._start_http(stack)
            port = GrpcPort(store.config, self._service)
            self.address = await port.start(self._tls)
            stack.push_async_callback(port.stop)
            stack.callback(self._readiness.withdraw)
            _run_beside(stack, self._readiness.follow(port.set_ready))
            self._running = stack.pop_all()
        if not self._is_worker:
            announce(self.address, self.http_address)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    async def sweep(self) -> None:
        """Remove now what has expired and, if its time has come, what is past retention."""
        await self._chores.sweep_expired()
        await self._chores.apply_retention_if_due()

    async def _start_http(self, stack: AsyncExitStack) -> None:
        # A server without this port pays for neither aiohttp nor metrics.
        from memorystore_server.monitoring.metrics import Metrics
        from memorystore_server.transport.http.port import HttpPort

        metrics = Metrics(self._store, self._chores, self._summarizer)
        self._service.on_call.append(metrics.count_call)
        _run_beside(stack, metrics.keep_sampling())
        port = HttpPort(self._store, self._credentials, metrics, self._readiness)
        self.http_address = await port.start(self._tls)
        stack.push_async_callback(port.stop)

    def _start_traces(self, stack: AsyncExitStack, endpoint: str) -> None:
        try:
            from memorystore_server.monitoring.traces import Traces
        except ImportError as error:
            raise SetupError("--otlp-endpoint needs the extra memorystore[otel]") from error
        traces = Traces(endpoint)
        self._service.on_call.append(traces.record_call)
        stack.push_async_callback(traces.close)


def announce(address: str, http_address: str | None) -> None:
    log.info("listening on %s%s", address, f", HTTP on {http_address}" if http_address else "")


def _run_beside(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        await asyncio.wait([task])

    stack.push_async_callback(stop)
