"""Answers every call with the bytes that a real server gave to the first of its kind.

It shows what gRPC and ghz take for answers of real size. Usage: replay HOST:PORT REAL_HOST:PORT
"""

import gc
import sys

import grpc
import uvloop

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.transport.grpc.reflection import enable_reflection

SERVICE = api.DESCRIPTOR.services_by_name["MemoryStore"].full_name


def replaying(ask):
    answers = []

    async def handle(request, context):
        if not answers:
            answers.append(await ask(request))
        return answers[0]

    return grpc.unary_unary_rpc_method_handler(handle)


async def serve(address, real_address):
    server, real = grpc.aio.server(), grpc.aio.insecure_channel(real_address)
    handlers = {
        method: replaying(real.unary_unary(f"/{SERVICE}/{method}"))
        for method in ("AppendMessages", "GetWindow")
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    enable_reflection(server, SERVICE)
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    gc.freeze()
    uvloop.run(serve(*sys.argv[1:]))
