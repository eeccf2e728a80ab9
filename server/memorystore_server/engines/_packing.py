"""Byte encodings of keys, listing positions and heads.

The Redis, MongoDB, Neo4j and Cassandra engines store these bytes, so changing an encoding changes
their storage format.
"""

import hashlib
import struct

from memorystore_server.engines.protocol import HeadRecord, Key, Position
from memorystore_server.errors import DataDamaged

# The fixed-size start of a packed head: version, floor, active time, expire time, log id, and the
# byte lengths of the tenant, the conversation id and the owner.
_HEAD_PREFIX = struct.Struct(">qqqq16sHHH")


def digest(*names: str) -> bytes:
    """Hash a list of names, such as a tenant and a conversation id, to a 32-byte database key.

    Each name is prefixed with its length, so ("ab", "c") and ("a", "bc") hash differently.
    """
    encoded = [name.encode() for name in names]
    return hashlib.sha256(b"".join(len(name).to_bytes(4) + name for name in encoded)).digest()


def pack_position(position: Position) -> bytes:
    """Encode a listing position as 24 bytes whose byte order is the order of the positions."""
    # Adding 2**63 makes the signed time unsigned, so that negative times sort first.
    return (position.active_time + 2**63).to_bytes(8) + position.log


def packed_position_of(head: HeadRecord) -> bytes:
    return pack_position(Position(head.active_time, head.log))


def pack_head(head: HeadRecord) -> bytes:
    """Encode a head as `_HEAD_PREFIX`, then the tenant, id and owner in UTF-8, then `data`."""
    names = [name.encode() for name in (*head.key, head.owner)]
    numbers = head.version, head.floor, head.active_time, head.expire_time
    return b"".join([_HEAD_PREFIX.pack(*numbers, head.log, *map(len, names)), *names, head.data])


def unpack_head(packed: bytes) -> HeadRecord:
    """Decode a head, or raise `DataDamaged` if the bytes do not even tell whose it is."""
    try:
        version, floor, active, expire, log_id, *lengths = _HEAD_PREFIX.unpack_from(packed)
        names, start = [], _HEAD_PREFIX.size
        for length in lengths:
            names.append(packed[start : start + length].decode())
            start += length
    except (struct.error, UnicodeDecodeError):
        raise DataDamaged("its head cannot be parsed") from None
    if start > len(packed):
        raise DataDamaged("its head is incomplete")
    tenant, id_, owner = names
    key = Key(tenant, id_)
    return HeadRecord(key, version, log_id, floor, owner, active, expire, packed[start:])
