"""Opens and configures SQLite connections."""

import logging
import time

import apsw

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.engines.sqlite import schema
from memorystore_server.engines.sqlite.location import MEMORY, create_privately
from memorystore_server.errors import SetupError

JOURNAL_MODES = ("WAL", "DELETE", "TRUNCATE", "PERSIST", "MEMORY", "OFF")
logger = logging.getLogger(__name__)


def open_writer(path: str, options: EngineOptions) -> apsw.Connection:
    """Open the connection that writes, creating the file if the options allow it. This blocks.

    Setting the journal mode can modify the file, so the schema is checked first. A file that
    belongs to another store or to a newer release is refused unchanged.
    """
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
        # A commit must survive a power loss. FULL is enough for that in WAL mode. With a rollback
        # journal it takes EXTRA, which also syncs the directory after the journal is deleted.
        connection.pragma("synchronous", "FULL" if is_wal(connection) else "EXTRA")
        # On macOS, a plain fsync does not flush the drive's own cache.
        connection.pragma("fullfsync", True)
        connection.pragma("cache_size", -32 * 1024)  # A negative size is in KiB, so this is 32 MiB.
    except BaseException:
        connection.close()
        raise
    return connection


def connect(path: str, busy_timeout_ms: int) -> apsw.Connection:
    """Open a database that already exists. A missing file is an error, and is not created."""
    connection = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE)
    connection.set_busy_timeout(busy_timeout_ms)
    return connection


def has_schema(connection: apsw.Connection, options: EngineOptions) -> bool:
    """Return True if the schema exists, and False if the caller should create it.

    Raise `SetupError` if it is missing and the options forbid creating it.
    """
    if schema.exists(connection, options.table_name):
        return True
    if options.initialize_schema:
        return False
    raise SetupError(
        f"the database has no tables named {options.table_name}_*; "
        "create them with: memorystore schema --apply"
    )


def make_erasable(connection: apsw.Connection) -> None:
    """Keep deleted text from lingering in free pages, temporary files or a rollback journal.

    The WAL can still hold deleted text, until `SqliteEngine.scrub` truncates it.
    """
    connection.pragma("secure_delete", "ON")
    connection.pragma("temp_store", "MEMORY")
    connection.pragma("journal_size_limit", 64 << 20 if is_wal(connection) else 0)


def is_wal(connection: apsw.Connection) -> bool:
    return bool(connection.pragma("journal_mode") == "wal")


def _set_journal_mode(connection: apsw.Connection, options: EngineOptions) -> None:
    mode = options.journal_mode.upper()
    if mode not in JOURNAL_MODES:
        raise SetupError(f"the journal mode must be one of {', '.join(JOURNAL_MODES)}")
    # Changing the journal mode needs a lock for which SQLite ignores the busy timeout. Several
    # processes may open the file at the same moment, so retry here for as long as that timeout.
    deadline = time.monotonic() + options.busy_timeout_ms / 1000
    while True:
        try:
            actual_mode = connection.pragma("journal_mode", mode)
            break
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    if actual_mode.upper() != mode:
        raise SetupError(f"this database cannot use the journal mode {mode}")
    if mode in ("MEMORY", "OFF"):
        logger.warning("journal mode %s is not durable: a crash can corrupt the database", mode)
