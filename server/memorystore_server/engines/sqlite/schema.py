"""SQLite's schema, and the checks that a file must pass before the engine changes it."""

import shlex

import apsw

from memorystore_server.engines.foreign_stores import store_with
from memorystore_server.errors import SetupError

VERSION = 1

# `{t}` stands for the configured table name. The tables are ordinary rowid tables with separate
# indexes, because an append to those costs half as much as an append to a WITHOUT ROWID table.
_SCRIPT = """\
CREATE TABLE {t}_conversations (
  tenant TEXT NOT NULL,
  id TEXT NOT NULL,
  version INTEGER NOT NULL,
  log BLOB NOT NULL,
  floor INTEGER NOT NULL,
  owner TEXT NOT NULL,
  active_time INTEGER NOT NULL,
  expire_time INTEGER NOT NULL,
  data BLOB NOT NULL
);
CREATE UNIQUE INDEX {t}_by_id ON {t}_conversations (tenant, id);
CREATE UNIQUE INDEX {t}_by_log ON {t}_conversations (log);
CREATE INDEX {t}_by_activity ON {t}_conversations (tenant, active_time, log);
CREATE INDEX {t}_by_owner ON {t}_conversations (tenant, owner, active_time, log) WHERE owner != '';
CREATE INDEX {t}_by_expiry ON {t}_conversations (expire_time) WHERE expire_time > 0;

CREATE TABLE {t}_slots (log BLOB PRIMARY KEY, data BLOB NOT NULL);

-- The rank numbers messages in the order of writing, and AUTOINCREMENT never reuses a rank. So the
-- messages that still need indexing for search are exactly those above {t}_meta.indexed_through.
CREATE TABLE {t}_messages (
  rank INTEGER PRIMARY KEY AUTOINCREMENT,
  log BLOB NOT NULL,
  sequence INTEGER NOT NULL,
  data BLOB NOT NULL
);
CREATE UNIQUE INDEX {t}_by_sequence ON {t}_messages (log, sequence);

-- Each entry says that the messages of a log up to a sequence are dead. They are deleted in the
-- background, a few at a time.
CREATE TABLE {t}_discarded (log BLOB NOT NULL, through INTEGER NOT NULL);

CREATE TABLE {t}_receipts (id BLOB PRIMARY KEY, data BLOB NOT NULL, time INTEGER NOT NULL);
CREATE INDEX {t}_by_age ON {t}_receipts (time);

CREATE TABLE {t}_meta (
  schema_version INTEGER NOT NULL,
  indexed_through INTEGER NOT NULL,
  cleaned_through INTEGER NOT NULL,
  merging_through INTEGER NOT NULL
);
INSERT INTO {t}_meta VALUES ({version}, 0, 0, 0);

CREATE VIRTUAL TABLE {t}_search USING fts5(terms, tokenize = ascii, detail = none, columnsize = 0);

-- A queue of deleted messages whose terms are still in the search index. The trigger fills it.
CREATE TABLE {t}_removed (place INTEGER PRIMARY KEY AUTOINCREMENT, rank INTEGER NOT NULL);
CREATE TRIGGER {t}_unindex AFTER DELETE ON {t}_messages
WHEN old.rank <= (SELECT indexed_through FROM {t}_meta)
BEGIN
  INSERT INTO {t}_removed (rank) VALUES (old.rank);
END;
"""


def script(table_name: str) -> str:
    """Return the SQL that creates the schema."""
    return _SCRIPT.format(t=table_name, version=VERSION)


def exists(connection: apsw.Connection, table_name: str) -> bool:
    """Tell whether the schema exists. Raise `SetupError` if it has a different version."""
    # Query the catalogue. The connection's cached copy of the schema could miss tables that another
    # process has just created.
    named = "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE"
    if not connection.execute(named, (f"{table_name}_meta",)).get:
        return False
    version = connection.execute(f"SELECT schema_version FROM {table_name}_meta").get
    if version != VERSION:
        raise SetupError(
            f"the database has schema version {version}, and this release knows {VERSION}; "
            "run a newer release"
        )
    return True


def create(connection: apsw.Connection, table_name: str) -> None:
    """Create the schema, unless another process has just done so.

    The caller must be in a write transaction, so that no process can create it between the check
    and the script.
    """
    if not exists(connection, table_name):
        connection.execute(script(table_name)).fetchall()


def refuse_foreign(connection: apsw.Connection, path: str) -> None:
    """Raise `SetupError` if the file belongs to another store, such as LangChain's."""
    tables = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
    for (table,) in connection.execute(tables).fetchall():
        columns = connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
        if store := store_with(str(name) for (name,) in columns):
            raise SetupError(
                f"{path} belongs to another store ({store}) and was left untouched; "
                f"copy it with: memorystore import {shlex.quote(path)} --db NEW_FILE"
            )
