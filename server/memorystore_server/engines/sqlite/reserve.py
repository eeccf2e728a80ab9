"""The reserve: disk space that is set aside so that data can be removed from a full disk.

Removing data takes room before it frees any. A deletion is written to the WAL or the journal first,
and the WAL can be reused only after a checkpoint, which may have to enlarge the database file.

So the file `FILE-reserve` holds some space and no data. While it is complete, writes may enlarge
the database. While it is not, they may only reuse the pages that removals have freed. When the disk
is full, the file is emptied for the length of one transaction or checkpoint, and then takes back
what is left.
"""

import errno
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO

if sys.platform != "win32":
    import fcntl

logger = logging.getLogger(__name__)

_STEP_BYTES = 1 << 20
# This is room for a checkpoint, and for overwriting the largest row that the default limits allow.
_MOST_BYTES = 48 << 20
# A small disk gives up no more than this share of its size.
_MOST_OF_DISK = 0.25


class Reserve:
    """The reserve of one database file, which all processes on that file share. It blocks."""

    def __init__(self, db_path: str) -> None:
        self._path = f"{db_path}-reserve"
        self._is_short = False
        disk = shutil.disk_usage(os.path.dirname(db_path))
        # Some network file systems report a size of 0.
        self.most_bytes = min(_MOST_BYTES, int(disk.total * _MOST_OF_DISK) or _MOST_BYTES)
        # Even opening a database takes a little room. And a reserve that was restored from a backup
        # may have its size, but no space. In both cases, the first write fills the reserve anew.
        with suppress(OSError):
            if (disk.total and disk.free < _STEP_BYTES) or _is_sparse(self._path):
                os.truncate(self._path, 0)

    def covers(self, db_bytes: int) -> bool:
        """Tell whether the reserve is complete for a database of this size. This is cheap."""
        try:
            return os.stat(self._path).st_size >= self._bytes_for(db_bytes)
        except OSError:
            return not self.most_bytes

    def fill(self, db_bytes: int) -> bool:
        """Complete the reserve as far as the disk allows, and tell whether it is complete."""
        if self.covers(db_bytes):
            return True
        try:
            with self._locked(wait=False) as file:
                _extend(file, self._bytes_for(db_bytes))
        except BlockingIOError:
            return False  # Another process has found the disk full, and is using the reserve.
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                logger.warning(
                    "cannot write %s (%s), so removing data may fail once the disk is full",
                    self._path,
                    error.strerror,
                )
                self.most_bytes = 0
                return True
            if not self._is_short:
                logger.warning("the disk is full: writes can use only the room that removals free")
            self._is_short = True
        else:
            self._is_short = False
        return not self._is_short

    @contextmanager
    def released(self, db_bytes: int) -> Iterator[None]:
        """Give the space to the file system during the block, and then take back what is left."""
        try:
            with ExitStack() as stack:
                # Where the file cannot be opened, the block has to do without its space.
                with suppress(OSError):
                    stack.enter_context(self._locked(wait=True)).truncate(0)
                yield
        finally:
            self.fill(db_bytes)

    def _bytes_for(self, db_bytes: int) -> int:
        """A small database needs less, since no row and no checkpoint is larger than all of it."""
        return min(self.most_bytes, (db_bytes // _STEP_BYTES + 2) * _STEP_BYTES)

    @contextmanager
    def _locked(self, *, wait: bool) -> Iterator[FileIO]:
        """Open the file, and keep other processes from changing it meanwhile."""
        # Where a file system cannot allocate space, `posix_fallocate` writes to the file instead.
        # It refuses to do that in append mode.
        with FileIO(
            self._path, "r+", opener=lambda path, flags: os.open(path, flags | os.O_CREAT, 0o600)
        ) as file:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield file


def _is_sparse(path: str) -> bool:
    status = os.stat(path)
    return sys.platform != "win32" and status.st_blocks * 512 < status.st_size


def _extend(file: FileIO, goal: int) -> None:
    """Allocate in steps, so that a disk with too little room still gives what it has."""
    while (size := file.seek(0, os.SEEK_END)) < goal:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), size, min(_STEP_BYTES, goal - size))
        else:
            file.write(bytes(min(_STEP_BYTES, goal - size)))
