"""Real database servers on loopback, for tests and benchmarks.

Each module here has `create(name, directory)`, which installs a server, prepares its files in
that directory and returns it as a `LocalDatabase`, not yet started.
"""

import importlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

NAMES = ("sqlite", "postgres", "redis", "redis-cluster", "mongodb", "cassandra", "neo4j")


@dataclass
class Database:
    """A database that is there already."""

    name: str
    url: str
    can_restart = False


class LocalDatabase(Database):
    """A server that we run, and so may stop and start again on the same ports and data."""

    can_restart = True

    def start(self) -> None:
        """Return once the server takes writes. It does nothing if the server is running."""
        raise NotImplementedError

    def stop(self) -> None:
        """Stop abruptly, as a crash would. It does nothing if the server is not running."""
        raise NotImplementedError


def launcher_of(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name.partition('-')[0]}")


@contextmanager
def launch(name: str) -> Iterator[Database]:
    """Run an empty database, unless MEMORYSTORE_TEST_<NAME>_URL names one."""
    if url := os.environ.get(f"MEMORYSTORE_TEST_{name.upper().replace('-', '_')}_URL"):
        yield Database(name, url)
        return
    with tempfile.TemporaryDirectory(prefix=f"memorystore-{name}-") as directory:
        if name == "sqlite":
            yield Database(name, f"{directory}/memorystore.db")
            return
        database = launcher_of(name).create(name, Path(directory))
        try:
            database.start()
            yield database
        finally:
            database.stop()
