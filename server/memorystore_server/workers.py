"""The server as the command runs it: one process, or several that share its ports."""

import asyncio
import gc
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from memorystore_server.config import Config
from memorystore_server.engines import scheme_of
from memorystore_server.engines.sqlite.location import MEMORY, path_of
from memorystore_server.errors import SetupError
from memorystore_server.monitoring.logs import set_up_logs
from memorystore_server.server import Server, announce
from memorystore_server.transport.addresses import Address, check_exposure, reserved

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

log = logging.getLogger(__name__)

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
_STOP_SECONDS = 25
# prometheus_client reads this as it is imported.
_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def serve_until_stopped(config: Config) -> None:
    set_up_logs(config)
    if config.workers > 1:
        _serve_with_workers(config)
    else:
        run(_until_stopped(lambda: _serve(Server(config))))


async def _serve(server: Server) -> None:
    async with server:
        await asyncio.Event().wait()


async def _until_stopped(
    work: Callable[[], Coroutine[Any, Any, None]], lifeline: Connection | None = None
) -> None:
    """Cancel the work at a signal, or when the lifeline closes, and wait for it to wind up."""
    loop = asyncio.get_running_loop()
    gc.freeze()  # The collector need not look through the imported modules again.

    def stop() -> None:
        if lifeline:
            loop.remove_reader(lifeline.fileno())
        if not task.cancelling():  # A second signal must not cut the draining short.
            task.cancel()

    def on_signal(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    for number in _STOP_SIGNALS:
        signal.signal(number, on_signal)
    task = loop.create_task(work())
    if lifeline:
        loop.add_reader(lifeline.fileno(), stop)
    with suppress(asyncio.CancelledError):
        await task


def _serve_with_workers(config: Config) -> None:
    if sys.platform != "linux":
        raise SetupError("--workers needs Linux, whose kernel spreads one port over processes")
    if scheme_of(config.db) == "sqlite" and path_of(config.db) == MEMORY:
        raise SetupError("--workers cannot share :memory:; give --db a file or a URL")
    check_exposure(config)
    with ExitStack() as stack:
        address = stack.enter_context(reserved(Address.parse("--listen", config.listen)))
        config = replace(config, listen=str(address))
        if config.http_listen:
            address = Address.parse("--http-listen", config.http_listen)
            config = replace(config, http_listen=str(stack.enter_context(reserved(address))))
            directory = tempfile.TemporaryDirectory(prefix="memorystore-metrics-")
            os.environ[_METRICS_VARIABLE] = stack.enter_context(directory)
        supervisor = _Supervisor(config)
        stack.callback(supervisor.stop)
        supervisor.run()


class _Supervisor:
    """Replaces a worker that dies. One that cannot start ends the whole server."""

    def __init__(self, config: Config) -> None:
        self._config = config
        # A worker reports on its lifeline once, and stops when this end of it closes.
        self._workers: dict[Connection, BaseProcess] = {}
        self._starting: set[Connection] = set()

    def run(self) -> None:
        stopping, signaller = socket.socketpair()
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: signaller.close())
        is_announced = False
        with stopping:
            for _ in range(self._config.workers):
                self._start_worker()
            while stopping not in (ready := wait([stopping, *self._workers])):
                for lifeline in [each for each in self._workers if each in ready]:
                    self._hear(lifeline)
                if not (self._starting or is_announced):
                    announce(self._config.listen, self._config.http_listen)
                    is_announced = True

    def stop(self) -> None:
        for lifeline in self._workers:
            lifeline.close()
        for process in self._workers.values():
            process.join(_STOP_SECONDS)
            if process.is_alive():
                log.error("worker %d did not stop, and is killed", process.pid)
                process.kill()
                process.join()

    def _start_worker(self) -> None:
        context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork.
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(self._config, theirs))
        with theirs:
            process.start()
        self._workers[ours] = process
        self._starting.add(ours)

    def _hear(self, lifeline: Connection) -> None:
        try:
            failure = lifeline.recv()
        except EOFError:
            self._replace(lifeline)
            return
        if failure:
            raise SetupError(failure)
        self._starting.remove(lifeline)
        log.debug("worker %d serves", self._workers[lifeline].pid)

    def _replace(self, lifeline: Connection) -> None:
        process = self._workers.pop(lifeline)
        lifeline.close()
        process.join()
        if lifeline in self._starting:
            raise SetupError(f"a worker ended with status {process.exitcode} as it started")
        log.error("worker %d ended with status %d; starting another", process.pid, process.exitcode)
        if self._config.http_listen:
            from prometheus_client.multiprocess import mark_process_dead

            mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
        self._start_worker()


class _Worker(Server):
    _is_worker = True


def _work(config: Config, lifeline: Connection) -> None:
    def report(failure: str | None) -> None:
        with suppress(ConnectionError):
            lifeline.send(failure)

    async def serve() -> None:
        async with _Worker(config):
            report(None)
            await asyncio.Event().wait()

    set_up_logs(config)
    try:
        run(_until_stopped(serve, lifeline))
    except SetupError as error:
        report(str(error))
    parent = multiprocessing.parent_process()
    if config.http_listen and parent and not parent.is_alive():
        shutil.rmtree(os.environ[_METRICS_VARIABLE], ignore_errors=True)
