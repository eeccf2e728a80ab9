"""Server reflection, so that grpcurl and ghz need no proto file."""

from typing import Any

from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection


class _PoolWithMethods:
    """Protobuf's default descriptor pool, able to look up a method's name too.

    ghz asks reflection which file defines a method. Protobuf's `FindFileContainingSymbol` finds
    services and messages, but not methods.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        pool = descriptor_pool.Default()
        try:
            return pool.FindFileContainingSymbol(symbol)
        except KeyError:
            return pool.FindMethodByName(symbol).containing_service.file


def enable_reflection(server: Any, *services: str) -> None:
    pool: Any = _PoolWithMethods()
    reflection.enable_server_reflection([*services, reflection.SERVICE_NAME], server, pool)
