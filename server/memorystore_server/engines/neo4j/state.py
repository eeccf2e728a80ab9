"""Neo4j's `StateStore`, and the parameters that the commit query takes for state."""

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from memorystore_server.engines._packing import unpack_head
from memorystore_server.engines.neo4j.queries import Queries, key_parameters
from memorystore_server.engines.protocol import Change, Key, StateReading, StateRecord, StateSpan


class Neo4jStateStore:
    """`run` takes a query and its parameters, and returns its rows."""

    def __init__(self, run: Callable[..., Awaitable[list[list[Any]]]], queries: Queries) -> None:
        self._run = run
        self._queries = queries

    async def get(
        self, key: Key, names: Sequence[bytes], max_bytes: int, *, with_values: bool = True
    ) -> StateReading:
        wanted = [name.hex() for name in names]
        return await self._read(
            self._queries.get_state, key, names=wanted, max_bytes=max_bytes, with_values=with_values
        )

    async def scan(self, key: Key, span: StateSpan) -> StateReading:
        queries = self._queries
        return await self._read(
            queries.scan_state_down if span.descending else queries.scan_state_up,
            key,
            start=span.start.hex(),
            stop=span.stop.hex(),
            limit=span.limit,
            max_bytes=span.max_bytes,
            with_values=span.with_values,
        )

    async def _read(self, query: str, key: Key, **parameters: object) -> StateReading:
        [[packed, found]] = await self._run(query, **key_parameters(key), **parameters)
        return StateReading(
            unpack_head(packed) if packed else None,
            [StateRecord(bytes.fromhex(name), tag, value or b"") for name, tag, value in found],
        )


def state_parameters(change: Change) -> dict[str, object]:
    return {
        "discards_state": change.discards_state,
        "spare_log": os.urandom(16).hex(),
        "cleared": [(first.hex(), last.hex()) for first, last in change.cleared_state()],
        "records": [
            {"name": each.name.hex(), "tag": each.tag, "size": each.size, "value": each.value}
            for each in change.written_state
        ],
    }
