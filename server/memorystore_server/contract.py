"""The service that `proto/memorystore/v1/memory_store.proto` defines.

Handlers and metrics are built from this descriptor, so neither keeps its own list of the RPCs.
"""

from memorystore.v1 import memory_store_pb2

SERVICE = memory_store_pb2.DESCRIPTOR.services_by_name["MemoryStore"]
