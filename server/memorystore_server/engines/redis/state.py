"""Redis's `StateStore`, which runs the script `READ_STATE`."""

from collections.abc import Callable, Sequence

from memorystore_server.engines._packing import unpack_head
from memorystore_server.engines.protocol import Key, StateReading, StateRecord, StateSpan
from memorystore_server.engines.redis import scripts
from memorystore_server.engines.redis.connection import Argument, Connection
from memorystore_server.errors import DataDamaged


def state_keys(hash_key: str) -> list[str]:
    """Return the keys of a conversation's state: its set of names and its hash of records."""
    return [f"{hash_key}:names", f"{hash_key}:state"]


class RedisStateStore:
    """`hash_key_of` gives the key of a conversation's own hash."""

    def __init__(self, connection: Connection, hash_key_of: Callable[[Key], str]) -> None:
        self._connection = connection
        self._hash_key_of = hash_key_of

    async def get(
        self, key: Key, names: Sequence[bytes], max_bytes: int, *, with_values: bool = True
    ) -> StateReading:
        return await self._read(key, max_bytes, int(with_values), "get", *names)

    async def scan(self, key: Key, span: StateSpan) -> StateReading:
        low, high = b"[" + span.start, b"(" + span.stop
        query = ("ZREVRANGEBYLEX", high, low) if span.descending else ("ZRANGEBYLEX", low, high)
        return await self._read(key, span.max_bytes, int(span.with_values), *query, span.limit)

    async def _read(self, key: Key, *arguments: Argument) -> StateReading:
        hash_key = self._hash_key_of(key)
        keys = [hash_key, *state_keys(hash_key)]
        head, is_whole, records = await self._connection.read(scripts.READ_STATE, keys, *arguments)
        if head is None:
            return StateReading(None, [])
        if not is_whole:
            raise DataDamaged("some of its state is missing")
        return StateReading(unpack_head(head), [StateRecord(*each) for each in records])
