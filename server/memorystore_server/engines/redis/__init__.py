"""The Redis engine, for one server or a cluster, on redis-py."""

from memorystore_server.engines.redis.engine import RedisEngine

__all__ = ["RedisEngine"]
