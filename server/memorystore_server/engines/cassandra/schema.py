"""Cassandra's keyspace and tables.

A conversation is one partition, so that one conditional batch changes all of it. Its sections are
the head, the slots, each receipt and the log. The static columns are:

    version     The head's, which is the condition of every commit.
    rewritten   The version of the last commit that did more to the log than add rows.
    newest      The highest sequence that the log has had.
"""

import asyncio

from memorystore_server.engines._versions import is_current
from memorystore_server.engines.cassandra.connection import Connection
from memorystore_server.engines.protocol import EngineOptions

VERSION = 1
_REPLICAS = 3

# Read repair would copy the rows that were read without the rest of their commit. An index entry
# that comes back does no harm, so the index need not keep its many tombstones.
_TABLES = {
    "data": """(
    conversation blob, section blob, place blob, data blob,
    version bigint STATIC, rewritten bigint STATIC, newest bigint STATIC,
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
    return f'"{keyspace}"."{table}_{suffix}"'


def script(keyspace: str, table: str) -> str:
    """Return the schema for cqlsh."""
    note = f'-- The keyspace "{keyspace}" must exist, with the replication that you want.\n'
    return note + "".join(f"{statement};\n" for statement in _statements(keyspace, table))


async def ensure(connection: Connection, keyspace: str, options: EngineOptions) -> None:
    """Check the schema, or create it. The version comes last, so it vouches for the rest."""
    table = options.table_name
    found = None
    if await connection.run_once(
        "SELECT table_name FROM system_schema.tables "
        f"WHERE keyspace_name = '{keyspace}' AND table_name = '{table}_schema'"
    ):
        versions = table_name(keyspace, table, "schema")
        rows = await connection.run_once(f"SELECT version FROM {versions}")
        found = max((version for [version] in rows), default=None)
    if not is_current(found, VERSION, options):
        await _create(connection, keyspace, table)
    # With this the driver sends each statement straight to a replica.
    await asyncio.to_thread(connection.session.cluster.refresh_keyspace_metadata, keyspace)


async def _create(connection: Connection, keyspace: str, table: str) -> None:
    hosts = connection.session.cluster.metadata.all_hosts()
    statements = _statements(keyspace, table)
    if not await connection.run_once(
        f"SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = '{keyspace}'"
    ):
        centers = [host.datacenter for host in hosts]
        replication = {"class": "NetworkTopologyStrategy"}
        replication |= {center: str(min(centers.count(center), _REPLICAS)) for center in centers}
        create = f'CREATE KEYSPACE IF NOT EXISTS "{keyspace}" WITH replication = {replication}'
        statements.insert(0, create)
    # Two nodes that create a table at once give it two identities, so all servers ask one node.
    connected = connection.session.get_pool_state()
    chosen = min(connected, key=lambda host: host.host_id, default=None)
    for statement in statements:
        await connection.run_once(statement, chosen)


def _statements(keyspace: str, table: str) -> list[str]:
    return [
        *(
            f"CREATE TABLE IF NOT EXISTS {table_name(keyspace, table, suffix)} {definition}"
            for suffix, definition in _TABLES.items()
        ),
        f"INSERT INTO {table_name(keyspace, table, 'schema')} (version) VALUES ({VERSION})",
    ]
