"""Keeps background tasks running, and logs their failures."""

import asyncio
import logging
import time
import traceback
from collections.abc import Awaitable, Callable

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


async def keep_running(name: str, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` until it returns or this task is cancelled. If it fails, start it again.

    The pause before a new start doubles while the failures follow each other closely.
    """
    pause = _FIRST_PAUSE_SECONDS
    while True:
        started = time.monotonic()
        try:
            return await work()
        except (Exception, asyncio.CancelledError) as error:
            # Awaiting a future that somebody else has cancelled raises `CancelledError` too.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if time.monotonic() - started > pause + _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            log_bug(name, error, pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def log_bug(name: str, error: BaseException, pause: float) -> None:
    """Log an unexpected exception's type and traceback, but not its text, which may be a user's."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    kind = type(error).__name__
    logger.error("%s failed with %s, and starts again in %g s\n%s", name, kind, pause, frames)
