"""The engine for Neo4j."""

from memorystore_server.engines.neo4j.engine import Neo4jEngine

__all__ = ["Neo4jEngine"]
