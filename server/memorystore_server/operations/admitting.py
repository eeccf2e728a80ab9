"""Admits the messages of a request: in the event loop if it is small, and else in a helper."""

import asyncio
from collections.abc import Sequence

from memorystore.v1 import memory_store_pb2 as api
from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.config import Config
from memorystore_server.formats import Completion
from memorystore_server.model.access import Caller
from memorystore_server.model.admission import Admitted, admit, admit_all
from memorystore_server.model.cost import TINY_BYTES, is_huge, is_small
from memorystore_server.model.validation import check_entry_count
from memorystore_server.store.store import Store

Request = api.AppendMessagesRequest | api.ReplaceMessagesRequest | api.UpdateMessageRequest
# An `Admitted` as plain values, which are quick to unpickle. The first is the encoded message, or
# empty if admission has left the message as it was.
_Packed = tuple[bytes, int, int, bool, tuple[bool, ...]]

_UNPACKED_AT_ONCE = 128


async def admit_request(
    store: Store, caller: Caller, request: Request, size: int
) -> list[Admitted]:
    """Admit the `messages`, or the one `message`, of a request that is encoded in `size` bytes."""
    if size <= TINY_BYTES or is_small([data := request.SerializeToString()]):
        return _admit(request, store.config)
    packed = await store.helpers.call(
        caller, _admit_encoded, type(request), data, store.config, is_huge=is_huge(data)
    )
    del data
    admitted, messages = [], _messages_of(request)
    for at, (body, flags, tokens, has_own_time, completion) in enumerate(packed):
        if at % _UNPACKED_AT_ONCE == 0 or len(body) > TINY_BYTES:
            await asyncio.sleep(0)
        message = ChatMessage.FromString(body) if body else messages[at]
        admitted.append(Admitted(message, flags, tokens, has_own_time, Completion(*completion)))
    return admitted


def _admit(request: Request, config: Config) -> list[Admitted]:
    if isinstance(request, api.UpdateMessageRequest):
        return [admit(request.message, config)]
    return admit_all(request.messages, config)


def _admit_encoded(kind: type[Request], data: bytes, config: Config) -> list[_Packed]:
    packed, part_count = [], 0
    for message, flags, tokens, has_own_time, completion in _admit(kind.FromString(data), config):
        body = b""
        if message.HasField("native"):
            # The parts that were read from native JSON count as if the caller had sent them.
            part_count += sum(1 + len(part.tool_result.parts) for part in message.parts)
            check_entry_count(part_count, config.max_write_parts)
            body = message.SerializeToString()
        packed.append((body, flags, tokens, has_own_time, tuple(completion)))
    return packed


def _messages_of(request: Request) -> Sequence[ChatMessage]:
    return [request.message] if isinstance(request, api.UpdateMessageRequest) else request.messages
