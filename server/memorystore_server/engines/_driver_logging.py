"""Silences a database driver's own logging while an engine starts.

When they cannot connect, the Cassandra and Neo4j drivers log the failure at length before they
raise it. The engine reports the same failure as a one-line `SetupError`, which is all that the
operator should have to read.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def silence_loggers(*logger_names: str) -> Iterator[None]:
    """Drop everything that the named loggers log during the `with` block."""

    # Two engines may start at the same time. If each raised the logger's level and then restored
    # it, the last to finish could restore the raised level. Separate filters have no such problem.
    def drop(_: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(name) for name in logger_names]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
