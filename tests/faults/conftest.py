"""Fault tests run on SQLite files. `--soak` multiplies their rounds."""

from contextlib import ExitStack, closing

import pytest

from tests.support.api import Api
from tests.support.processes import ServerProcess


@pytest.fixture
def scale(pytestconfig):
    return 10 if pytestconfig.getoption("soak") else 1


@pytest.fixture
def db(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def serve(db):
    """Start a server process with these flags, and return it with a client."""
    with ExitStack() as stack:

        def start(*flags, db=db):
            server = stack.enter_context(ServerProcess("--db", db, *flags))
            return server, stack.enter_context(closing(Api(server.address)))

        yield start
