"""How a message is stored: a fixed header, then its protobuf bytes.

The header holds what windows and trimming need to know, so that they parse no message.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.engines.protocol import Row

STARTS_TURN = 1
IS_ASSISTANT = 2
HAS_CALLS = 4
HAS_RESULTS = 8
HAS_REASONING = 16

_HEADER = struct.Struct("<BIIq")
HEADER_BYTES = _HEADER.size


class Entry(NamedTuple):
    """A stored message, not yet parsed."""

    sequence: int
    flags: int
    tokens: int
    # Random. It tells this message from one that had its sequence before a restore from backup.
    stamp: int
    # The server's time of the write that added it, or last edited it.
    written: int
    body: bytes

    def message(self) -> ChatMessage:
        return ChatMessage.FromString(self.body)

    def row(self) -> Row:
        return self[0], _HEADER.pack(*self[1:5]) + self[5]


def entries_of(rows: Iterable[Row]) -> list[Entry]:
    unpack, new = _HEADER.unpack_from, tuple.__new__  # Twice as fast as Entry's own constructor.
    return [new(Entry, (sequence, *unpack(data), data[HEADER_BYTES:])) for sequence, data in rows]
