"""Neo4j's labels and indexes. Keys, logs, ids and positions are hexadecimal, so that they sort.

head       The packed head, and the properties that are searched.
slots      A conversation's slots, apart so that a commit does not rewrite them.
row        A log, a sequence, the bytes and their size.
receipt    An id, the bytes and a time.
discard    A log, and the sequence up to which `purge` is to remove its rows.
tenant     The name of one that has had a head.
lock       A stripe of the keys; see `queries`.
schema     One node with the version.
"""

from neo4j.exceptions import Neo4jError

from memorystore_server.engines._versions import is_current
from memorystore_server.engines.neo4j.connection import Connection
from memorystore_server.engines.protocol import EngineOptions

VERSION = 1

_UNIQUE = {
    "head": "key",
    "slots": "key",
    "receipt": "id",
    "tenant": "name",
    "lock": "stripe",
    "schema": "version",
}
_INDEXES = {
    "by_tenant": ("head", "n.tenant, n.position"),
    "by_owner": ("head", "n.tenant, n.owner, n.position"),
    "by_expiry": ("head", "n.expire_time"),
    "by_sequence": ("row", "n.log, n.sequence"),
    "by_time": ("receipt", "n.time"),
}


def script(table: str) -> str:
    """Return the schema for cypher-shell."""
    return "".join(f"{statement};\n" for statement in _statements(table))


async def ensure(connection: Connection, options: EngineOptions) -> None:
    """Check the schema, or create it. The version comes last, so it vouches for the rest."""
    table = options.table_name
    [[found]] = await connection.run(f"MATCH (n:{table}_schema) RETURN max(n.version)")
    if is_current(found, VERSION, options):
        return
    for statement in _statements(table):
        try:
            await connection.run(statement)
        except Neo4jError as error:
            # IF NOT EXISTS does not see what another server is creating at that moment.
            if not str(error.code).endswith("AlreadyExists"):
                raise


def _statements(table: str) -> list[str]:
    constraints = {
        f"{table}_{label}_{field}": f"FOR (n:{table}_{label}) REQUIRE n.{field} IS UNIQUE"
        for label, field in _UNIQUE.items()
    }
    indexes = {
        f"{table}_{name}": f"FOR (n:{table}_{label}) ON ({fields})"
        for name, (label, fields) in _INDEXES.items()
    }
    return [
        *(f"CREATE CONSTRAINT {name} IF NOT EXISTS {rest}" for name, rest in constraints.items()),
        *(f"CREATE INDEX {name} IF NOT EXISTS {rest}" for name, rest in indexes.items()),
        f"UNWIND {list(indexes)} AS name CALL db.awaitIndex(name) RETURN count(*)",
        f"MERGE (:{table}_schema {{version: {VERSION}}})",
    ]
