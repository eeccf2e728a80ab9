import pytest
from langgraph.checkpoint.memory import InMemorySaver

from memorystore import text_of
from memorystore.adapters.langchain import MemoryStoreMiddleware
from tests.system.python_client.langchain_agent import Agent


@pytest.fixture(params=["sync", "async"])
def make(request, store, chat, owner):
    """Makes an agent with the middleware, between `before` and `after`."""

    def make(*after, before=(), window=None, client=store, **options):
        memory = MemoryStoreMiddleware(client, owner=owner, window_options=window)
        options = {"checkpointer": InMemorySaver(), "is_async": request.param == "async", **options}
        return Agent(chat, *before, memory, *after, **options)

    return make


@pytest.fixture
def log(store, chat):
    def read():
        return [text_of(m) or text_of(m.parts[0].tool_result) for m in store.list_messages(chat)]

    return read
