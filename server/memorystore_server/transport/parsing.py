"""Parsing a request from its protobuf bytes.

gRPC could do this itself, but would answer a malformed request with INTERNAL, as if the server were
at fault. Here it becomes INVALID_ARGUMENT.
"""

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
    """Return a function that parses one type of request.

    Protobuf refuses messages that are nested too deeply. A chat message is stored with any fields
    that the server does not know, and a window holds it one level deeper than the request did. So
    a message nested right up to the limit could be stored but never read back. To refuse it, the
    request is parsed one level deeper too: as the only field of an envelope message.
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
    """Define `message Envelope { Request request = 1; }`, which is encoded as a `BytesValue` is."""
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
