"""Rows cut into parts of bounded size, for MongoDB and Cassandra.

These databases page by count. With parts, a count also bounds the bytes of an answer, and a row
may be larger than a document. A part's place is its row's sequence and then its own number, as
bytes that sort. Only the last part of a row is shorter than PART_BYTES, and it may be empty.
"""

import struct
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from memorystore_server.engines.protocol import Row, Span

PART_BYTES = 32 * 1024
PAGE_PARTS = 256

_PLACE = struct.Struct(">QI")

# A place and the bytes there.
Part = tuple[bytes, bytes]


class Places(NamedTuple):
    """A range that includes both ends."""

    low: bytes
    high: bytes


def places(first: int, last: int, *, from_part: int = 0) -> Places:
    """Return the range that holds the rows from `first` to `last`."""
    return Places(_PLACE.pack(first, from_part), _PLACE.pack(last, 2**32 - 1))


def part_count(data: bytes) -> int:
    return len(data) // PART_BYTES + 1


def split(rows: Iterable[Row]) -> Iterator[Part]:
    for sequence, data in rows:
        for number in range(part_count(data)):
            start = number * PART_BYTES
            yield _PLACE.pack(sequence, number), data[start : start + PART_BYTES]


async def take_rows(
    span: Span,
    floor: int,
    fetch: Callable[[Places, int], Awaitable[list[Part]]],
    first_page: int | None = None,
) -> list[Row]:
    """Take a span's rows. `fetch` gives so many parts of a range, in the span's direction."""
    first = max(span.after + 1, floor, 0)
    if first > span.through or span.limit <= 0:
        return []
    low, high = places(first, span.through)
    rows: list[Row] = []
    pieces: list[bytes] = []
    size = 0
    count = first_page or min(span.limit, PAGE_PARTS)
    while True:
        page = await fetch(Places(low, high), count)
        for place, data in page:
            sequence, number = _PLACE.unpack(place)
            pieces.append(data)
            if number == 0 if span.newest_first else len(data) < PART_BYTES:
                row = b"".join(pieces[::-1] if span.newest_first else pieces)
                pieces.clear()
                rows.append((sequence, row))
                size += len(row)
                if len(rows) == span.limit or size >= span.max_bytes:
                    return rows
        if len(page) < count or place == (low if span.newest_first else high):
            return rows
        if span.newest_first:
            high = (int.from_bytes(place) - 1).to_bytes(_PLACE.size)
        else:
            low = (int.from_bytes(place) + 1).to_bytes(_PLACE.size)
        count = PAGE_PARTS
