"""Files that appear only when they are complete, and only for their user."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from memorystore_server.errors import SetupError


@contextmanager
def new_file(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """Lend an empty file, which takes the target's name if the block ends well."""
    try:
        _check_free(target, overwrite)
        descriptor, name = tempfile.mkstemp(".partial", f".{target.name[:50]}.", target.parent)
        try:
            yield Path(name)
            os.fsync(descriptor)
            _check_free(target, overwrite)
            os.replace(name, target)
            _sync_folder(target.parent)
        finally:
            os.close(descriptor)
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot write {target}: {error.strerror}") from error
    except (apsw.FullError, apsw.IOError) as error:
        raise SetupError(f"cannot write {target}: {error}") from error


def _check_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not target.is_file():
        raise SetupError(f"{target} is not a regular file")
    if os.path.lexists(target) and not overwrite:
        raise SetupError(f"{target} exists; choose another name, or replace it with --force")
    # SQLite would apply an old database's journal to the new file.
    for journal in f"{target}-wal", f"{target}-journal":
        if os.path.exists(journal):
            raise SetupError(f"{journal} exists, so a database of that name may be in use")


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Not every system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
