"""`pip install` of the checkout over an installed release leaves the present code, whole."""

from tests.release.harness import MAY_INSTALL, InstalledServer
from tests.support.release import ROOT, new_install, source_of

pytestmark = MAY_INSTALL

APPEND = """
import sys
from memorystore import Client, user

with Client(sys.argv[1]) as store:
    print(*store.append_messages("trip", [user("Hello")]).sequences)
"""


def modules_in(package):
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


def assert_is_present_code(install, package):
    """Check that the install holds the checkout's modules, with none missing or left over."""
    install.check_origin(package.name)
    installed, expected = modules_in(install.location_of(package.name)), modules_in(package)
    assert expected
    names = installed.keys() | expected.keys()
    assert [name for name in names if installed.get(name) != expected.get(name)] == []


def test_the_command_and_the_client_work_after_an_upgrade(commit, tmp_path):
    install, db = new_install(tmp_path / "venv"), tmp_path / "store.db"
    install.pip_install(source_of(commit))
    with InstalledServer(install, "--db", db) as server:
        assert install.run_python("-c", APPEND, server.address) == "1\n"

    install.pip_install(ROOT)
    assert_is_present_code(install, ROOT / "server/memorystore_server")
    assert_is_present_code(install, ROOT / "clients/python/memorystore")
    with InstalledServer(install, "--db", db) as server:
        assert install.run_python("-c", APPEND, server.address) == "2\n"
        assert "Hello" in install.run("show", "trip", "--address", server.address)


def test_the_client_alone_works_after_an_upgrade(commit, present, tmp_path):
    install = new_install(tmp_path / "venv")
    install.pip_install(source_of(commit) / "clients/python")
    install.pip_install(ROOT / "clients/python")
    assert_is_present_code(install, ROOT / "clients/python/memorystore")
    with InstalledServer(present, "--db", ":memory:") as server:
        assert install.run_python("-c", APPEND, server.address) == "1\n"
