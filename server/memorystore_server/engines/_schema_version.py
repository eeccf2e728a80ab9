"""The check of the stored schema version that every engine but SQLite's makes when it opens.

Version 2 adds state to version 1, and changes nothing that was there. So an engine that may not
upgrade its schema still serves everything else.
"""

import logging

from memorystore_server.engines.protocol import EngineOptions
from memorystore_server.errors import SetupError

logger = logging.getLogger(__name__)


def has_usable_schema(found: int | None, current: int, options: EngineOptions) -> bool:
    """Return True if the database has the schema, and False if the caller should create it.

    `found` is the version stored in the database, or None if there is no schema. `current` is the
    version that this release writes. Raise `SetupError` if the schema is from a newer release, or
    if it is missing and the options forbid creating it.
    """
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


def warn_of_forbidden_upgrade() -> None:
    logger.warning(
        "state is unavailable, because the database user may not upgrade the schema; "
        "start the server once as a user who may"
    )
