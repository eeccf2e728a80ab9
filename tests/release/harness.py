"""Starts the server of a chosen install, and compares what two versions produce."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.processes import ServerProcess
from tests.system.auth.harness import bearer

# The first test that needs a release also waits for pip to install it.
MAY_INSTALL = pytest.mark.timeout(900)

TENANTS = "acme", "Møller & 子", "continued", "erased"


class InstalledServer(ServerProcess):
    """`memorystore serve ARGUMENTS`, from the given install rather than from the tests' own."""

    def __init__(self, install, *arguments):
        super().__init__(*arguments, env={"PYTHONPATH": ""})
        self._command[0] = str(install.command)


@dataclass
class Keys:
    """A keys file, and the API key that it holds for each of `TENANTS`."""

    file: Path
    by_tenant: dict[str, str]

    def connect(self, server, tenant):
        return closing(bearer(server, self.by_tenant[tenant]))


def issue_keys(install, file):
    add = "keys", "add", "--keys-file", file, "--tenant"
    return Keys(file, {tenant: install.run(*add, tenant).strip() for tenant in TENANTS})


def losses(old, new, path=""):
    """List what the JSON value `old` has and `new` lacks or alters. Objects may gain keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{path}/{key} is missing" for key in old if key not in new]
        shared = [key for key in old if key in new]
        return missing + [x for key in shared for x in losses(old[key], new[key], f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return [f"{path} had {len(old)} items and has {len(new)}"]
        pairs = enumerate(zip(old, new, strict=True))
        return [loss for index, pair in pairs for loss in losses(*pair, f"{path}/{index}")]
    return [] if old == new else [f"{path} was {old!r:.100} and is {new!r:.100}"]
