"""`memorystore serve`."""

import asyncio
import logging
import signal
import sys
from typing import Any

import click

from memorystore_server.cli.settings import config_from, setting_options
from memorystore_server.config import Config
from memorystore_server.server import Server

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run


@click.command()
@setting_options()
def serve(**settings: Any) -> None:
    """Run the server until SIGTERM or Ctrl-C.

    Each flag is also a variable: --table-name is MEMORYSTORE_TABLE_NAME. Two secrets are variables
    only: MEMORYSTORE_DB_PASSWORD and MEMORYSTORE_SUMMARIZER_API_KEY.
    """
    config = config_from(settings)
    logging.basicConfig(
        level=config.log_level.upper(), format="%(asctime)s %(levelname)s %(message)s"
    )
    run(_serve(config))


async def _serve(config: Config) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    async with Server(config):
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
        await stopping.wait()
