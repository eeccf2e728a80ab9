"""Small disks that a test can fill."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.faults.probes import MIB


@contextmanager
def mounted(folder, megabytes):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, leaving=0):
    ballast = disk / "ballast"
    with ballast.open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(MIB))
        file.truncate(file.tell() - leaving)
    try:
        yield
    finally:
        ballast.unlink()
