"""The engine for Cassandra."""

from memorystore_server.engines.cassandra.engine import CassandraEngine

__all__ = ["CassandraEngine"]
