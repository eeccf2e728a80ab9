"""Time. The server keeps every time and duration as a whole number of microseconds."""

import time
from collections.abc import Callable
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

SECOND = 1_000_000


class Clock:
    """Tells the time in microseconds since the Unix epoch. Tests pass their own `seconds`."""

    def __init__(self, seconds: Callable[[], float] = time.time) -> None:
        self._seconds = seconds
        self._last_tick = 0

    def now(self) -> int:
        return int(self._seconds() * SECOND)

    def tick(self) -> int:
        """Return the time for a write, which is later than that of this process's previous write.

        Conversations are listed by the time of their last write, so two writes in the same
        microsecond would be listed in either order. The second therefore gets one microsecond
        more. If the system clock is set back by a second or more, this follows it instead.
        """
        now, last = int(self._seconds() * SECOND), self._last_tick
        self._last_tick = last + 1 if last - SECOND < now <= last else now
        return self._last_tick


def microseconds(span: timedelta) -> int:
    return span // timedelta(microseconds=1)


def set_time(target: Timestamp | Duration, value: int) -> None:
    """Set a protobuf time or duration from microseconds."""
    target.seconds = value // SECOND
    target.nanos = value % SECOND * 1000
