"""Storage engines: the protocol that they implement, and how one is chosen from a URL."""

import re
from importlib.metadata import EntryPoint, entry_points

from memorystore_server.engines.protocol import Engine, EngineOptions
from memorystore_server.errors import SetupError

__all__ = ["Engine", "EngineOptions", "engine_for", "scheme_of"]

ENTRY_POINT_GROUP = "memorystore.engines"


def scheme_of(url: str) -> str:
    """Return a URL's scheme, without any `jdbc:`. A path has the scheme `sqlite`."""
    match = re.match(r"(?:jdbc:)?(?:(sqlite):|([a-z][a-z0-9+.-]+)://)|jdbc:(\w+):", url, re.I)
    return match[match.lastindex or 0].lower() if match else "sqlite"


def engine_for(url: str, options: EngineOptions) -> Engine:
    """Make the engine that a URL names, not yet open. Only its own driver is imported."""
    scheme = scheme_of(url)
    known = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if scheme not in known:
        raise SetupError(
            f"unknown database scheme {scheme!r}; use a path or one of: {', '.join(sorted(known))}"
        )
    return _load(known[scheme]).from_url(url, options)


def _load(entry: EntryPoint) -> type[Engine]:
    try:
        engine: type[Engine] = entry.load()
    except ModuleNotFoundError as error:
        remedy = f"the extra memorystore[{entry.extras[0]}]" if entry.extras else error.name
        raise SetupError(f"the driver for {entry.name} is missing; install {remedy}") from error
    return engine
