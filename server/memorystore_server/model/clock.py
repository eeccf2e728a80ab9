"""Time, as whole microseconds since the Unix epoch."""

import time
from collections.abc import Callable
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

SECOND = 1_000_000


class Clock:
    """Never gives the same time twice, so that one process's writes are listed in their order."""

    def __init__(self, seconds: Callable[[], float] = time.time) -> None:
        self._seconds = seconds
        self._last = 0

    def now(self) -> int:
        """Return the time, for a read."""
        return int(self._seconds() * SECOND)

    def tick(self) -> int:
        """Return the time, for a write."""
        now = int(self._seconds() * SECOND)
        # A clock that was set back is followed; only one that stands still is nudged.
        self._last = self._last + 1 if self._last - SECOND < now <= self._last else now
        return self._last


def microseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


def set_time(target: Timestamp | Duration, value: int) -> None:
    target.seconds = value // SECOND
    target.nanos = value % SECOND * 1000
