"""Creates PostgreSQL's schema from the templates schema.sql and state.sql, or upgrades it."""

from importlib.resources import files

import asyncpg

from memorystore_server.engines._schema_version import has_usable_schema, warn_of_forbidden_upgrade
from memorystore_server.engines.postgres.connection import Connection
from memorystore_server.engines.protocol import EngineOptions

VERSION = 2

# Settings for each SQL function. They make PostgreSQL plan each query once, with an index
# scan. Otherwise a plan cached while the tables were nearly empty could go on scanning whole tables
# after they have grown.
_INDEX_PLANS = (
    "\nSET plan_cache_mode = force_generic_plan SET jit = off"
    "\nSET enable_seqscan = off SET enable_bitmapscan = off"
)


def script(table_name: str) -> str:
    """Return the SQL that creates the schema."""
    return f"{_filled('schema.sql', table_name)}\n{_filled('state.sql', table_name)}"


def _filled(file_name: str, table_name: str) -> str:
    template = files(__package__).joinpath(file_name).read_text(encoding="utf-8")
    return template.format(t=table_name, index_plans=_INDEX_PLANS)


async def ensure(connection: Connection, options: EngineOptions) -> bool:
    """Create or upgrade the schema if that is due and allowed. Tell whether it can hold state.

    An advisory lock makes servers that start together do this one after the other.
    """
    meta = f"{options.table_name.lower()}_meta"
    async with connection.transaction(isolation="read_committed"):
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", meta)
        # Query the catalogue. `to_regclass` uses a cache, which can miss a table that another
        # server created while this one waited for the lock.
        exists = await connection.fetchval(
            "SELECT true FROM pg_tables"
            " WHERE tablename = $1 AND schemaname = ANY (current_schemas(false))",
            meta,
        )
        found = await connection.fetchval(f"SELECT schema_version FROM {meta}") if exists else None
        if not has_usable_schema(found, VERSION, options):
            await connection.execute(script(options.table_name))
        elif found != VERSION:
            return options.initialize_schema and await _upgrade(connection, options.table_name)
    return True


async def _upgrade(connection: Connection, table_name: str) -> bool:
    try:
        async with connection.transaction():
            await connection.execute(_filled("state.sql", table_name))
    except asyncpg.InsufficientPrivilegeError:
        warn_of_forbidden_upgrade()
        return False
    return True
