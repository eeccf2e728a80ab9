"""Keys, positions and heads as bytes, as MongoDB, Neo4j and Cassandra store them."""

import hashlib
import struct

from memorystore_server.engines.protocol import HeadRecord, Key, Position

# The numbers and the log, then the lengths of the tenant, the id and the owner.
_HEAD = struct.Struct(">qqqq16sHHH")


def digest(*names: str) -> bytes:
    """Return 32 bytes that stand for a list of names, such as a key."""
    encoded = [name.encode() for name in names]
    return hashlib.sha256(b"".join(len(name).to_bytes(4) + name for name in encoded)).digest()


def pack_position(position: Position) -> bytes:
    """Return bytes that sort as positions do."""
    return (position.active_time + 2**63).to_bytes(8) + position.log


def position_of(head: HeadRecord) -> bytes:
    return pack_position(Position(head.active_time, head.log))


def pack_head(head: HeadRecord) -> bytes:
    names = [name.encode() for name in (*head.key, head.owner)]
    numbers = head.version, head.floor, head.active_time, head.expire_time
    return b"".join([_HEAD.pack(*numbers, head.log, *map(len, names)), *names, head.data])


def unpack_head(packed: bytes) -> HeadRecord:
    version, floor, active_time, expire_time, log, *lengths = _HEAD.unpack_from(packed)
    names, start = [], _HEAD.size
    for length in lengths:
        names.append(packed[start : start + length].decode())
        start += length
    tenant, id_, owner = names
    key = Key(tenant, id_)
    return HeadRecord(key, version, log, floor, owner, active_time, expire_time, packed[start:])
