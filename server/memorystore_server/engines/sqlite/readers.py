"""Decides where a read runs, by how many bytes it turns out to return.

A read starts in the cheapest place, and is given up there before it loads more than a little:

1. On the event loop, if it asks for few rows. Handing it to a thread would take longer than it.
2. On the thread for small reads, which also answers listings, polls and pings.
3. On the thread for large reads, where it holds up only other large reads.
"""

from collections.abc import Callable
from typing import TypeVar

import apsw

from memorystore_server.engines.sqlite.sessions import Session, in_snapshot, translate_error
from memorystore_server.engines.sqlite.tables import Tables, TooLarge

Result = TypeVar("Result")

_SMALL_BYTES = 1 << 20
_ANY_SIZE = 2**62


class Readers:
    """The connections for reads. Outside WAL mode, `small` and `large` are the writer's."""

    def __init__(self, inline: Tables | None, small: Session, large: Session) -> None:
        # This exists only in WAL mode, because in other modes a read has to wait for a write to
        # end, which would block the loop.
        self.inline = inline
        self.small = small
        self.large = large

    async def read(
        self, work: Callable[..., Result], *arguments: object, has_few_rows: bool = False
    ) -> Result:
        """Call `work(tables, *arguments, room)`, which raises `TooLarge` beyond `room` bytes."""
        try:
            if self.inline and has_few_rows:
                try:
                    return in_snapshot(self.inline, work, *arguments, _SMALL_BYTES)
                except apsw.BusyError:
                    # Another process has locked the WAL, for example to recover it after a crash.
                    # The event loop must not wait for that, so repeat the read on a thread.
                    pass
                except apsw.Error as error:
                    raise translate_error(error) from error
            if self.small is not self.large:
                return await self.small.read(work, *arguments, _SMALL_BYTES)
        except TooLarge:
            pass
        return await self.large.read(work, *arguments, _ANY_SIZE)
