import pytest

from tests.system.transfer.harness import fill, serving


@pytest.fixture
def db(tmp_path):
    """The target, which does not exist yet."""
    return tmp_path / "target.db"


@pytest.fixture
def old(tmp_path):
    """The source, which does not exist yet."""
    return tmp_path / "old.db"


@pytest.fixture
def filled(old):
    with serving(old) as api:
        fill(api)
    return old
