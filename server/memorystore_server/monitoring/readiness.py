"""Whether the server can do its work, which is whether its database answers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from memorystore_server.engines import Engine

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1
_PATIENCE_SECONDS = 5


class Readiness:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.is_ready = True

    async def follow(self, on_change: Callable[[bool], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if (answers := await self._answers()) == self.is_ready:
                continue
            self.is_ready = answers
            if answers:
                log.info("the database answers again")
            else:
                log.warning("the database does not answer")
            await on_change(answers)

    def withdraw(self) -> None:
        """The server is stopping."""
        self.is_ready = False

    async def _answers(self) -> bool:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._engine.ping()
        except Exception:
            return False
        return True
