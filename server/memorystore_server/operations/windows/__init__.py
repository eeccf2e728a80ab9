"""Context windows: the newest part of a log that fits a budget and that a provider accepts.

`reading.py` fetches the newest rows, and fetches more until the window can be chosen.
`candidates.py` makes entries of them. `selection.py` chooses where the window starts, within the
limits of `budget.py`. `repair.py` puts each tool result after its call. If a format is asked for,
`formats` then renders the window.
"""

from memorystore_server.operations.windows.budget import check_options
from memorystore_server.operations.windows.reading import get_window, with_window

__all__ = ["check_options", "get_window", "with_window"]
