"""What an engine does about the schema version that it finds."""

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.errors import SetupError


def is_current(found: int | None, current: int, options: EngineOptions) -> bool:
    """Return False if the schema is to be created, and refuse one that cannot be used."""
    if found is None and not options.initialize_schema:
        raise SetupError(
            f"the database has no schema for {options.table_name!r}; "
            "run the script that `memorystore schema` prints, or let the server create it"
        )
    if found is not None and found > current:
        raise SetupError(
            f"the schema of {options.table_name!r} has version {found}, from a newer release; "
            f"this one reads version {current}, so upgrade it"
        )
    return found is not None
