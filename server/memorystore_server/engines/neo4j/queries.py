"""The Neo4j engine's Cypher queries. `@head` stands for the label `<table name>_head`, and so on.

Neo4j has no snapshot reads, so a query that takes no lock can see half of a commit. Reads and
commits therefore both start by taking their conversation's lock. The head cannot serve as that
lock, because it may not exist yet. Instead there are 256 lock nodes ("stripes"), and a hash of the
conversation's key chooses one. A scan that must not miss any head locks all of the stripes, always
in the same order so that two scans do not deadlock.

Every match on an indexed property names its index with USING INDEX. Otherwise the planner would
choose to scan all nodes of a label while there are few of them, and keep that plan.
"""

from typing import NamedTuple

from memorystore_server.engines._packing import digest
from memorystore_server.engines.protocol import Key

STRIPES = 256

# Setting a property takes the node's write lock until the transaction ends. Removing the property
# again leaves no change to commit, so taking the lock does not make a read write to disk.
_LOCK = "MERGE (lock:@lock {stripe: %s}) SET lock.held = true REMOVE lock.held"
_LOCK_KEY = _LOCK % "$stripe" + " WITH lock"
_LOCK_ALL = f"UNWIND range(0, {STRIPES - 1}) AS each {_LOCK % 'each'} WITH count(lock) AS locks"
# The clean-up queries share an extra lock, so that two servers do not delete the same nodes at
# once.
_LOCK_CLEANUP = _LOCK % "-1" + " WITH lock"

_HEAD = "OPTIONAL MATCH (head:@head) USING INDEX head:@head(key) WHERE head.key = $key"
_SLOTS = "MATCH (slots:@slots) USING INDEX slots:@slots(key) WHERE slots.key = $key"
_RECEIPTS = """
    MATCH (receipt:@receipt) USING INDEX receipt:@receipt(id) WHERE receipt.id IN $receipt_ids"""
_ROWS = "MATCH (row:@row) USING INDEX SEEK row:@row(log, sequence) WHERE"
_STATE = "MATCH (row:@state) USING INDEX SEEK row:@state(log, name) WHERE"

# The pair [row count, total bytes] of the list `rows`, up to the row that reaches $max_bytes.
_TAKEN = """
    reduce(taken = [0, 0], row IN rows |
        CASE WHEN taken[0] = 0 OR taken[1] < $max_bytes
        THEN [taken[0] + 1, taken[1] + row.size] ELSE taken END)"""

# Returns one record: the packed head, the rows, the slots and the receipts.
_READ = f"""
    {_LOCK_KEY} {_HEAD}
    WITH head, head.log AS log,
        CASE WHEN head.floor > $first THEN head.floor ELSE $first END AS first
    CALL (log, first) {{
        {_ROWS} row.log = log AND row.sequence >= first AND row.sequence <= $last
        WITH row ORDER BY row.log %(order)s, row.sequence %(order)s LIMIT $limit
        RETURN collect(row) AS rows
    }}
    WITH head, rows, {_TAKEN} AS taken
    RETURN head.packed,
        [row IN rows[..taken[0]] | [row.sequence, row.data]],
        CASE WHEN $with_slots THEN COLLECT {{ {_SLOTS} RETURN slots.data }} ELSE [] END,
        COLLECT {{ {_RECEIPTS} RETURN [receipt.id, receipt.data] }}"""

# Returns one record if the change was applied, and none if the version or receipt check failed.
# Each FOREACH over a list of zero or one elements is a conditional write.
_COMMIT = f"""
    {_LOCK_KEY} {_HEAD}
    WITH head WHERE coalesce(head.version, 0) = $version AND NOT EXISTS {{ {_RECEIPTS} }}
    CALL () {{ WITH $drop_slots AS drop WHERE drop {_SLOTS} DELETE slots }}
    CALL () {{
        UNWIND $erased AS ends
        {_ROWS} row.log = $old_log AND row.sequence >= ends[0] AND row.sequence <= ends[1]
        DELETE row
    }}
    %(state)s
    FOREACH (fields IN $new_head |
        CREATE (new:@head) SET new = fields MERGE (:@tenant {{name: fields.tenant}}))
    FOREACH (fields IN $changed_head | SET head += fields)
    FOREACH (_ IN CASE WHEN $drop_head THEN [1] END | DELETE head)
    FOREACH (data IN $slots | CREATE (:@slots {{key: $key, data: data}}))
    FOREACH (each IN $rows |
        CREATE (:@row {{log: $new_log, sequence: each[0], size: each[1], data: each[2]}}))
    FOREACH (through IN $discarded | CREATE (:@discard {{log: $old_log, through: through}}))
    FOREACH (fields IN $receipts | CREATE (new:@receipt) SET new = fields)
    RETURN true"""

# The part of a commit that changes state. A large record is moved to a dead log and not deleted,
# because a transaction holds all that it deletes in memory.
_COMMIT_STATE = f"""
    CALL () {{
        UNWIND $cleared AS ends
        {_STATE} row.log = $new_log AND row.name >= ends[0] AND row.name <= ends[1]
        WITH DISTINCT row WITH collect(row) AS rows
        WITH [row IN rows WHERE row.size > 16384] AS large,
            [row IN rows WHERE row.size <= 16384] AS small
        FOREACH (row IN large | SET row.log = $spare_log)
        FOREACH (_ IN large[..1] | CREATE (:@dead_state {{log: $spare_log}}))
        FOREACH (row IN small | DELETE row)
    }}
    FOREACH (fields IN $records | CREATE (new:@state) SET new = fields, new.log = $new_log)
    FOREACH (_ IN CASE WHEN $discards_state THEN [1] END |
        CREATE (:@dead_state {{log: $old_log}}))"""

