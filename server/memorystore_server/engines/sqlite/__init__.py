"""The SQLite engine, which is the default.

Each table's name starts with the configured table name. `schema.py` has the definitions.

    conversations   One head for each (tenant, id), indexed for listings and for expiry.
    slots           A conversation's slots, by log id.
    messages        The rows, by (log id, sequence). Each also has a rank, which numbers the
                    rows of all conversations in the order in which they were written.
    state           The records of state, by (log id, name). Their values are in `state_values`.
    discarded       Ranges of dead rows that `purge` has yet to delete.
    receipts        The receipts, by id.
    meta            The schema version.

The other tables are the search index (`text_index.py`).

A commit is atomic because it runs inside a write transaction, which first compares the head's
version and looks for the receipts. Commits that arrive together share one transaction, and so one
disk sync. A commit whose checks fail writes nothing, and does not affect the others.

In WAL mode the engine has one connection that writes (`commits.py`), three for reads of different
sizes (`readers.py`), one for the search index and one for checkpoints (`checkpoints.py`). In other
journal modes, in memory, and on a connection that the program supplies, a single connection does
everything.

Beside the database are `FILE-lock`, through which processes queue for the write lock, and
`FILE-reserve`, which keeps room for removing data from a full disk (`reserve.py`). Neither holds
data, so a backup needs neither.
"""

from memorystore_server.engines.sqlite.engine import SqliteEngine

__all__ = ["SqliteEngine"]
