"""The gRPC port: the service, with standard health and reflection beside it."""

import socket

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from memorystore_server.config import Config
from memorystore_server.errors import SetupError
from memorystore_server.rpc.service import SERVICE, Service

_DRAIN_SECONDS = 10


def split_address(flag: str, address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise SetupError(f"{flag} {address!r} must be HOST:PORT, such as 127.0.0.1:50051")
    return host, int(port)


class GrpcPort:
    def __init__(self, config: Config, service: Service) -> None:
        self._config = config
        self._service = service
        self._health = health.aio.HealthServicer()
        self._server = server = grpc.aio.server(
            options=[
                # Or a second server would silently take half of this one's calls.
                ("grpc.so_reuseport", int(config.workers > 1)),
                # Above the write limit, so that a write somewhat too large is told which limit.
                (
                    "grpc.max_receive_message_length",
                    min(4 * config.max_write_bytes + (4 << 20), 2**31 - 1),
                ),
                ("grpc.http2.min_ping_interval_without_data_ms", 5000),
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.keepalive_time_ms", 60_000),
            ]
        )
        server.add_generic_rpc_handlers([service.handler()])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, server)

    async def start(self) -> str:
        """Start to serve, and return the address, with the port that was chosen for port 0."""
        host, port = split_address("--listen", self._config.listen)
        _check_can_listen(host, port, shared=self._config.workers > 1)
        port = self._server.add_insecure_port(f"{host}:{port}")
        await self.set_ready(True)
        await self._server.start()
        return f"{host}:{port}"

    async def set_ready(self, is_ready: bool) -> None:
        status = health_pb2.HealthCheckResponse
        for name in "", SERVICE.full_name:
            await self._health.set(name, status.SERVING if is_ready else status.NOT_SERVING)

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        self._service.end_streams()
        await self._server.stop(_DRAIN_SECONDS)


def _check_can_listen(host: str, port: int, *, shared: bool) -> None:
    """gRPC's own error for this names no cause."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), port)[0]
        socket.create_server(address[:2], family=family, reuse_port=shared).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise SetupError(f"cannot listen on {host}:{port}: {cause}") from error