# Returns one record: the packed head, and those records of state that `rows` finds.
_READ_STATE = f"""
    {_LOCK_KEY} {_HEAD}
    WITH head, head.log AS log
    CALL (log) {{ %(rows)s RETURN collect(row) AS found }}
    WITH head, found,
        [row IN found | {{size: CASE WHEN $with_values THEN row.size ELSE size(row.name) / 2 END}}]
        AS rows
    WITH head, found, {_TAKEN} AS taken
    RETURN head.packed,
        [row IN found[..taken[0]] |
            [row.name, row.tag, CASE WHEN $with_values THEN row.value END]]"""
_STATE_BY_NAMES = f"""
    UNWIND range(0, size($names) - 1) AS place
    {_STATE} row.log = log AND row.name = $names[place]
    WITH row ORDER BY place"""
_STATE_IN_SPAN = f"""
    {_STATE} row.log = log AND row.name >= $start AND row.name < $stop
    WITH row ORDER BY row.log %(order)s, row.name %(order)s LIMIT $limit"""

_VERSIONS = """
    MATCH (head:@head) USING INDEX head:@head(key) WHERE head.key IN $keys
    RETURN head.key, head.version"""

_EXPIRED = f"""
    {_LOCK_ALL}
    CALL () {{
        MATCH (head:@head) USING INDEX SEEK head:@head(expire_time)
        WHERE 0 < head.expire_time <= $now
        RETURN head LIMIT $limit
    }}
    RETURN head.packed"""

# Deletes one chunk of the dead rows that a note names, and the note once none is left. Returns no
# record if there is no note.
_PURGE = f"""
    {_LOCK_CLEANUP}
    MATCH (note:%(note)s) WITH note, note.log AS log, note.through AS through LIMIT 1
    CALL (log, through) {{
        %(rows)s WITH row LIMIT $chunk RETURN collect(row) AS rows
    }}
    WITH note, rows, {_TAKEN} AS taken
    FOREACH (row IN rows[..taken[0]] | DELETE row)
    FOREACH (_ IN CASE WHEN taken[0] = size(rows) AND taken[0] < $chunk THEN [1] END |
        DELETE note)
    RETURN true"""
_DEAD_ROWS = {"note": "@discard", "rows": f"{_ROWS} row.log = log AND row.sequence <= through"}
_DEAD_STATE = {"note": "@dead_state", "rows": f"{_STATE} row.log = log AND row.name >= ''"}

_DROP_RECEIPTS = f"""
    {_LOCK_CLEANUP}
    MATCH (receipt:@receipt) USING INDEX SEEK receipt:@receipt(time) WHERE receipt.time < $before
    WITH receipt LIMIT $chunk DELETE receipt RETURN count(*)"""


def key_parameters(key: Key) -> dict[str, object]:
    """Return the query parameters that select a conversation's head and its lock."""
    head_id = digest(*key)
    return {"key": head_id.hex(), "stripe": head_id[0] % STRIPES}


class Listing(NamedTuple):
    """The options that choose a variant of the query that lists heads."""

    by_owner: bool
    newest_first: bool
    # Whether to lock every stripe first, so that no head can move during the scan.
    locked: bool

    def query(self) -> str:
        fields = ["tenant", "owner"] if self.by_owner else ["tenant"]
        matches = " AND ".join(f"head.{field} = ${field}" for field in fields)
        fields.append("position")
        beyond, direction = ("<", "DESC") if self.newest_first else (">", "ASC")
        order = ", ".join(f"head.{field} {direction}" for field in fields)
        return f"""
            {_LOCK_ALL if self.locked else ""}
            CALL () {{
                MATCH (head:@head) USING INDEX SEEK head:@head({", ".join(fields)})
                WHERE {matches} AND head.position {beyond} $after
                RETURN head, head.position AS position ORDER BY {order} LIMIT $limit
            }}
            RETURN position, head.packed"""


class Queries:
    """The text of each query, with the labels of one configured table name filled in."""

    def __init__(self, table: str) -> None:
        self._table = table
        self.read_oldest = self._for_table(_READ % {"order": "ASC"})
        self.read_newest = self._for_table(_READ % {"order": "DESC"})
        self.commit = self._for_table(_COMMIT % {"state": ""})
        self.commit_state = self._for_table(_COMMIT % {"state": _COMMIT_STATE})
        self.get_state = self._for_table(_READ_STATE % {"rows": _STATE_BY_NAMES})
        self.scan_state_up, self.scan_state_down = (
            self._for_table(_READ_STATE % {"rows": _STATE_IN_SPAN % {"order": order}})
            for order in ("ASC", "DESC")
        )
        self.versions = self._for_table(_VERSIONS)
        self.tenants = self._for_table("MATCH (tenant:@tenant) RETURN tenant.name")
        self.expired = self._for_table(_EXPIRED)
        self.purge = self._for_table(_PURGE % _DEAD_ROWS)
        self.purge_state = self._for_table(_PURGE % _DEAD_STATE)
        self.drop_receipts = self._for_table(_DROP_RECEIPTS)

    def list_heads(self, listing: Listing) -> str:
        return self._for_table(listing.query())

    def _for_table(self, query: str) -> str:
        # Neo4j normally plans a query again when the data has grown. The index hints leave it no
        # better plan to find, so `replan=skip` avoids those pauses.
        return "CYPHER replan=skip " + " ".join(query.replace("@", f"{self._table}_").split())
