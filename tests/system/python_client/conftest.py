import asyncio
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from memorystore import AsyncClient, Client
from tests.system.python_client.harness import Blocking, Proxy, Server


@pytest.fixture(autouse=True)
def _isolated_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MEMORYSTORE_", "LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server that tests share. They keep apart by `chat` and `owner`."""
    with Server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path) as started:
        yield started


@pytest.fixture
def proxy(server):
    with closing(Proxy(server)) as started:
        yield started


@pytest.fixture
def chat():
    return f"chat-{uuid.uuid4().hex}"


@pytest.fixture
def owner():
    return f"owner-{uuid.uuid4().hex}"


@pytest.fixture
def worker():
    """One other thread. A test that fails does not wait for it."""
    executor = ThreadPoolExecutor(1)
    yield executor
    executor.shutdown(wait=False, cancel_futures=True)


@pytest.fixture(scope="module")
def background_loop():
    with closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        yield loop
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@pytest.fixture(params=["sync", "async"])
def connect(request, background_loop):
    """Makes a client of each kind in turn."""
    with ExitStack() as stack:

        def make(*args, **kwargs):
            if request.param == "sync":
                return stack.enter_context(Client(*args, **kwargs))
            blocking = Blocking(AsyncClient(*args, **kwargs), background_loop)
            return stack.enter_context(closing(blocking))

        yield make


@pytest.fixture
def client(connect, server):
    return connect(server.address)


@pytest.fixture
def store(server):
    """A plain client, to set a test up and to see what was stored."""
    with Client(server.address) as connected:
        yield connected
