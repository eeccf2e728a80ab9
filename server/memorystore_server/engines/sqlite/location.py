"""Turns a SQLite URL into a file path, and creates the file with private permissions."""

import os
import re
from contextlib import suppress

from memorystore_server.errors import SetupError

MEMORY = ":memory:"


def path_of(url: str) -> str:
    """Return the file path, or `:memory:`, that a database setting names.

    The setting is a path, `:memory:`, `sqlite:PATH`, `sqlite:///PATH` or `jdbc:sqlite:PATH`. As in
    SQLAlchemy, `sqlite:///a.db` is a relative path and `sqlite:////a.db` an absolute one.
    """
    match = re.fullmatch(r"(?:jdbc:sqlite:(?:file:)?|sqlite:(?:///?)?)([^?]*)(\?.*)?", url, re.I)
    if match and match[2]:
        raise SetupError("a SQLite URL takes no options; use --journal-mode and --busy-timeout")
    path = match[1] if match else url
    if not path:
        raise SetupError("the database URL names no file; give a path or :memory:")
    return os.path.expanduser(path)


def create_privately(path: str) -> None:
    """Create the file, if it is missing, so that only its owner can read or write it.

    SQLite gives its journal and WAL files the same permissions as the database file.
    """
    # O_EXCL keeps an existing file from being opened. On POSIX, closing any descriptor of a file
    # releases all of this process's locks on it, including those that SQLite holds.
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
