"""The SQLite engine."""

from memorystore_server.engines.sqlite.engine import SqliteEngine

__all__ = ["SqliteEngine"]
