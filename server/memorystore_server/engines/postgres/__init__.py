"""The PostgreSQL engine, on asyncpg."""

from memorystore_server.engines.postgres.engine import PostgresEngine

__all__ = ["PostgresEngine"]
