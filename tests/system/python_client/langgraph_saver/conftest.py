from functools import partial

import pytest

from memorystore.adapters.langgraph import MemoryStoreSaver
from tests.system.python_client.langgraph_saver.graphs import log_of


@pytest.fixture
def new_saver(store, owner):
    """Makes a saver with an empty cache, as another process would have."""
    return partial(MemoryStoreSaver, store, owner=owner)


@pytest.fixture
def log(store, chat):
    return partial(log_of, store, chat)
