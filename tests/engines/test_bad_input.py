"""What the operator reads when the server cannot start."""

import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support.databases.processes import free_ports

DRIVERS = {
    "postgres": "asyncpg",
    "redis": "redis",
    "mongodb": "pymongo",
    "cassandra": "cassandra",
    "neo4j": "neo4j",
}


@pytest.fixture
def extra(database):
    name = database.name.partition("-")[0]
    if name not in DRIVERS:
        pytest.skip("this is about the database servers that have an extra")
    return name


@pytest.fixture
def scheme(database, extra):
    return urlsplit(database.url).scheme


def refusal(url, without_module=None):
    """Return the one line with which `memorystore serve` gives up."""
    program = "from memorystore_server.cli import main; main()"
    if without_module:
        program = f"import sys; sys.modules[{without_module!r}] = None; {program}"
    flags = ["--db", url, "--listen", "127.0.0.1:0", "--connection-timeout", "1s"]
    done = subprocess.run(
        [sys.executable, "-c", program, "serve", *flags], capture_output=True, text=True, timeout=60
    )
    assert done.returncode != 0
    assert len((done.stdout + done.stderr).splitlines()) == 1, done.stderr
    assert "s3cret" not in done.stderr
    return done.stderr


def test_an_unknown_scheme_lists_the_known_ones():
    line = refusal("oracle://ann:s3cret@127.0.0.1/store")
    assert all(name in line for name in ("oracle", "sqlite", *DRIVERS))


def test_a_missing_driver_names_the_extra(database, extra):
    assert f"memorystore[{extra}]" in refusal(database.url, without_module=DRIVERS[extra])


def test_an_unreachable_database_is_one_line_with_no_password(scheme):
    [port] = free_ports(1)
    refusal(f"{scheme}://ann:s3cret@127.0.0.1:{port}")


def test_a_database_that_never_answers_is_given_up_on(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        refusal(f"{scheme}://ann:s3cret@127.0.0.1:{silent.getsockname()[1]}")
