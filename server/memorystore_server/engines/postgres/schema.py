"""Creating and checking the schema, which is in schema.sql."""

from importlib.resources import files

from memorystore_server.engines._versions import is_current
from memorystore_server.engines.postgres.connection import Connection
from memorystore_server.engines.protocol import EngineOptions

VERSION = 1

_INDEX_PLANS = (
    "\nSET plan_cache_mode = force_generic_plan SET jit = off"
    "\nSET enable_seqscan = off SET enable_bitmapscan = off"
)


def script(table_name: str) -> str:
    template = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    return template.format(t=table_name, version=VERSION, index_plans=_INDEX_PLANS)


async def ensure(connection: Connection, options: EngineOptions) -> None:
    meta = f"{options.table_name.lower()}_meta"
    async with connection.transaction(isolation="read_committed"):
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", meta)
        # Not to_regclass, whose cache can miss a table that was created while we waited.
        exists = await connection.fetchval(
            "SELECT true FROM pg_tables"
            " WHERE tablename = $1 AND schemaname = ANY (current_schemas(false))",
            meta,
        )
        found = await connection.fetchval(f"SELECT schema_version FROM {meta}") if exists else None
        if not is_current(found, VERSION, options):
            await connection.execute(script(options.table_name))
