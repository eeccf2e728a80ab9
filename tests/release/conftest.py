"""Checks the present code against the two promises in DEVELOPERS.md, once for each release."""

from pathlib import Path

import pytest

import memorystore
import memorystore_server
from tests.release.harness import issue_keys
from tests.support.release import ROOT, present_install, released_server, releases


@pytest.fixture(scope="session", params=releases())
def commit(request):
    return request.param


@pytest.fixture(scope="session")
def released(commit):
    return released_server(commit)


@pytest.fixture(scope="session", autouse=True)
def present():
    """The checkout's install. Tests also import its code, so check this process's imports too."""
    for package in memorystore, memorystore_server:
        location = Path(package.__file__).resolve()
        assert location.is_relative_to(ROOT / "server") or location.is_relative_to(ROOT / "clients")
    return present_install()


@pytest.fixture(scope="session")
def keys(released, tmp_path_factory):
    return issue_keys(released, tmp_path_factory.mktemp("keys") / "keys")
