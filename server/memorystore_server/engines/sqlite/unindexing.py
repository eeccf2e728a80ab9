"""Takes removed messages out of the search index, leaving no trace of their terms.

A commit only queues them. FTS5 can delete a row without a trace, but that rewrites a page for each
term. An ordinary delete is a hundred times cheaper, but its traces stay until the whole index is
merged. So a short queue takes the first way, and a long one the second.

A merge step ends when it has written enough, however much it read. If little is left to write, one
step would hold the lock through the whole index, so the index is then rebuilt instead.
"""

from memorystore_server.engines.sqlite.tables import Tables

# About how many rows a merge gets through in the time of one traceless delete.
_MERGE_ADVANTAGE = 1000
_LONG_QUEUE = 64
_TRACELESS_ROWS, _ORDINARY_ROWS, _MERGE_PAGES = 1, 100, 16
_REBUILT_ROWS, _REBUILT_BYTES = 5_000, 8 << 20


def progress(tables: Tables) -> tuple[int, int]:
    """Return how many rows have left the index without a trace, and how many were ever queued."""
    t = tables.name
    done, queued = tables.execute(
        f"SELECT cleaned_through, max(cleaned_through, merging_through,"
        f" ifnull((SELECT max(place) FROM {t}_removed), 0)) FROM {t}_meta"
    ).get
    return done, queued


def step(tables: Tables) -> None:
    """Do one short part of the work. Any process may do the next."""
    t = tables.name
    done, queued = progress(tables)
    merging_through = tables.execute(f"SELECT merging_through FROM {t}_meta").get
    if merging_through > done:
        _step_towards_merge(tables, merging_through)
    elif queued - done >= max(_LONG_QUEUE, _messages_at_most(tables) // _MERGE_ADVANTAGE):
        tables.execute(f"UPDATE {t}_meta SET merging_through = ?", (queued,))
    else:
        through = min(queued, done + _TRACELESS_ROWS)
        _delete(tables, through, traceless=True)
        tables.execute(f"UPDATE {t}_meta SET cleaned_through = ?", (through,))


def _step_towards_merge(tables: Tables, through: int) -> None:
    t = tables.name
    first = tables.execute(f"SELECT min(place) FROM {t}_removed").get
    if first is not None and first <= through:
        _delete(tables, min(through, first + _ORDINARY_ROWS), traceless=False)
        if first + _ORDINARY_ROWS < through:
            return
        if _is_little_left(tables):
            tables.execute(f"INSERT INTO {t}_search ({t}_search) VALUES ('rebuild')")
            tables.execute(f"UPDATE {t}_meta SET cleaned_through = ?", (through,))
        else:
            _command(tables, "merge", -_MERGE_PAGES)  # Negative: begin to merge everything.
        return
    changes = tables.connection.total_changes()
    _command(tables, "merge", _MERGE_PAGES)
    if tables.connection.total_changes() - changes < 2:  # FTS5's sign that no work was left.
        tables.execute(f"UPDATE {t}_meta SET cleaned_through = ?", (through,))


def _is_little_left(tables: Tables) -> bool:
    rows, size = tables.execute(
        "SELECT count(*), total(size) FROM (SELECT octet_length(c0) AS size"
        f" FROM {tables.name}_search_content LIMIT {_REBUILT_ROWS})"
    ).get
    return bool(rows < _REBUILT_ROWS and size < _REBUILT_BYTES)


def _delete(tables: Tables, through: int, *, traceless: bool) -> None:
    t = tables.name
    _command(tables, "secure-delete", int(traceless))
    tables.execute(
        f"DELETE FROM {t}_search WHERE rowid IN (SELECT rank FROM {t}_removed WHERE place <= ?)",
        (through,),
    )
    tables.execute(f"DELETE FROM {t}_removed WHERE place <= ?", (through,))


def _command(tables: Tables, name: str, value: int) -> None:
    search = f"{tables.name}_search"
    tables.execute(f"INSERT INTO {search} ({search}, rank) VALUES (?, ?)", (name, value))


def _messages_at_most(tables: Tables) -> int:
    messages = f"{tables.name}_messages"
    span = f"SELECT (SELECT max(rank) FROM {messages}) - (SELECT min(rank) FROM {messages})"
    return int(tables.execute(span).get or 0)
