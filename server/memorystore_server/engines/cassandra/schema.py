"""Creates Cassandra's keyspace and tables. The package's docstring says what each table holds."""

import asyncio

from cassandra import InvalidRequest, Unauthorized

from memorystore_server.engines._schema_version import has_usable_schema, warn_of_forbidden_upgrade
from memorystore_server.engines.cassandra.connection import Connection
from memorystore_server.engines.protocol import EngineOptions

VERSION = 2
# The most replicas in each datacenter, for a keyspace that the engine creates itself.
_REPLICAS = 3

# `data` has read repair turned off. Read repair copies only the rows that a query read to a replica
# that lacks them, which would leave that replica with part of a commit.
#
# `index` deletes entries on every write, and `gc_grace_seconds = 0` lets compaction drop those
# tombstones at once. A deleted entry may then reappear, which is harmless because readers check
# every entry against the head.
#
# `tenants` is a single partition (`shelf` is always 0), so that one query lists it.
_TABLES = {
    "data": """(
    conversation blob, section blob, place blob, data blob, tag blob,
    version bigint STATIC, rewritten bigint STATIC, newest bigint STATIC,
    state_changed bigint STATIC,
    PRIMARY KEY (conversation, section, place)
) WITH CLUSTERING ORDER BY (section ASC, place DESC) AND read_repair = 'NONE'""",
    "index": """(
    scope blob, position blob, version bigint, conversation blob,
    PRIMARY KEY (scope, position, version)
) WITH CLUSTERING ORDER BY (position DESC, version ASC) AND gc_grace_seconds = 0
    AND compaction = {'class': 'LeveledCompactionStrategy'}""",
    "tenants": "(shelf int, tenant text, PRIMARY KEY (shelf, tenant))",
    "schema": "(version int PRIMARY KEY)",
}


def table_name(keyspace: str, table: str, suffix: str) -> str:
    """Return a table's quoted name, with its keyspace, for use in CQL."""
    return f'"{keyspace}"."{table}_{suffix}"'


def script(keyspace: str, table: str) -> str:
    """Return the cqlsh script that creates the tables. It does not create the keyspace."""
    comment = f'-- The keyspace "{keyspace}" must exist, with the replication that you want.\n'
    return comment + "".join(f"{statement};\n" for statement in _statements(keyspace, table))


async def ensure(connection: Connection, keyspace: str, options: EngineOptions) -> bool:
    """Create or upgrade the schema if that is due and allowed. Tell whether it can hold state.

    The version is written last, so a database that has a version has the whole schema.
    """
    table = options.table_name
    found = None
    if await connection.run_unprepared(
        "SELECT table_name FROM system_schema.tables "
        f"WHERE keyspace_name = '{keyspace}' AND table_name = '{table}_schema'"
    ):
        versions = table_name(keyspace, table, "schema")
        rows = await connection.run_unprepared(f"SELECT version FROM {versions}")
        found = max((version for [version] in rows), default=None)
    if not has_usable_schema(found, VERSION, options):
        await _create(connection, keyspace, table)
        found = VERSION
    has_state = found == VERSION or (
        options.initialize_schema and await _upgrade(connection, keyspace, table)
    )
    # Once the driver knows how the keyspace is replicated, it sends each statement directly to a
    # node that holds the partition.
    await asyncio.to_thread(connection.session.cluster.refresh_keyspace_metadata, keyspace)
    return has_state


async def _upgrade(connection: Connection, keyspace: str, table: str) -> bool:
    """Add the two columns that version 1 lacks. Return False if the user may not."""
    data = table_name(keyspace, table, "data")
    add = f"ALTER TABLE {data} ADD (tag blob, state_changed bigint STATIC)"
    try:
        await _run_on_one_node(connection, [add])
    except Unauthorized:
        warn_of_forbidden_upgrade()
        return False
    except InvalidRequest:
        # Another server may have added them, or this one before a crash. If not, this fails too.
        await connection.run_unprepared(f"SELECT tag, state_changed FROM {data} LIMIT 1")
    await _run_on_one_node(connection, _statements(keyspace, table)[-1:])
    return True


async def _create(connection: Connection, keyspace: str, table: str) -> None:
    """Create the keyspace if it is missing, and then the tables."""
    hosts = connection.session.cluster.metadata.all_hosts()
    statements = _statements(keyspace, table)
    if not await connection.run_unprepared(
        f"SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = '{keyspace}'"
    ):
        centers = [host.datacenter for host in hosts]
        replication = {"class": "NetworkTopologyStrategy"}
        replication |= {center: str(min(centers.count(center), _REPLICAS)) for center in centers}
        create = f'CREATE KEYSPACE IF NOT EXISTS "{keyspace}" WITH replication = {replication}'
        statements.insert(0, create)
    await _run_on_one_node(connection, statements)


async def _run_on_one_node(connection: Connection, statements: list[str]) -> None:
    # If two Cassandra nodes create the same table at once, they give it different ids and the
    # cluster's schema conflicts. So every MemoryStore server sends these statements to the same
    # node, the one with the lowest host id.
    connected = connection.session.get_pool_state()
    chosen = min(connected, key=lambda host: host.host_id, default=None)
    for statement in statements:
        await connection.run_unprepared(statement, chosen)


def _statements(keyspace: str, table: str) -> list[str]:
    return [
        *(
            f"CREATE TABLE IF NOT EXISTS {table_name(keyspace, table, suffix)} {definition}"
            for suffix, definition in _TABLES.items()
        ),
        f"INSERT INTO {table_name(keyspace, table, 'schema')} (version) VALUES ({VERSION})",
    ]
