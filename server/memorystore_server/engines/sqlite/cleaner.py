"""Drives the work that follows a removal: purging its rows, and scrubbing their last traces."""

import asyncio
import time
from collections import OrderedDict

from memorystore_server.engines.owner_purge import PurgeStep
from memorystore_server.engines.protocol import HeadRecord
from memorystore_server.engines.sqlite import purging, unindexing
from memorystore_server.engines.sqlite.commits import Commits
from memorystore_server.engines.sqlite.sessions import Session, WriteSession
from memorystore_server.errors import StorageUnavailable

_MOST_REMEMBERED_OWNERS = 50_000
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0


class Cleaner:
    """Purges and scrubs. A scrub waits for readers for up to `timeout` seconds."""

    def __init__(
        self, reader: Session, writer: WriteSession, commits: Commits, timeout: float
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._commits = commits
        self._timeout = timeout
        # The database does not record whose a deleted log was. For those that this process deleted,
        # this has a hash of the tenant and the owner. Any other log may have been anybody's.
        self._owners: OrderedDict[bytes, int] = OrderedDict()

    def note_deleted(self, head: HeadRecord) -> None:
        self._owners[head.log] = hash((head.key.tenant, head.owner))
        if len(self._owners) > _MOST_REMEMBERED_OWNERS:
            self._owners.popitem(last=False)

    async def purge(self) -> bool:
        if entries := await self._reader.read(purging.oldest_entries):
            await self._writer.write(purging.step, entries, is_removal=True)
        else:
            self._owners.clear()
        return bool(entries)

    async def plan_purge(self, tenant: str, owner: str) -> PurgeStep:
        wanted = hash((tenant, owner))
        entries = [
            entry
            for entry, log_id in await self._reader.read(purging.deleted_logs)
            if self._owners.get(bytes.fromhex(log_id), wanted) == wanted
        ]

        async def step() -> bool:
            if some := entries[: purging.STEP_ENTRIES]:
                entries[: len(some)] = await self._writer.write(purging.step, some, is_removal=True)
            return bool(entries)

        return step

    async def scrub(self) -> None:
        """Remove the last traces of deleted rows: their terms in the search index, and the WAL."""
        await self._unindex()
        # The WAL still holds old copies of the pages that were overwritten. It can be truncated
        # only when no reader is using it, so keep trying until the timeout.
        deadline, pause = time.monotonic() + self._timeout, _FIRST_PAUSE_SECONDS
        while not await self._writer.empty_wal():
            if time.monotonic() > deadline:
                raise StorageUnavailable("a long read, such as a backup, still holds removed data")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _unindex(self) -> None:
        _, goal = await self._reader.read(unindexing.progress)
        writes = await self._write_counters()
        while (await self._reader.read(unindexing.progress))[0] < goal:
            started, earlier = time.monotonic(), writes
            await self._writer.write(unindexing.step, is_removal=True)
            writes = await self._write_counters()
            # If anyone else has committed since the last step, pause for as long as this step
            # took, so that the scrub holds the write lock at most half of the time.
            if writes != earlier:
                await asyncio.sleep(time.monotonic() - started)

    async def _write_counters(self) -> tuple[int, int]:
        """Return a pair that changes whenever a conversation is written, by any process.

        The first covers this engine's commits, and SQLite's `data_version` covers every write by
        another connection. The scrub's own steps change neither.
        """
        version = await self._writer.run(self._writer.tables.connection.pragma, "data_version")
        return self._commits.count, version
