"""The nodes that values are stored as. This is a storage format, so kinds may only be added.

A node is one byte for its kind, and then its fields in MessagePack. A small node stands inside its
parent. Any other is stored by itself, and its parent holds a reference: "@" and its hash. A child
is either of the two.

A list is a tree, so that changing it writes only a few nodes. Its items are gathered into runs, and
those into runs of runs. Whether an item ends a run depends on that item alone. So appending,
editing or removing an item leaves all other runs as they were:

    items      a b c | d e | f g h | i j         The list's own node holds what is in no run yet:
    runs       --R1-- --R2-- --R3--              R4, R3, i and j.
               ------R4-----

A large leaf is a list of pieces of its bytes, and where a piece ends likewise depends only on the
bytes there. So an object that grows, such as a Pydantic model, shares most pieces with its past.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import pairwise
from typing import Any
from zlib import crc32

import ormsgpack

Child = bytes
# Returns the stored nodes of some references, by reference.
Fetch = Callable[[Iterable[Child]], Mapping[Child, bytes]]

REFERENCE = b"@"
# A value as LangGraph's serializer wrote it: [type, bytes].
LEAF = b"v"
# [children]. A child that is a run stands for that run's children.
LIST, RUN = b"l", b"r"
# A container with some of its values taken out: [the rest of it, their places, a list of them].
SHELL = b"s"
# A leaf in pieces: [its type, a list of the pieces]. A piece is [bytes].
LARGE_LEAF, PIECE = b"V", b"p"

_LARGEST_INLINE_BYTES = 96
_MEAN_RUN, _LONGEST_RUN = 8, 24
_TEXT_PIECE_BYTES = 1 << 20
_SHORTEST_PIECE_BYTES, _LONGEST_PIECE_BYTES = 128, 2048
# Each byte counts as a random bit, and a piece ends at these nine bits, so about every 512 bytes.
_BIT_OF_BYTE = bytes(blake2b(bytes([byte])).digest()[0] & 1 for byte in range(256))
_END_OF_PIECE = bytes([0, 0, 1, 0, 1, 1, 1, 0, 1])


def pack(kind: bytes, *fields: object) -> bytes:
    return kind + ormsgpack.packb(fields)


def fields_of(node: bytes) -> Any:
    return ormsgpack.unpackb(memoryview(node)[1:])


def children_of(node: bytes) -> list[Child]:
    kind = node[:1]
    if kind in (LIST, RUN):
        return list(fields_of(node)[0])
    if kind == LARGE_LEAF:
        return [fields_of(node)[1]]
    if kind == SHELL:
        shell, _, values = fields_of(node)
        return [shell, values]
    return []


def references_in(children: Iterable[Child]) -> Iterator[Child]:
    """Yield the references among some children, and those inside their inline nodes."""
    for child in children:
        if child.startswith(REFERENCE):
            yield child
        else:
            yield from references_in(children_of(child))


def reachable(roots: Iterable[Child], fetch: Fetch) -> set[Child]:
    """Return the references of all stored nodes that the roots need. It fetches level by level."""
    found: set[Child] = set()
    while level := set(references_in(roots)) - found:
        found |= level
        nodes = fetch(level)
        roots = [child for reference in level for child in children_of(nodes[reference])]
    return found


class NodeWriter:
    """Builds nodes. Those that must be stored by themselves are collected in `made`."""

    def __init__(self) -> None:
        self.made: dict[Child, bytes] = {}

    def child(self, kind: bytes, *fields: object) -> Child:
        node = pack(kind, *fields)
        if len(node) <= _LARGEST_INLINE_BYTES:
            return node
        reference = REFERENCE + blake2b(node, digest_size=16).digest()
        self.made[reference] = node
        return reference

    def leaf(self, type_name: str, data: bytes, *, is_text: bool) -> Child:
        """A text or an image seldom shares bytes with another, so it is cut only to fit a write."""
        size = _TEXT_PIECE_BYTES if is_text else _LONGEST_PIECE_BYTES
        if len(data) <= size:
            return self.child(LEAF, type_name, data)
        ends = range(size, len(data) + size, size) if is_text else _ends_of_pieces(data)
        pieces = [self.child(PIECE, data[start:end]) for start, end in pairwise([0, *ends])]
        return self.child(LARGE_LEAF, type_name, self.list(pieces))

    def list(self, items: list[Child]) -> Child:
        unfinished: list[Child] = []
        while items:
            runs, start = [], 0
            for end, item in enumerate(items, 1):
                length = end - start
                if length == _LONGEST_RUN or (length > 1 and not crc32(item) % _MEAN_RUN):
                    runs.append(self.child(RUN, items[start:end]))
                    start = end
            unfinished[:0] = items[start:]
            items = runs
        return self.child(LIST, unfinished)


def _ends_of_pieces(data: bytes) -> Iterator[int]:
    bits, end = data.translate(_BIT_OF_BYTE), 0
    while end < len(data):
        found = bits.find(_END_OF_PIECE, end + _SHORTEST_PIECE_BYTES, end + _LONGEST_PIECE_BYTES)
        end = found if found >= 0 else end + _LONGEST_PIECE_BYTES
        yield end


def items_of(node: bytes, resolve: Callable[[Child], bytes]) -> list[Child]:
    """Return the items of a list's node. `resolve` gives the node of a child."""
    items = []
    for child in fields_of(node)[0]:
        if (inner := resolve(child)).startswith(RUN):
            items += items_of(inner, resolve)
        else:
            items.append(child)
    return items
