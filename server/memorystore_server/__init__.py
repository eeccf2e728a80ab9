"""The MemoryStore server.

These names are public, with `memorystore_server.engines.protocol`, the errors that it names, and
each engine's class. All else may change.
"""

from memorystore_server.config import Config
from memorystore_server.embedded import running
from memorystore_server.errors import SetupError
from memorystore_server.server import Server

__all__ = ["Config", "Server", "SetupError", "running"]
