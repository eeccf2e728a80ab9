"""Creates Neo4j's constraints and indexes. The package's docstring says what each label holds."""

from neo4j.exceptions import Forbidden, Neo4jError

from memorystore_server.engines._schema_version import has_usable_schema, warn_of_forbidden_upgrade
from memorystore_server.engines.neo4j.connection import Connection
from memorystore_server.engines.protocol import EngineOptions

VERSION = 2

# For each label, the property that must be unique. Neo4j backs each constraint with an index.
_UNIQUE = {
    "head": "key",
    "slots": "key",
    "receipt": "id",
    "tenant": "name",
    "lock": "stripe",
    "schema": "version",
}
# The other indexes, by name: the label, and the properties that the index covers.
_INDEXES = {
    "by_tenant": ("head", "n.tenant, n.position"),
    "by_owner": ("head", "n.tenant, n.owner, n.position"),
    "by_expiry": ("head", "n.expire_time"),
    "by_sequence": ("row", "n.log, n.sequence"),
    "by_name": ("state", "n.log, n.name"),
    "by_time": ("receipt", "n.time"),
}


def script(table: str) -> str:
    """Return the cypher-shell script that creates the schema."""
    return "".join(f"{statement};\n" for statement in _statements(table))


async def ensure(connection: Connection, options: EngineOptions) -> bool:
    """Create or upgrade the schema if that is due and allowed. Tell whether it can hold state.

    The version is written last, so a database that has a version has the whole schema.
    """
    table = options.table_name
    [[found]] = await connection.run(f"MATCH (n:{table}_schema) RETURN max(n.version)")
    exists = has_usable_schema(found, VERSION, options)
    if exists and (found == VERSION or not options.initialize_schema):
        return bool(found == VERSION)
    try:
        await _create(connection, table)
    except Forbidden:
        if not exists:
            raise
        warn_of_forbidden_upgrade()
        return False
    return True


async def _create(connection: Connection, table: str) -> None:
    """Create whatever is missing of the schema."""
    for statement in _statements(table):
        try:
            await connection.run(statement)
        except Neo4jError as error:
            # Despite IF NOT EXISTS, a statement fails if another server is creating the same index
            # or constraint at that moment. That failure is harmless.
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
