"""Reads records of state from MongoDB and Cassandra, whose queries cannot be limited in bytes.

A value below 32 KiB is stored in its record. A larger one is stored apart, split as if it were a
row with the sequence 0 (see `_row_parts.py`). So a query for some records returns a bounded amount.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple

from memorystore_server.engines._row_parts import PART_BYTES, Part, split_rows
from memorystore_server.engines.protocol import StateRecord, StateSpan


class Stored(NamedTuple):
    """A record as a query found it."""

    # Its value is empty if it is stored apart, or was not asked for.
    record: StateRecord
    # Fetches a value that is stored apart and was asked for.
    fetch_value: Callable[[], Awaitable[bytes]] | None = None


def is_stored_apart(size: int) -> bool:
    return size >= PART_BYTES


def parts_of(value: bytes) -> Iterator[Part]:
    return split_rows([(0, value)])


def _page_size(with_values: bool) -> int:
    return 128 if with_values else 1000


async def get_records(
    names: Sequence[bytes],
    max_bytes: int,
    with_values: bool,
    fetch: Callable[[Sequence[bytes]], Awaitable[list[Stored]]],
) -> list[StateRecord]:
    """Answer `StateStore.get`. `fetch` returns the records of some names, in any order."""

    async def found() -> AsyncIterator[Stored]:
        count = _page_size(with_values)
        for start in range(0, len(names), count):
            some = names[start : start + count]
            by_name = {each.record.name: each for each in await fetch(some)}
            for name in some:
                if name in by_name:
                    yield by_name[name]

    return await _taken(found(), max_bytes)


async def scan_records(
    span: StateSpan, fetch: Callable[[StateSpan], Awaitable[list[Stored]]]
) -> list[StateRecord]:
    """Answer `StateStore.scan`. `fetch` returns a span's records, and may ignore `max_bytes`."""

    async def found() -> AsyncIterator[Stored]:
        rest, count = span, _page_size(span.with_values)
        while rest.limit > 0 and rest.start < rest.stop:
            page = await fetch(rest._replace(limit=min(rest.limit, count)))
            for each in page:
                yield each
            if len(page) < count:
                return
            rest = rest.beyond(page[-1].record.name)._replace(limit=rest.limit - count)

    return await _taken(found(), span.max_bytes)


async def _taken(found: AsyncIterator[Stored], max_bytes: int) -> list[StateRecord]:
    records, size = [], 0
    async for record, fetch_value in found:
        records.append(record._replace(value=await fetch_value()) if fetch_value else record)
        if (size := size + records[-1].size) >= max_bytes:
            break
    return records
