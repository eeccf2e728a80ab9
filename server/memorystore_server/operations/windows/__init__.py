"""Context windows: read the newest part of a log, choose where to cut it, and repair it."""

from memorystore_server.operations.windows.budget import check_options
from memorystore_server.operations.windows.reading import get_window, read_window

__all__ = ["check_options", "get_window", "read_window"]
