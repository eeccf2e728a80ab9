"""A reader's own project: a folder outside the checkout, in which a page's commands are run."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from memorystore_server import running
from tests.docs.pages import ROOT

# What the pages write for the reader's checkout.
CHECKOUT = "/path/to/memorystore"

# Variables of the developer's shell that could point a page's code at a real server or provider.
_NOT_INHERITED = ("MEMORYSTORE_", "OPENAI_", "LANGCHAIN_", "LANGSMITH_", "SPRING_", "PYTHONPATH")


class Project:
    """Runs shell commands in `folder`, with every client pointed at the server at `address`.

    `python` is the interpreter that runs the tests, until `use_new_virtualenv` is called.
    """

    def __init__(self, folder, address):
        self.folder = folder
        self.address = address
        self.checkout = ROOT
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)
        }
        self.environment["MEMORYSTORE_ADDRESS"] = address
        self._put_first_on_path(Path(sys.executable).parent)
        folder.mkdir()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def attempt(self, commands):
        """Run a page's shell commands until one fails, and return the `CompletedProcess`."""
        return subprocess.run(
            ["bash", "-e", "-c", commands.replace(CHECKOUT, str(self.checkout))],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
        )

    def run(self, commands):
        """Run a page's shell commands, which must succeed, and return what they printed."""
        done = self.attempt(commands)
        assert done.returncode == 0, f"{commands}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def use_new_checkout(self):
        """Install from a copy of the checkout without its ignored files, so nothing is built."""
        self.checkout = self.folder.with_name("checkout")
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(command, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.checkout / name)

    def use_new_virtualenv(self):
        self.run("python -m venv .venv")
        self._put_first_on_path(self.folder / ".venv/bin")

    def _put_first_on_path(self, folder):
        self.environment["PATH"] = f"{folder}{os.pathsep}{self.environment['PATH']}"


@contextmanager
def new_project(tmp_path):
    """Give an empty project and a server of its own, for the length of a `with`."""
    with running() as server:
        yield Project(tmp_path / "project", server.address)
