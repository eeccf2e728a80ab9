"""The Cassandra engine.

Each table's name starts with the configured table name. `schema.py` has the definitions.

    data      One partition for each conversation, keyed by a hash of its tenant and id.
    index     Entries by which heads are listed and expired ones are found (see `index.py`).
    tenants   The name of every tenant that has, or once had, a conversation.
    schema    The schema version.

Within a partition of `data`, the clustering columns `section` and `place` locate each value:

    section            place      data
    "h"                0          The packed head.
    "k" + log id       name       A record of state. Its tag is in the column `tag`.
    "l" + log id       part key   One part of a row (see `engines/_row_parts.py`).
    "r" + receipt id   0          A receipt. Cassandra expires it.
    "s"                0          The slots.
    "v" + log id       name, part One part of a large value of state (see `state.py`).

The partition also has four static columns. `version` is the head's version. `rewritten` and
`newest` let a reader detect a concurrent change to the log (see `partitions.py`), and
`state_changed` one to the state.

Cassandra can apply a conditional batch atomically only within one partition, which is why all of a
conversation is kept in one. A commit is such a batch (a lightweight transaction), on condition that
`version` is the expected one and that none of its receipts exists. The index is in other
partitions, so it is updated before and after the commit, in a way that is safe if the server
crashes in between. There is no search index.
"""

from memorystore_server.engines.cassandra.engine import CassandraEngine

__all__ = ["CassandraEngine"]
