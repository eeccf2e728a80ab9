"""Another caller, who makes small calls one at a time and records how long each takes.

It runs in a process of its own, so that the load's work in this one does not delay it.
"""

import multiprocessing
import statistics
import time
from contextlib import contextmanager
from typing import NamedTuple

from memorystore import Client
from tests.load import seed

_PAUSE_SECONDS = 0.002
_IDLE_SECONDS = 3
_ID = "bystander"

CALLS = {
    "read": lambda client: client.get_window(_ID),
    "write": lambda client: client.append_messages(f"{_ID}-writes", seed.messages_of(0, 2)),
    "search": lambda client: next(client.search_messages(seed.RARE_WORD).pages()),
}


class Latencies(NamedTuple):
    """In milliseconds."""

    median: float
    p99: float
    slowest: float

    @classmethod
    def of(cls, samples):
        # With fewer than 100 samples, the 99th percentile is the slowest.
        ordered = sorted(samples)
        return cls(statistics.median(ordered), ordered[len(ordered) * 99 // 100], ordered[-1])


class Bystander:
    def __init__(self, pipe):
        self._pipe = pipe

    def idle(self):
        return self.during(lambda: time.sleep(_IDLE_SECONDS))

    def during(self, action):
        """Return the `Latencies` of each kind of call while an action runs."""
        self._pipe.send("start")
        try:
            action()
        finally:
            self._pipe.send("stop")
        return {kind: Latencies.of(samples) for kind, samples in self._pipe.recv().items()}


@contextmanager
def bystander(address, kinds=("read", "write"), token=None):
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    process = spawn.Process(target=_stand_by, args=(theirs, address, kinds, token))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield Bystander(ours)
    finally:
        process.kill()
        process.join()


def _stand_by(pipe, address, kinds, token):
    with Client(address, token=token, timeout=600) as client:
        client.append_messages(_ID, seed.messages_of(0, 20))
        for kind in kinds:
            CALLS[kind](client)
        pipe.send("ready")
        while pipe.recv():
            samples = {kind: [] for kind in kinds}
            while not (samples[kinds[0]] and pipe.poll()):
                for kind in kinds:
                    started = time.perf_counter()
                    CALLS[kind](client)
                    samples[kind].append((time.perf_counter() - started) * 1000)
                    time.sleep(_PAUSE_SECONDS)
            pipe.recv()
            pipe.send(samples)
