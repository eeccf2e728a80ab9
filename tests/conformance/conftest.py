"""Servers for the conformance suite.

Starting one is slow on some engines, so the tests of a module share `api` and keep apart by their
ids and owners. A test that needs other settings, or a store to itself, calls `serve`.
"""

from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.conformance.harness import Served
from tests.support.stores import new_table_name


@pytest.fixture(scope="session")
def shared_settings(database, tmp_path_factory):
    if database.name == "sqlite":
        return {"db": str(tmp_path_factory.mktemp("conformance") / "memorystore.db")}
    return {"db": database.url, "table_name": new_table_name()}


@pytest.fixture(scope="module")
def api(shared_settings):
    with Served(**shared_settings) as served:
        yield served


@pytest.fixture(scope="module")
def keeps_state(api):
    if "state" not in api.GetServerInfo().features:
        pytest.skip("this engine keeps no state")


@pytest.fixture
def chat(api):
    return api.chat()


@pytest.fixture
def serve(store_settings):
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Served(**store_settings, **settings))


@pytest.fixture(scope="session")
def seeded(database, pytestconfig):
    """Hypothesis settings for about that many examples on SQLite, and fewer on slower engines."""
    share = (1 if database.name == "sqlite" else 0.2) * (20 if pytestconfig.option.soak else 1)
    return lambda examples, **options: settings(
        max_examples=round(examples * share),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **options,
    )
