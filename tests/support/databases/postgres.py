"""PostgreSQL from conda-forge. Its defaults are durable."""

import signal
from pathlib import Path

from tests.support.databases import LocalDatabase
from tests.support.databases.processes import Daemon, conda_install, free_ports, run, unprivileged


class Postgres(LocalDatabase):
    def __init__(self, name: str, directory: Path, *settings: str) -> None:
        self.programs = conda_install("postgres", "postgresql=18", "postgres")
        [self.port] = free_ports(1)
        super().__init__(name, f"postgresql://postgres@127.0.0.1:{self.port}/postgres")
        user = unprivileged(directory)
        data = directory / "data"
        initdb = [self.programs / "initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8"]
        run([*initdb, "--no-locale", "--no-sync", data], cwd=directory, **user)
        command = [self.programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", self.port]
        command += ["-k", "", *(f"--{setting}" for setting in settings)]
        self._daemon = Daemon(command, directory / "postgres.log", **user)

    def start(self) -> None:
        self._daemon.start()
        self._daemon.wait_until(lambda: run([self.programs / "pg_isready", "-d", self.url]))

    def stop(self) -> None:
        # Immediate shutdown: the next start recovers from the write-ahead log.
        self._daemon.stop(signal.SIGQUIT)


create = Postgres
