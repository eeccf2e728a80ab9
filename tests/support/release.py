"""Installs each released commit from this repository's git history, under `.tools/`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.databases.processes import installing, run

ROOT = Path(__file__).resolve().parents[2]


def releases() -> list[str]:
    """Return the commit of each "Released commit:" line in DEVELOPERS.md."""
    text = (ROOT / "DEVELOPERS.md").read_text("utf-8")
    lines = re.findall(r"^Released commit:(.*)$", text, re.MULTILINE)
    commits = [re.match(r" `([0-9a-f]{7,40})`", line) for line in lines]
    if not commits or not all(commits):
        raise RuntimeError("DEVELOPERS.md must name each release as: Released commit: `HASH`")
    return [commit[1] for commit in commits if commit]


def source_of(commit: str) -> Path:
    """Return a directory that holds the commit's files. Test runs share it, so only read it."""

    def extract(directory: Path) -> None:
        git = ["git", "-C", str(ROOT)]
        if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
            raise RuntimeError(
                f"the released commit {commit} is not in the git history of {ROOT}; "
                "if this is a shallow clone, run 'git fetch --unshallow'"
            )
        archive = directory / "source.tar"
        run([*git, "archive", "--output", archive, commit])
        run(["tar", "-xf", archive, "-C", directory])
        archive.unlink()

    return _cached(f"release-{commit}-source", commit, extract)


def isolated_environment() -> dict[str, str]:
    """Return our environment, less what could redirect a child's imports, settings or tests."""
    prefixes = "PYTHON", "PYTEST_", "MEMORYSTORE_"
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


@dataclass(frozen=True)
class Install:
    """A Python environment with MemoryStore in it, and the directory that its code comes from."""

    python: Path
    code: Path

    @property
    def command(self) -> Path:
        return self.python.with_name("memorystore")

    def run(self, *arguments: object) -> str:
        """Run `memorystore ARGUMENTS`, which must succeed, and return its output."""
        return run([self.command, *arguments], env=isolated_environment())

    def run_python(self, *arguments: object) -> str:
        """Run the interpreter in isolated mode, which keeps the working directory off its path."""
        return run([self.python, "-I", *arguments], env=isolated_environment())

    def pip_install(self, *requirements: object) -> None:
        pip = sys.executable, "-m", "pip", "--python", self.python
        run([*pip, "install", "--no-compile", *requirements], env=isolated_environment())

    def location_of(self, package: str) -> Path:
        """Return the directory from which this interpreter imports a package."""
        script = f"import importlib.util as u; print(u.find_spec({package!r}).origin)"
        return Path(self.run_python("-c", script).strip()).resolve().parent

    def check_origin(self, *packages: str) -> None:
        """Fail if a package comes from elsewhere, as a test would then compare code with itself."""
        for package in packages:
            location = self.location_of(package)
            if not location.is_relative_to(self.code.resolve()):
                raise RuntimeError(f"{package} comes from {location}, not from {self.code}")


def new_install(directory: Path) -> Install:
    """Create an empty virtual environment."""
    run([sys.executable, "-m", "venv", "--without-pip", directory])
    return _install_in(directory)


def present_install() -> Install:
    """Return the environment that runs the tests, which must import the server of this checkout."""
    install = Install(Path(sys.executable), ROOT / "server")
    install.check_origin("memorystore_server")
    return install


def engines_of(commit: str) -> list[str]:
    """Return the names of a release's engines, each of which has a folder."""
    folders = (source_of(commit) / "server/memorystore_server/engines").glob("*/__init__.py")
    return sorted(file.parent.name for file in folders)


def released_server(commit: str) -> Install:
    """Return the release's server, command and client, with every engine's driver."""
    extras = ",".join(name for name in engines_of(commit) if name != "sqlite")
    requirement = f"{source_of(commit)}[{extras}]"
    install = _cached_install(f"release-{commit}-server", requirement)
    install.check_origin("memorystore_server", "memorystore")
    return install


def released_client(commit: str) -> Install:
    """Return the release's Python client, with what its tests need and without its server."""
    requirement = f"{source_of(commit)}/clients/python[openai-agents,langchain]"
    test_tools = "pytest", "pytest-asyncio", "pytest-timeout", "trustme"
    install = _cached_install(f"release-{commit}-client", requirement, *test_tools)
    install.check_origin("memorystore")
    return install


def _install_in(directory: Path) -> Install:
    return Install(directory / "bin/python", directory)


def _cached_install(name: str, *requirements: str) -> Install:
    recipe = "\n".join([sys.version, *requirements])
    return _install_in(_cached(name, recipe, lambda d: new_install(d).pip_install(*requirements)))


def _cached(name: str, recipe: str, fill: Callable[[Path], None]) -> Path:
    """Return a directory under `.tools/`, filling it first unless this recipe already has.

    The recipe is recorded last, so an interrupted run leaves a directory that the next one redoes.
    """
    with installing(name) as directory:
        record = directory / ".recipe"
        if not record.exists() or record.read_text("utf-8") != recipe:
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            record.write_text(recipe, "utf-8")
        return directory
