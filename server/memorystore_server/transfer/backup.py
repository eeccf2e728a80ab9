"""Backs up a SQLite store with SQLite's online backup API, even while servers are using it."""

from contextlib import closing
from pathlib import Path

import apsw

from memorystore_server.config import Config
from memorystore_server.engines import scheme_of
from memorystore_server.engines.sqlite import schema
from memorystore_server.engines.sqlite.location import path_of
from memorystore_server.errors import SetupError
from memorystore_server.transfer.new_file import new_file
from memorystore_server.transfer.records import OnProgress
from memorystore_server.transfer.sql import reading_sqlite

_PAGES_PER_STEP = 4096


def back_up(config: Config, target: Path, on_progress: OnProgress, *, overwrite: bool) -> None:
    """Copy the database, as it is at one moment, to `target`. Progress is counted in pages."""
    if scheme_of(config.db) != "sqlite":
        raise SetupError(
            "backup copies SQLite only; use the database's own tools, or memorystore export"
        )
    path, table_name = path_of(config.db), config.engine_options().table_name
    with reading_sqlite(path) as source:
        # Copy within one read transaction, so that every step sees the same snapshot. Otherwise
        # SQLite would restart the backup after each write by another connection.
        source.execute("BEGIN")
        if not schema.exists(source, table_name):
            raise SetupError(f"{path} has no tables named {table_name}_*; see --table-name")
        with (
            new_file(target, overwrite=overwrite) as partial,
            closing(apsw.Connection(str(partial))) as copy,
        ):
            copy.pragma("journal_mode", "OFF")
            with copy.backup("main", source, "main") as backup:
                while not backup.step(_PAGES_PER_STEP):
                    on_progress(backup.page_count - backup.remaining, backup.page_count)
            source.execute("ROLLBACK")
            schema.exists(copy, table_name)
            # The copy inherits WAL mode from the source. Turn that off, so that the backup stays a
            # single file and reading it creates no -wal and -shm files.
            copy.pragma("journal_mode", "DELETE")
