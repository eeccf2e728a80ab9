"""The released commands, settings, URL schemes, keys files and public Python names remain."""

import json
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import griffe
import pytest
from click.testing import CliRunner

from memorystore_server import Config, SetupError, running
from tests.release.harness import MAY_INSTALL, losses
from tests.support.api import user
from tests.support.release import ROOT, source_of
from tests.system.auth.harness import bearer, failing, outcome

pytestmark = MAY_INSTALL

PACKAGE = "memorystore_server"
# The errors that `engines.protocol` tells an engine to raise, and the type of their reason.
PUBLIC_ERRORS = "Reason", "SetupError", "StorageFull", "StorageUnavailable", "StoreError"


def describe(install):
    return json.loads(install.run_python(Path(__file__).with_name("describe.py")))


@pytest.fixture(scope="module")
def old(released):
    return describe(released)


@pytest.fixture(scope="module")
def new(present):
    return describe(present)


@pytest.mark.parametrize("part", ["commands", "settings", "schemes", "protocol", "reasons"])
def test_every_released_name_remains_with_its_default_or_value(old, new, part):
    assert old[part]
    assert losses(old[part], new[part]) == []


def test_no_command_requires_more_than_it_did(old, new):
    for command, required in old["required"].items():
        assert set(new["required"][command]) <= set(required), command


def test_the_secrets_are_still_read_from_their_variables(old, monkeypatch):
    flags = old["commands"]["memorystore serve"]["options"]
    secrets = [name for name in old["settings"] if f"--{name.replace('_', '-')}" not in flags]
    assert secrets
    received = {}

    def stop_before_serving(_config, **settings):
        received.update(settings)
        raise SetupError("stopped by the test")

    [script] = distribution("memorystore").entry_points.select(name="memorystore")
    main = script.load()
    monkeypatch.setattr(Config, "__init__", stop_before_serving)
    variables = {f"MEMORYSTORE_{name.upper()}": f"the {name}" for name in secrets}
    CliRunner().invoke(main, "serve --db :memory: --listen 127.0.0.1:0", env=variables)
    assert [received.get(name) for name in secrets] == list(variables.values())


def test_every_released_extra_remains(commit):
    def extras(tree):
        project = tomllib.loads((tree / "pyproject.toml").read_text("utf-8"))["project"]
        return set(project["optional-dependencies"])

    assert extras(source_of(commit)) <= extras(ROOT)


def test_a_released_keys_file_is_accepted_and_can_be_changed(released, present, tmp_path):
    file = "--keys-file", tmp_path / "keys"
    writer, reader, revoked = (
        released.run("keys", "add", *file, "--tenant", "acme", *flags).strip()
        for flags in ([], ["--read-only"], [])
    )
    assert present.run("keys", "list", *file) == released.run("keys", "list", *file)
    present.run("keys", "revoke", *file, revoked)
    with running(keys_file=tmp_path / "keys") as server:
        chat = bearer(server, writer).chat(user("Hello"))
        read_only = bearer(server, reader).chat(id=chat.id)
        assert read_only.get().message_count == 1
        with failing("PERMISSION_DENIED"):
            read_only.delete()
        assert outcome(server, revoked) == "UNAUTHENTICATED"


def public_paths(package, schemes):
    """Return the paths, within the package, of the names that its docstring calls public."""
    engines = {target.replace(":", ".").removeprefix(f"{PACKAGE}.") for target in schemes.values()}
    errors = [f"errors.{name}" for name in PUBLIC_ERRORS]
    return [*package.exports, "engines.protocol", *errors, *sorted(engines)]


def only(package, paths):
    """Return a module with just those objects, since griffe takes every submodule for public."""
    module = griffe.Module("public", filepath=package.filepath)
    for path in paths:
        alias = griffe.Alias(path.replace(".", "_"), package[path], parent=module)
        alias.public = True
        module.set_member(alias.name, alias)
    return module


def is_checked_elsewhere(breakage):
    """Tell whether griffe compared source text where `describe.py` compares the values.

    In the source, the default of a setting includes its help text, which may change.
    """
    if breakage.kind is griffe.BreakageKind.PARAMETER_CHANGED_DEFAULT:
        return breakage.obj.parent.name == "Config" and breakage.obj.name == "__init__"
    return breakage.kind is griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE


def test_the_public_python_names_are_compatible(released, present, old):
    before, after = (
        griffe.load(
            PACKAGE, search_paths=[each.location_of(PACKAGE).parent], try_relative_path=False
        )
        for each in (released, present)
    )
    paths = public_paths(before, old["schemes"])
    breakages = griffe.find_breaking_changes(only(before, paths), only(after, paths))
    assert [each.explain() for each in breakages if not is_checked_elsewhere(each)] == []
