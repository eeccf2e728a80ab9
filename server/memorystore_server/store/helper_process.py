"""A Python process that runs functions for the server, and the program that it runs.

The two sides exchange pickles over the helper's standard input and output. While a function runs,
it may `ask` the server a question, such as what the database holds:

    server  ->  (function, arguments)
    helper  ->  (ASKS, question)        any number of times,
    server  ->  answer                  each time followed by this
    helper  ->  (RETURNS, result)       or (RAISES, error)

`multiprocessing` would not do here. It forks, which is unsafe beside gRPC's threads, or else it
imports the main module again, which would run a program that embeds the server a second time.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import IO, Any

from google.protobuf.message import DecodeError

from memorystore_server.errors import StorageUnavailable, StoreError
from memorystore_server.store.log_reader import Stale

# The helper yields the processor to the server, whose calls are small and should stay quick.
_NICENESS = 10


class Report(Enum):
    """What a message from the helper means."""

    ASKS = auto()
    RETURNS = auto()
    RAISES = auto()


class HelperFailed(Exception):
    """A function failed through a bug. The text has its traceback, but not its error's text."""


class HelperProcess:
    """The server's end. It starts the process on first use, and again if it has ended."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def begin(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Report, Any]:
        """Start a function, and block until the helper reports. One thread may call at a time."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = _start()
        return self.reply((function, arguments))

    def reply(self, message: object) -> tuple[Report, Any]:
        """Answer the helper's question, and block until it reports again."""
        process = self._process
        assert process
        assert process.stdin
        assert process.stdout
        try:
            _send(message, process.stdin)
            report: tuple[Report, Any] = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            raise StorageUnavailable("the server's helper process has ended") from None
        return report

    def interrupt(self) -> None:
        """End the process, from any thread. A call that waits for its report then fails."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:  # Leaving this closes the pipes, and waits.
                process.kill()


def ask(question: object) -> Any:
    """In the helper, send the server a question, and return its answer."""
    _send((Report.ASKS, question), sys.stdout.buffer)
    return pickle.load(sys.stdin.buffer)


def serve() -> None:
    """In the helper, run functions until the server closes the pipe, or dies."""
    # Ctrl-C and a service manager signal the helper too, but calls in progress still need it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            _send(_outcome_of(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)


def _outcome_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Report, Any]:
    try:
        return Report.RETURNS, function(*arguments)
    except (StoreError, DecodeError, Stale) as error:
        return Report.RAISES, error.with_traceback(None)
    except Exception as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        return Report.RAISES, HelperFailed(f"{type(error).__name__}\n{frames}")


def _start() -> subprocess.Popen[bytes]:
    # The helper must import the same code as the server, however the server's program found it.
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
