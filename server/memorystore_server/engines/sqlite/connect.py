"""Opening a database: nothing in a file changes until it is known to be ours."""

import logging
import time

import apsw

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.engines.sqlite import schema
from memorystore_server.engines.sqlite.location import MEMORY, create_privately
from memorystore_server.errors import SetupError

JOURNAL_MODES = ("WAL", "DELETE", "TRUNCATE", "PERSIST", "MEMORY", "OFF")
log = logging.getLogger(__name__)


def open_writer(path: str, options: EngineOptions) -> apsw.Connection:
    if path != MEMORY and options.initialize_schema:
        create_privately(path)
    connection = connect(path, options.busy_timeout_ms)
    try:
        if connection.readonly("main"):
            raise SetupError(f"cannot open the database {path}: it is not writable")
        if not has_schema(connection, options):
            schema.refuse_foreign(connection, path)
        if path != MEMORY:
            _set_journal_mode(connection, options)
        # Only in WAL mode does FULL sync all that a commit needs to survive a power loss.
        connection.pragma("synchronous", "FULL" if is_wal(connection) else "EXTRA")
        connection.pragma("fullfsync", True)
        connection.pragma("cache_size", -32 * 1024)
    except BaseException:
        connection.close()
        raise
    return connection


def connect(path: str, busy_timeout_ms: int) -> apsw.Connection:
    connection = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE)
    connection.set_busy_timeout(busy_timeout_ms)
    return connection


def has_schema(connection: apsw.Connection, options: EngineOptions) -> bool:
    if schema.exists(connection, options.table_name):
        return True
    if options.initialize_schema:
        return False
    raise SetupError(
        f"the database has no tables named {options.table_name}_*; "
        "create them with: memorystore schema --apply"
    )


def make_erasable(connection: apsw.Connection) -> None:
    """Leave no removed text in free pages, temporary files or a journal that is kept."""
    connection.pragma("secure_delete", "ON")
    connection.pragma("temp_store", "MEMORY")
    connection.pragma("journal_size_limit", 64 << 20 if is_wal(connection) else 0)


def is_wal(connection: apsw.Connection) -> bool:
    return bool(connection.pragma("journal_mode") == "wal")


def _set_journal_mode(connection: apsw.Connection, options: EngineOptions) -> None:
    mode = options.journal_mode.upper()
    if mode not in JOURNAL_MODES:
        raise SetupError(f"the journal mode must be one of {', '.join(JOURNAL_MODES)}")
    # SQLite does not wait for the lock that this takes, and processes may start together.
    give_up = time.monotonic() + options.busy_timeout_ms / 1000
    while True:
        try:
            in_force = connection.pragma("journal_mode", mode)
            break
        except apsw.BusyError:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    if in_force.upper() != mode:
        raise SetupError(f"this database cannot use the journal mode {mode}")
    if mode in ("MEMORY", "OFF"):
        log.warning("journal mode %s is not durable: a crash can corrupt the database", mode)
