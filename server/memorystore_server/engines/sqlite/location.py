"""From what a user gives as a database to a file name."""

import os
import re
from contextlib import suppress

from memorystore_server.errors import SetupError

MEMORY = ":memory:"


def path_of(url: str) -> str:
    """Read a path, `:memory:`, `sqlite:PATH`, `sqlite:///PATH` or `jdbc:sqlite:PATH`.

    As in SQLAlchemy, three slashes begin a relative path and four an absolute one.
    """
    match = re.fullmatch(r"(?:jdbc:sqlite:(?:file:)?|sqlite:(?:///?)?)([^?]*)(\?.*)?", url, re.I)
    if match and match[2]:
        raise SetupError("a SQLite URL takes no options; use --journal-mode and --busy-timeout")
    path = match[1] if match else url
    if not path:
        raise SetupError("the database URL names no file; give a path or :memory:")
    return os.path.expanduser(path)


def create_privately(path: str) -> None:
    """Create the file for its user alone. SQLite gives its journals the same mode."""
    # An existing file is never opened here: closing it would drop this process's locks on it.
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
