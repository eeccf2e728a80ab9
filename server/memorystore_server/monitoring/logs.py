"""The command's logs. They hold nothing that a caller sent, whoever writes to them."""

import copy
import logging
import os
import re
import time
import traceback
from types import TracebackType

from pythonjsonlogger.json import JsonFormatter

from memorystore_server.config import Config

_OURS = "memorystore_server"
_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-#0-9.]*[a-z]")


class DiscreetHandler(logging.Handler):
    """Writes to stderr, without what may quote a request or a URL.

    That is an exception's own text, and the values in another library's message.
    """

    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__()
        self._output = logging.StreamHandler()
        self._output.setFormatter(formatter)

    def emit(self, record: logging.LogRecord) -> None:
        record = copy.copy(record)
        if record.name.partition(".")[0] != _OURS:
            # Libraries put details after a colon or on further lines.
            template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
            summary = _PLACEHOLDER.sub("...", re.split(r": |\n", template)[0])
            record.msg, record.args = f"{record.name}: {summary}", None
        if record.exc_info and record.exc_info[0]:
            record.exc_text = _where(record.exc_info[0], record.exc_info[2])
        record.exc_info = None
        self._output.emit(record)


def set_up_logs(config: Config) -> None:
    formatter: logging.Formatter
    if config.log_format == "json":
        formatter = JsonFormatter(
            "%(asctime)s %(levelname)s %(name)s %(process)d %(message)s",
            rename_fields={"asctime": "time", "levelname": "level", "name": "logger"},
        )
    else:
        formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    formatter.converter = time.gmtime
    formatter.default_time_format, formatter.default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"
    level = logging.getLevelNamesMapping()[config.log_level.upper()]
    # Below WARNING, drivers log their queries and the values in them.
    logging.basicConfig(
        level=max(level, logging.WARNING), handlers=[DiscreetHandler(formatter)], force=True
    )
    logging.getLogger(_OURS).setLevel(level)
    logging.captureWarnings(True)
    # gRPC's core writes to stderr itself, as for each failed handshake of any stranger.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def _where(kind: type[BaseException], frames: TracebackType | None) -> str:
    return "".join(traceback.format_tb(frames)) + kind.__name__
