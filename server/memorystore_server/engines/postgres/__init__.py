"""The PostgreSQL engine, on asyncpg.

Each table's name starts with the configured table name. `schema.sql` and `state.sql` have the
definitions.

    conversations   One head for each (tenant, id), indexed for listings and for expiry.
    slots           A conversation's slots, by log id.
    messages        The rows, by (log id, sequence). Each also has a rank, which is higher for
                    later writes, and its search terms under a GIN index (see `text_index.py`).
    discarded       Ranges of dead rows that `purge` has yet to delete.
    state           The records of state, by (log id, name).
    dead_state      The logs whose state `purge` has yet to delete.
    receipts        The receipts, by id.
    meta            The schema version.

Reads and commits are PL/pgSQL functions that take an array of requests, so concurrent calls share
one round trip. A call to a function is one statement and one transaction, which makes each commit
in it atomic. The compare-and-set is an UPDATE or DELETE of the head `WHERE version = <expected>`,
or an INSERT that does nothing on conflict. If it affects no row, the function skips that change and
goes on to the next.
"""

from memorystore_server.engines.postgres.engine import PostgresEngine

__all__ = ["PostgresEngine"]
