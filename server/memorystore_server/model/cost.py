"""Tells whether messages are small enough to be worked on in the event loop.

Size alone does not say what a message costs. Copying a megabyte of prose takes a millisecond, but a
megabyte of one-letter parts holds 200,000 of them, and Python spends seconds on those. The parts
cannot be counted without parsing them. So this module counts bytes that stand in for them.
"""

from collections.abc import Iterable

# This much takes a few milliseconds to admit or to render.
SMALL_COST = 512 << 10

# The encoding of every part holds one of the first four bytes, as a tag or a length, and every JSON
# object opens with the fifth. Text and media hold them too, which only makes the estimate higher.
_MARKS = b"\x00\x0a\x12\x1a{"
_COST_OF_MARK = 160
# A JSON value that is not an object costs less, and is followed by a comma.
_COST_OF_COMMA = 16


def cost_of(chunks: Iterable[bytes]) -> int:
    """Estimate the work on some encoded messages, in bytes of plain text that take as long."""
    chunks = list(chunks)
    if (size := sum(map(len, chunks))) > SMALL_COST:
        return size  # It is not small, and counting would itself take long.
    data = b"".join(chunks)
    marks = size - len(data.translate(None, _MARKS))
    return size + marks * _COST_OF_MARK + data.count(b",") * _COST_OF_COMMA


def is_small(chunks: Iterable[bytes]) -> bool:
    return cost_of(chunks) <= SMALL_COST
