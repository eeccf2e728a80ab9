"""The tests and the throw-away server of docs/guides/testing.md work as the page says."""

import re
import shlex
import subprocess

import pytest

from memorystore import Client, user
from tests.docs.guides import TESTING_GUIDE, check_testing_guide
from tests.docs.pages import code_blocks
from tests.docs.project import new_project


@pytest.fixture
def project(tmp_path):
    with new_project(tmp_path) as project:
        yield project


def test_the_tests_on_the_page_pass(project):
    check_testing_guide(project)


def test_the_throw_away_server_announces_its_address_and_leaves_no_files(project):
    command = shlex.split(code_blocks(TESTING_GUIDE, "sh")[-1])
    with subprocess.Popen(
        command, cwd=project.folder, env=project.environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            lines = (re.search(r"listening on (127\.0\.0\.1:\d+)$", line) for line in server.stderr)
            address = next(filter(None, lines))[1]
            with Client(address, token="", tls=False) as store:
                store.append_messages("trip", [user("Hello")])
                assert store.get_conversation("trip").message_count == 1
        finally:
            server.terminate()
        assert server.wait() == 0
    assert list(project.folder.iterdir()) == []
