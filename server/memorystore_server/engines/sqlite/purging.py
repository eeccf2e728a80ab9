"""Deletes dead rows in steps that are bounded both in rows and in bytes.

The table `discarded` has one entry for each range of dead rows, and one for each log whose state is
dead. A step is given some entries by their rowids. SQLite may give the rowid of a finished entry to
a new one. That does no harm, since the rows of any entry may be deleted at any time.

Each function runs a fixed number of statements that return one row, because a thread has to wait
for Python's global lock after every row, and here it would do so while it holds the write lock.
"""

import json
from collections.abc import Sequence

from memorystore_server.engines.sqlite.state import DEAD_STATE
from memorystore_server.engines.sqlite.tables import Tables

# A step works on this many entries. It ends with the row that reaches either of the other limits.
STEP_ENTRIES = 200
_STEP_ROWS = 500
_STEP_BYTES = 1 << 20


def oldest_entries(tables: Tables) -> list[int]:
    """Return the entries for one step, or none if nothing is left to purge."""
    entries: list[int] = json.loads(
        tables.execute(
            "SELECT json_group_array(entry) FROM"
            f" (SELECT rowid AS entry FROM {tables.name}_discarded LIMIT {STEP_ENTRIES})"
        ).get
    )
    return entries


def deleted_logs(tables: Tables) -> list[tuple[int, str]]:
    """Return each entry whose log has no head any more, with the log's id in hexadecimal."""
    t = tables.name
    entries: list[tuple[int, str]] = json.loads(
        tables.execute(
            f"SELECT json_group_array(json_array(d.rowid, lower(hex(d.log)))) FROM {t}_discarded d"
            f" WHERE NOT EXISTS (SELECT 1 FROM {t}_conversations c WHERE c.log = d.log)"
        ).get
    )
    return entries


def step(tables: Tables, entries: Sequence[int]) -> list[int]:
    """Delete some of these entries' rows, and return the entries that still have rows."""
    t, chosen = tables.name, (json.dumps(entries),)
    is_chosen = "d.rowid IN (SELECT value FROM json_each(?))"
    tables.execute(
        f"""
        WITH ranges AS (
          SELECT log, max(through) AS through FROM {t}_discarded d WHERE {is_chosen} GROUP BY log
        ), dead AS (
          SELECT rank, octet_length(data) AS size FROM ranges r
          CROSS JOIN {t}_messages m ON m.log = r.log AND m.sequence <= r.through LIMIT {_STEP_ROWS}
        ), summed AS (
          SELECT rank, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS size_before FROM dead
        )
        DELETE FROM {t}_messages
        WHERE rank IN (SELECT rank FROM summed WHERE size_before < {_STEP_BYTES})
        """,
        chosen,
    )
    is_dead_state = f"d.through = {DEAD_STATE} AND s.log = d.log"
    tables.execute(
        f"""
        WITH dead AS (
          SELECT s.log, name, size FROM {t}_discarded d CROSS JOIN {t}_state s ON {is_dead_state}
          WHERE {is_chosen} LIMIT {_STEP_ROWS}
        ), summed AS (
          SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS size_before FROM dead
        )
        DELETE FROM {t}_state
        WHERE (log, name) IN (SELECT log, name FROM summed WHERE size_before < {_STEP_BYTES})
        """,
        chosen,
    )
    tables.execute(
        f"DELETE FROM {t}_discarded AS d WHERE {is_chosen} AND NOT EXISTS"
        f" (SELECT 1 FROM {t}_messages m WHERE m.log = d.log AND m.sequence <= d.through)"
        f" AND NOT EXISTS (SELECT 1 FROM {t}_state s WHERE {is_dead_state})",
        chosen,
    )
    left: list[int] = json.loads(
        tables.execute(
            f"SELECT json_group_array(d.rowid) FROM {t}_discarded d WHERE {is_chosen}", chosen
        ).get
    )
    return left
