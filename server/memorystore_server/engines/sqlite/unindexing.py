"""Removes deleted messages from the search index, so that their terms are gone from the file.

Doing this during a commit would be too slow. Instead, a trigger adds each deleted row to the
`removed` table, a queue whose entries are numbered by the column `place`. `step` works through the
queue in one of two ways, depending on its length:

- A short queue is handled one row at a time with FTS5's secure delete. That leaves no trace of the
  row, but rewrites an index page for each of its terms.
- A long queue is handled in bulk with plain deletes, which are a hundred times cheaper. They leave
  the terms in the file until the whole index is merged, so a merge follows, in small steps.

FTS5 limits a merge step by the pages it writes, not by those it reads. If nearly everything was
deleted there is little to write, and one step would read the whole index while it holds the write
lock. In that case the index is rebuilt from the remaining rows instead of being merged.

Progress is kept in the meta table, so any process can continue the work. `cleaned_through` is the
last queue entry of which no trace is left. `merging_through` is the last entry that the latest bulk
removal covers, and that removal is under way while it exceeds `cleaned_through`.
"""

from memorystore_server.engines.sqlite.tables import Tables

# A merge gets through about this many indexed rows in the time of one secure delete. So in an index
# of a million messages, bulk removal pays off once a thousand are queued.
_MERGE_ADVANTAGE = 1000
# A queue shorter than this is never removed in bulk, however small the index is.
_LONG_QUEUE = 64
# How much one step does in each phase. A step holds the write lock, so it has to be short.
_SECURE_DELETE_ROWS, _PLAIN_DELETE_ROWS, _MERGE_PAGES = 1, 100, 16
# A rebuild is a single step, so it is used only for an index below both of these sizes.
_REBUILD_MAX_ROWS, _REBUILD_MAX_BYTES = 5_000, 8 << 20


def progress(tables: Tables) -> tuple[int, int]:
    """Return how many rows have been removed without a trace, and how many were ever queued.

    There is work to do while the first number is below the second.
    """
    t = tables.name
    done, queued = tables.execute(
        f"SELECT cleaned_through, max(cleaned_through, merging_through,"
        f" ifnull((SELECT max(place) FROM {t}_removed), 0)) FROM {t}_meta"
    ).get
    return done, queued


def step(tables: Tables) -> None:
    """Do one short piece of the work on the queue. The caller must be in a write transaction."""
    t = tables.name
    done, queued = progress(tables)
    merging_through = tables.execute(f"SELECT merging_through FROM {t}_meta").get
    if merging_through > done:
        _bulk_step(tables, merging_through)
    elif queued - done >= max(_LONG_QUEUE, _estimate_message_count(tables) // _MERGE_ADVANTAGE):
        tables.execute(f"UPDATE {t}_meta SET merging_through = ?", (queued,))
    else:
        through = min(queued, done + _SECURE_DELETE_ROWS)
        _delete(tables, through, secure=True)
        tables.execute(f"UPDATE {t}_meta SET cleaned_through = ?", (through,))


def _bulk_step(tables: Tables, through: int) -> None:
    """Advance the bulk removal of the queue's entries up to `through`.

    The first calls delete the rows. The call that deletes the last of them either rebuilds the
    index or starts a merge, and later calls continue that merge until it is complete.
    """
    t = tables.name
    first = tables.execute(f"SELECT min(place) FROM {t}_removed").get
    if first is not None and first <= through:
        _delete(tables, min(through, first + _PLAIN_DELETE_ROWS), secure=False)
        if first + _PLAIN_DELETE_ROWS < through:
            return
        if _is_cheap_to_rebuild(tables):
            tables.execute(f"INSERT INTO {t}_search ({t}_search) VALUES ('rebuild')")
            tables.execute(f"UPDATE {t}_meta SET cleaned_through = ?", (through,))
        else:
            # A negative page count tells FTS5 to start merging all of its segments into one.
            _command(tables, "merge", -_MERGE_PAGES)
        return
    changes = tables.connection.total_changes()
    _command(tables, "merge", _MERGE_PAGES)
    # FTS5 documents that a merge command which changes fewer than two rows had nothing left to do.
    if tables.connection.total_changes() - changes < 2:
        tables.execute(f"UPDATE {t}_meta SET cleaned_through = ?", (through,))


def _is_cheap_to_rebuild(tables: Tables) -> bool:
    """Tell whether few documents remain. FTS5 keeps their text in `search_content.c0`."""
    rows, size = tables.execute(
        "SELECT count(*), total(size) FROM (SELECT octet_length(c0) AS size"
        f" FROM {tables.name}_search_content LIMIT {_REBUILD_MAX_ROWS})"
    ).get
    return bool(rows < _REBUILD_MAX_ROWS and size < _REBUILD_MAX_BYTES)


def _delete(tables: Tables, through: int, *, secure: bool) -> None:
    """Delete the queue's entries up to `through`, and their documents in the index."""
    t = tables.name
    _command(tables, "secure-delete", int(secure))
    tables.execute(
        f"DELETE FROM {t}_search WHERE rowid IN (SELECT rank FROM {t}_removed WHERE place <= ?)",
        (through,),
    )
    tables.execute(f"DELETE FROM {t}_removed WHERE place <= ?", (through,))


def _command(tables: Tables, name: str, value: int) -> None:
    """Send FTS5 a command, which is written as an INSERT into the column named after the table."""
    search = f"{tables.name}_search"
    tables.execute(f"INSERT INTO {search} ({search}, rank) VALUES (?, ?)", (name, value))


def _estimate_message_count(tables: Tables) -> int:
    """Estimate the number of messages from the range of their ranks, without counting them.

    Deleted messages leave gaps in the ranks, so the estimate tends to be high.
    """
    messages = f"{tables.name}_messages"
    span = f"SELECT (SELECT max(rank) FROM {messages}) - (SELECT min(rank) FROM {messages})"
    return int(tables.execute(span).get or 0)
