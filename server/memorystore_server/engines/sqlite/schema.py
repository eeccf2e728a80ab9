"""The tables, and the checks that come before the first change to a file."""

import shlex

import apsw

from memorystore_server.engines.foreign_stores import store_with
from memorystore_server.errors import SetupError

VERSION = 1

# Rowid tables with an index take appends at half the cost of WITHOUT ROWID.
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

-- A rank is never reused, so one number says which messages are in the search index.
CREATE TABLE {t}_messages (
  rank INTEGER PRIMARY KEY AUTOINCREMENT,
  log BLOB NOT NULL,
  sequence INTEGER NOT NULL,
  data BLOB NOT NULL
);
CREATE UNIQUE INDEX {t}_by_sequence ON {t}_messages (log, sequence);

-- Messages that are dead and wait to be removed.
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

-- Removed messages that wait to leave the search index.
CREATE TABLE {t}_removed (place INTEGER PRIMARY KEY AUTOINCREMENT, rank INTEGER NOT NULL);
CREATE TRIGGER {t}_unindex AFTER DELETE ON {t}_messages
WHEN old.rank <= (SELECT indexed_through FROM {t}_meta)
BEGIN
  INSERT INTO {t}_removed (rank) VALUES (old.rank);
END;
"""


def script(table_name: str) -> str:
    return _SCRIPT.format(t=table_name, version=VERSION)


def exists(connection: apsw.Connection, table_name: str) -> bool:
    """Tell whether the schema is there. One from a newer release is refused."""
    # A query, because the connection's cached schema may be older than another process's commit.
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
    """Run this under the write lock, where a race with another process is settled."""
    if not exists(connection, table_name):
        connection.execute(script(table_name)).fetchall()


def refuse_foreign(connection: apsw.Connection, path: str) -> None:
    tables = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
    for (table,) in connection.execute(tables).fetchall():
        columns = connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
        if store := store_with(str(name) for (name,) in columns):
            raise SetupError(
                f"{path} belongs to another store ({store}) and was left untouched; "
                f"copy it with: memorystore import {shlex.quote(path)} --db NEW_FILE"
            )
