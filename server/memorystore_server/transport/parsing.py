"""Requests from bytes. gRPC would answer INTERNAL to a bad one if it did the parsing."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue

from memorystore_server.errors import invalid


def parser_of(request: Descriptor) -> Callable[[bytes], Any]:
    """Return a parser that reads a request as a field of another message.

    Unknown fields are stored, and lie one level deeper in a response than in their request. One
    that is nested right up to protobuf's limit would make its conversation unreadable.
    """
    envelope = _envelope_of(request)

    def parse(data: bytes) -> Any:
        try:
            return envelope.FromString(BytesValue(value=data).SerializeToString()).request
        except DecodeError:
            raise invalid(
                f"the request is not a valid {request.name}; "
                "its strings must be UTF-8, and its parts not nested without end"
            ) from None

    return parse


@cache
def _envelope_of(request: Descriptor) -> Any:
    """Return a message type that on the wire is a `BytesValue` holding the request."""
    file = FileDescriptorProto(
        name=f"memorystore/envelopes/{request.name}.proto",
        package="memorystore.envelopes",
        dependency=[request.file.name],
        syntax="proto3",
    )
    file.message_type.add(name=request.name).field.add(
        name="request",
        number=1,
        type=FieldDescriptorProto.TYPE_MESSAGE,
        type_name=f".{request.full_name}",
    )
    added = request.file.pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(added.message_types_by_name[request.name])
