"""Redis from conda-forge, alone or as a cluster of three, with a synced log."""

from pathlib import Path

from tests.support.databases import LocalDatabase
from tests.support.databases.processes import Daemon, conda_install, free_ports, run

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")


class Redis(LocalDatabase):
    def __init__(self, name: str, directory: Path, *settings: object) -> None:
        self.programs = conda_install("redis", "redis-server=8", "redis-server")
        self._is_cluster = name == "redis-cluster"
        self._is_formed = False
        count = 3 if self._is_cluster else 1
        ports = free_ports(2 * count)
        self._nodes: dict[int, Daemon] = {}
        for port, bus_port in zip(ports[:count], ports[count:], strict=True):
            command = [self.programs / "redis-server", "--bind", "127.0.0.1", "--port", port]
            if self._is_cluster:
                command += ["--cluster-enabled", "yes", "--cluster-port", bus_port]
            home = directory / str(port)
            home.mkdir()
            self._nodes[port] = Daemon([*command, *DURABLE, *settings], home / "redis.log")
        super().__init__(name, f"redis://127.0.0.1:{ports[0]}")

    def start(self) -> None:
        for node in self._nodes.values():
            node.start()
        self._wait_for("PONG", "ping")
        if self._is_cluster:
            if not self._is_formed:
                addresses = [f"127.0.0.1:{port}" for port in self._nodes]
                self._cli("--cluster", "create", *addresses, "--cluster-yes")
                self._is_formed = True
            self._wait_for("cluster_state:ok", "cluster", "info")

    def stop(self) -> None:
        for node in self._nodes.values():
            node.stop()

    def _wait_for(self, answer: str, *command: str) -> None:
        for port, node in self._nodes.items():
            node.wait_until(lambda port=port: answer in self._cli("-p", port, *command))

    def _cli(self, *words: object) -> str:
        return run([self.programs / "redis-cli", *words])


create = Redis
