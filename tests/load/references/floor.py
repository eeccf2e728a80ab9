"""The floor: handlers that do nothing, on the server's own gRPC stack. Usage: floor HOST:PORT"""

import gc
import sys

import grpc
import uvloop

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1 import memory_store_pb2_grpc as stubs
from memorystore_server.transport.grpc.reflection import enable_reflection


class Floor(stubs.MemoryStoreServicer):
    async def AppendMessages(self, request, context):
        return api.AppendMessagesResponse()

    async def GetWindow(self, request, context):
        return api.GetWindowResponse()


async def serve(address):
    server = grpc.aio.server()
    stubs.add_MemoryStoreServicer_to_server(Floor(), server)
    enable_reflection(server, "memorystore.v1.MemoryStore")
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    gc.freeze()
    uvloop.run(serve(sys.argv[1]))
