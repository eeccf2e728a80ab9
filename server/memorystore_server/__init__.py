"""The MemoryStore server, as a library.

`running` starts a server for a synchronous program or a test, and `Server` does so for an
asynchronous program. `Config` holds the settings.

The public API is the names exported here, `memorystore_server.engines.protocol` with the errors
that it names, and each engine's class. Everything else may change between releases.
"""

from memorystore_server.config import Config
from memorystore_server.embedded import running
from memorystore_server.errors import SetupError
from memorystore_server.server import Server

__all__ = ["Config", "Server", "SetupError", "running"]
