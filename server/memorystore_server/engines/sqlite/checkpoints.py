"""Checkpoints, which copy the WAL into the database file so that the WAL can start over.

After a large write, the copying takes about as long as the write did. So a checkpoint has two
passes. `copy` does most of the work on a connection of its own, while commits go on. `finish` runs
between two commits, and copies the little that was written during the first pass.
"""

import threading
from contextlib import suppress

import apsw

# A checkpoint is due whenever the WAL has grown by this much.
_INTERVAL_BYTES = 8 << 20
# Once the WAL is this many intervals long, a checkpoint waits for readers, so that it starts over.
_INTERVALS_BEFORE_RESTART = 4
# Writers are held up during that wait, and a reader such as a backup may go on for minutes.
_WAIT_MS = 20


def checkpoint_briefly(connection: apsw.Connection, mode: int) -> bool:
    """Run a checkpoint that hardly waits for readers, and tell whether it copied the whole WAL."""
    usual_wait_ms = connection.pragma("busy_timeout")
    connection.set_busy_timeout(_WAIT_MS)
    try:
        pages, copied = connection.wal_checkpoint("main", mode)
    except apsw.BusyError:
        return False
    finally:
        connection.set_busy_timeout(usual_wait_ms)
    return copied == pages


class Checkpoints:
    """Takes over checkpointing from SQLite. The methods block.

    `room` is the most bytes by which a checkpoint can be sure to enlarge the database file.
    """

    def __init__(self, writer: apsw.Connection, own: apsw.Connection, room: int) -> None:
        self._writer = writer
        self._own = own
        self._interval = min(_INTERVAL_BYTES, room // 2) // writer.pragma("page_size")
        # SQLite refuses a checkpoint while another one runs. With this lock, it waits instead.
        self._running = threading.Lock()
        self._pages = self._checkpointed_at = 0
        # Setting a WAL hook turns off SQLite's automatic checkpoints.
        writer.set_wal_hook(self._record_size)
        own.pragma("fullfsync", True)
        # A connection opens the WAL with its first read, and until then a checkpoint does nothing.
        own.pragma("schema_version")

    @property
    def is_due(self) -> bool:
        return bool(self._pages >= self._checkpointed_at + self._interval)

    def copy(self) -> None:
        """Run the first pass. What it fails to copy is left to `finish`, which reports errors."""
        with self._running, suppress(apsw.Error):
            self._own.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_PASSIVE)

    def finish(self, mode: int) -> bool:
        """Run the second pass on the writer's connection, and return False if it was blocked."""
        if self._pages >= self._interval * _INTERVALS_BEFORE_RESTART:
            # The WAL starts over only at a moment when no reader is using it. If reads always
            # overlap, that moment never comes by itself and the file keeps growing.
            mode = max(mode, apsw.SQLITE_CHECKPOINT_RESTART)
        self._checkpointed_at = self._pages
        with self._running:
            is_complete = checkpoint_briefly(self._writer, mode)
        if is_complete:
            self._pages = self._checkpointed_at = 0
        return is_complete

    def _record_size(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        """Remember the WAL's size in pages. SQLite calls this hook after each commit."""
        if pages < self._pages:
            self._checkpointed_at = 0  # The WAL has started over.
        self._pages = pages
        return apsw.SQLITE_OK
