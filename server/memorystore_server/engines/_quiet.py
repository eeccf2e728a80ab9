"""Keeps a driver from logging, at length, a failure that we report in one line."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet(*logger_names: str) -> Iterator[None]:
    # Each caller has a filter of its own, so callers may overlap, which a changed level forbids.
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
