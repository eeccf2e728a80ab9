"""Runs the periodic jobs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime

from cronsim import CronSim, CronSimError

from memorystore_server.background import expiry
from memorystore_server.background.indexing import index_new_messages
from memorystore_server.errors import SetupError, StoreError
from memorystore_server.model.clock import SECOND, microseconds
from memorystore_server.store.removal import purge
from memorystore_server.store.store import Store

logger = logging.getLogger(__name__)

_EXPIRY_SWEEP_SECONDS = 60
_UPKEEP_SECONDS = 1


class Scheduler:
    """Runs each periodic job in a loop of its own, so that a slow job delays no other."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._retention_time = self._next_retention_time()
        # These are called after each sweep, with its kind: "expiry" or "retention".
        self.on_sweep: list[Callable[[str, expiry.Removed], None]] = []

    async def run(self) -> None:
        """Work until cancelled."""
        store = self._store
        await asyncio.gather(
            _every(store.config.poll_interval.total_seconds(), store.watchers.poll),
            _every(_EXPIRY_SWEEP_SECONDS, self.sweep_expired),
            _every(_UPKEEP_SECONDS, self.apply_retention_if_due),
            _every(_UPKEEP_SECONDS, lambda: purge(store)),
            _every(_UPKEEP_SECONDS, lambda: index_new_messages(store)),
        )

    async def sweep_expired(self) -> None:
        self._report("expiry", await expiry.sweep_expired(self._store))

    async def apply_retention_if_due(self) -> None:
        retention = self._store.config.retention
        if retention and self._store.clock.now() >= self._retention_time:
            self._report("retention", await expiry.sweep_idle(self._store, microseconds(retention)))
            self._retention_time = self._next_retention_time()

    def _report(self, kind: str, removed: expiry.Removed) -> None:
        if removed.conversations or kind == "retention":
            logger.info(
                "%s removed %d conversations with %d messages",
                kind,
                removed.conversations,
                removed.messages,
            )
        for notify in self.on_sweep:
            notify(kind, removed)

    def _next_retention_time(self) -> int:
        schedule = self._store.config.retention_schedule
        now = datetime.fromtimestamp(self._store.clock.now() / SECOND)
        try:
            return int(next(CronSim(schedule, now)).timestamp() * SECOND)
        except (CronSimError, StopIteration) as error:
            raise SetupError(
                f"--retention-schedule {schedule!r} is not a cron line such as '15 3 * * *'"
            ) from error


async def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await job()
        except StoreError as error:
            logger.debug("background work waits for the database: %s", error.reason)
        except Exception:
            logger.exception("background work failed, and will be tried again")
