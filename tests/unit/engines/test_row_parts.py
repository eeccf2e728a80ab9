"""Rows that are split into parts are read back whole, wherever the page boundaries fall."""

import random

import pytest

from memorystore_server.engines._row_parts import PAGE_PARTS, PART_BYTES, read_rows, split_rows
from memorystore_server.engines.protocol import MAX_SEQUENCE, Span

SIZES = [0, 1, 100, PART_BYTES - 1, PART_BYTES, PART_BYTES + 1, 3 * PART_BYTES]


def fetcher(rows, newest_first, fetched):
    """Return a `fetch` function for `read_rows` that records the parts it returns in `fetched`."""
    parts = sorted(split_rows(rows), reverse=newest_first)

    async def fetch(key_range, count):
        page = [part for part in parts if key_range.low <= part[0] <= key_range.high][:count]
        fetched.extend(page)
        return page

    return fetch


@pytest.mark.parametrize("seed", range(20))
async def test_a_span_gives_the_rows_that_the_protocol_names(seed):
    rng = random.Random(seed)
    sequences = sorted(rng.sample(range(1, 400), 300))
    rows = [(each, rng.randbytes(rng.choice(SIZES))) for each in sequences]
    for _ in range(10):
        floor = rng.choice([0, 1, 50])
        span = Span(
            after=rng.choice([0, 20, 200]),
            through=rng.choice([10, 300, MAX_SEQUENCE]),
            limit=rng.choice([1, 2, 7, 1000]),
            max_bytes=rng.choice([1, 10 * PART_BYTES, 2**30]),
            newest_first=rng.random() < 0.5,
        )
        expected, size = [], 0
        for sequence, data in sorted(rows, reverse=span.newest_first):
            is_full = len(expected) == span.limit or size >= span.max_bytes
            if max(span.after, floor - 1) < sequence <= span.through and not is_full:
                expected.append((sequence, data))
                size += len(data)
        assert await read_rows(span, floor, fetcher(rows, span.newest_first, [])) == expected


async def test_at_most_one_page_is_fetched_beyond_the_bytes_asked_for():
    rows = [(sequence, bytes(8 * PART_BYTES)) for sequence in range(1, 101)]
    fetched = []
    span = Span(0, MAX_SEQUENCE, limit=1000, max_bytes=1)
    assert await read_rows(span, 0, fetcher(rows, False, fetched)) == rows[:1]
    assert len(fetched) == PAGE_PARTS
