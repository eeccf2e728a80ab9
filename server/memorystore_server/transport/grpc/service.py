"""The gRPC handlers of the MemoryStore service: one for each RPC, each calling the dispatcher."""

from typing import NoReturn

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from memorystore_server.contract import SERVICE
from memorystore_server.transport.dispatch import Call, Dispatcher
from memorystore_server.transport.failures import CallFailed

# The handlers take and return bytes; `transport/parsing.py` says why gRPC does not parse them.
_Context = grpc.aio.ServicerContext[bytes, bytes]


def service_handler(dispatcher: Dispatcher) -> grpc.GenericRpcHandler:
    handlers = {
        method.name: (_streaming if method.server_streaming else _unary)(dispatcher, method.name)
        for method in SERVICE.methods
    }
    return grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)


def _unary(dispatcher: Dispatcher, rpc: str) -> "grpc.RpcMethodHandler[bytes, bytes]":
    async def handle(request: bytes, context: _Context) -> bytes:
        call = Call("grpc", rpc, request, context.invocation_metadata)
        try:
            response: Message = await dispatcher.unary(call)
        except CallFailed as failure:
            await _abort(context, failure)
        return response.SerializeToString()

    return grpc.unary_unary_rpc_method_handler(handle)


def _streaming(dispatcher: Dispatcher, rpc: str) -> "grpc.RpcMethodHandler[bytes, bytes]":
    async def handle(request: bytes, context: _Context) -> None:
        call = Call("grpc", rpc, request, context.invocation_metadata)
        try:
            await dispatcher.stream(call, lambda event: context.write(event.SerializeToString()))
        except CallFailed as failure:
            await _abort(context, failure)

    return grpc.unary_stream_rpc_method_handler(handle)


async def _abort(context: _Context, failure: CallFailed) -> NoReturn:
    """End a call with the failure's status. Its reason goes into the standard `ErrorInfo`."""
    if failure.reason is None:
        await context.abort(failure.code, str(failure))
    status = status_pb2.Status(code=failure.code.value[0], message=str(failure))
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=failure.reason, domain="memorystore")
    )
    rich = rpc_status.to_status(status)
    await context.abort(rich.code, rich.details, rich.trailing_metadata)
