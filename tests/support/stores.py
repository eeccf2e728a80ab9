"""Gives each test an empty store in the session's database."""

import asyncio
import secrets
import threading
from collections.abc import Coroutine
from typing import Any

from memorystore_server.engines import Engine, EngineOptions, engine_for
from memorystore_server.engines.protocol import MAX_SEQUENCE, Change
from memorystore_server.errors import StorageUnavailable
from tests.support.databases import Database, launcher_of

# Creating a schema is slow on these, so tests share one that is emptied between them. Elsewhere,
# a custom engine included, each test takes a new table name.
SHARED_SCHEMA = {"postgres", "mongodb", "cassandra", "neo4j"}


def new_table_name() -> str:
    return f"test_{secrets.token_hex(6)}"


async def empty(engine: Engine) -> None:
    for tenant in await engine.tenants():
        while heads := await engine.list_heads(
            tenant, None, after=None, newest_first=False, limit=50
        ):
            changes = [
                Change(h.key, h, None, discarded_through=MAX_SEQUENCE, discards_state=True)
                for h in heads
            ]
            await asyncio.gather(*map(engine.commit, changes))
    while await engine.purge():
        pass
    while await engine.drop_receipts(2**62):
        pass


class SharedSchema:
    """One table name, and an engine on a thread of its own that empties it.

    Where the database expires receipts by itself, the protocol cannot remove them. Its launcher
    module then has `forget_receipts(url, table_name)`.
    """

    def __init__(self, database: Database) -> None:
        self.table_name = new_table_name()
        self._database = database
        self._engine = engine_for(database.url, EngineOptions(self.table_name))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._engine.open())

    def empty(self) -> None:
        self._run(self._empty_once_available())
        if forget := getattr(launcher_of(self._database.name), "forget_receipts", None):
            forget(self._database.url, self.table_name)

    def close(self) -> None:
        self._run(self._engine.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _empty_once_available(self) -> None:
        # The test before may have restarted the database.
        async with asyncio.timeout(90):
            while True:
                try:
                    return await empty(self._engine)
                except StorageUnavailable:
                    await asyncio.sleep(0.2)

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()
