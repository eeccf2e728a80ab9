"""Sets up logging for `memorystore serve`, so that no message text or secret is logged.

The server's own log calls never include either. Exceptions and other libraries might, so
`DiscreetHandler` redacts what they write.
"""

import copy
import logging
import os
import re
import time
import traceback
from types import TracebackType

from pythonjsonlogger.json import JsonFormatter

from memorystore_server.config import Config

_SERVER_LOGGER_NAME = "memorystore_server"
# A placeholder in a logging template, such as `%s` or `%(name)d`.
_PLACEHOLDER = re.compile(r"%(\(\w+\))?[-#0-9.]*[a-z]")


class DiscreetHandler(logging.Handler):
    """A handler that writes to stderr, and omits whatever might quote a request or a database URL.

    An exception keeps its traceback and type, but loses its message. A record from another library
    loses its arguments: "query %s failed: %s" from `driver` becomes "driver: query ... failed".
    """

    def __init__(self, formatter: logging.Formatter) -> None:
        super().__init__()
        self._output = logging.StreamHandler()
        self._output.setFormatter(formatter)

    def emit(self, record: logging.LogRecord) -> None:
        record = copy.copy(record)
        if record.name.partition(".")[0] != _SERVER_LOGGER_NAME:
            # A library may have formatted values into the message itself. They usually follow a
            # colon or a line break, so the message is cut there.
            template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
            summary = _PLACEHOLDER.sub("...", re.split(r": |\n", template)[0])
            record.msg, record.args = f"{record.name}: {summary}", None
        if record.exc_info and record.exc_info[0]:
            record.exc_text = _traceback_without_message(record.exc_info[0], record.exc_info[2])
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
    # Other libraries stay at WARNING or above, because below it drivers log queries with values.
    logging.basicConfig(
        level=max(level, logging.WARNING), handlers=[DiscreetHandler(formatter)], force=True
    )
    logging.getLogger(_SERVER_LOGGER_NAME).setLevel(level)
    logging.captureWarnings(True)
    # gRPC's C library bypasses `logging` and writes to stderr, for example whenever anyone fails a
    # TLS handshake. Silence it, unless the operator has set this variable.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def _traceback_without_message(kind: type[BaseException], frames: TracebackType | None) -> str:
    return "".join(traceback.format_tb(frames)) + kind.__name__
