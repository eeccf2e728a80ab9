"""The engine for MongoDB."""

from memorystore_server.engines.mongodb.engine import MongoEngine

__all__ = ["MongoEngine"]
