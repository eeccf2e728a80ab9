"""Cuts the values of a graph's state into nodes, and puts them together again.

Lists, dicts, messages and LangGraph's own wrappers are cut, and so a long text is stored once
wherever it turns up: in the input, in a task's writes, in a `Send` and in the state. All else is a
leaf. Every byte of a user's data passes through the saver's serializer, which may encrypt it.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.serde import types as serde_types
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Overwrite, Send

from memorystore.adapters._langgraph import fingerprints, nodes
from memorystore.adapters._langgraph.nodes import Child, Fetch, NodeWriter

# For each class that is cut, the attribute that is taken out.
_CONTENT: dict[Any, str] = dict.fromkeys(fingerprints.MESSAGES, "content")
_CONTENT |= {Send: "arg", Overwrite: "value"}
# This class is private. Should it go, a delta channel's snapshots are just stored whole.
if snapshot := getattr(serde_types, "_DeltaSnapshot", None):
    _CONTENT[snapshot] = "value"

_SCALARS = {type(None), bool, int, float}
_SHORT_TEXT = 80
_BLOCK_ITEMS = 16
_MOST_LISTS = 4


@dataclass
class Known:
    """What a process knows to be stored in one thread."""

    nodes: dict[Child, bytes] = field(default_factory=dict)
    # The child that stands for a value, by the value's fingerprint.
    children: dict[bytes, Child] = field(default_factory=dict)
    # The fingerprints of the messages that the serializer has loaded, from which to copy them.
    messages: dict[Child, bytes] = field(default_factory=dict)
    # A thread's messages change little from step to step, so the last write's work is reused. This
    # holds the children of each block of consecutive messages, by the block's fingerprint.
    blocks: dict[bytes, list[Child]] = field(default_factory=dict)
    # The items of the last write's long lists, by the child that stands for each list.
    lists: dict[Child, list[Child]] = field(default_factory=dict)
    # About how much memory that takes.
    size: int = 0

    def add_nodes(self, stored: dict[Child, bytes]) -> None:
        self.nodes |= stored
        # Each node's data is usually held twice more, in fingerprints.
        self.size += sum(3 * len(node) + 300 for node in stored.values())

    def keep_only(self, live: set[Child]) -> None:
        stored, self.nodes, self.size = self.nodes, {}, 0
        self.blocks = {key: block for key, block in self.blocks.items() if live.issuperset(block)}
        self.lists = {child: items for child, items in self.lists.items() if child in live}
        self.add_nodes({reference: stored[reference] for reference in live})
        self.children = {
            fingerprint: child
            for fingerprint, child in self.children.items()
            if child in live or live.issuperset(nodes.references_in([child]))
        }
        self.messages = {
            child: fingerprint
            for child, fingerprint in self.messages.items()
            if fingerprint in self.children
        }


class Codec:
    """Encodes and decodes values for one read or write of a thread.

    `fetch` adds the nodes that it is asked for to `known`.
    """

    def __init__(self, serde: SerializerProtocol, known: Known, fetch: Fetch) -> None:
        self.serde = serde
        self._known = known
        self._fetch = fetch
        self._writer = NodeWriter()
        # Like those of `Known`, for values whose nodes may not be stored yet.
        self._encoded: dict[bytes, Child] = {}
        self._blocks: dict[bytes, list[Child]] = {}
        self._lists: dict[Child, list[Child]] = {}
        # The checkpoint and the copy to the log both encode the list of messages, so the result is
        # kept under the list's `id()`. The list is kept too, or Python could reuse that id.
        self._encoded_items: dict[int, tuple[list[Any], list[Child]]] = {}

    def unstored_nodes(self) -> dict[Child, bytes]:
        stored = self._known.nodes
        return {child: node for child, node in self._writer.made.items() if child not in stored}

    def note_stored(self) -> None:
        """Call this once the `unstored_nodes` have been stored."""
        self._known.add_nodes(self.unstored_nodes())
        self._known.children |= self._encoded
        # These are copies, since this codec may go on to encode a write that then fails.
        self._known.blocks = dict(self._blocks) or self._known.blocks
        self._known.lists = dict(self._lists) or self._known.lists

    def encode(self, value: Any) -> Child:
        kind = type(value)
        if kind in _CONTENT:
            return self._remembered(value, self._encode_wrapper)
        if kind is list and not all(map(_is_plain, value)):
            return self.encode_list(self.encode_items(value))
        if kind is dict:
            places = [at for at, each in enumerate(value.values()) if not _is_plain(each)]
            if places:
                pairs = list(value.items())
                shell = value | dict.fromkeys(pairs[at][0] for at in places)
                return self._encode_shell(shell, places, [pairs[at][1] for at in places])
        if kind is tuple and (places := [at for at, v in enumerate(value) if not _is_plain(v)]):
            blanked = tuple(each if _is_plain(each) else None for each in value)
            return self._encode_shell(blanked, places, [value[at] for at in places])
        return self._remembered(value, self._encode_leaf)

    def encode_items(self, items: list[Any]) -> list[Child]:
        if id(items) in self._encoded_items:
            return self._encoded_items[id(items)][1]
        children: list[Child] = []
        for start in range(0, len(items), _BLOCK_ITEMS):
            block = items[start : start + _BLOCK_ITEMS]
            key = fingerprints.of_messages(block) if len(block) == _BLOCK_ITEMS else b""
            encoded = self._known.blocks.get(key) or [
                self._remembered(item, self._encode_item) for item in block
            ]
            if key:
                self._blocks[key] = encoded
            children += encoded
        self._encoded_items[id(items)] = items, children
        return children

    def encode_list(self, items: list[Child]) -> Child:
        if len(items) < _BLOCK_ITEMS:
            return self._writer.list(items)
        same = (each for each, its in (self._known.lists | self._lists).items() if its == items)
        child = next(same, None) or self._writer.list(items)
        if len(self._lists) < _MOST_LISTS:
            self._lists[child] = items
        return child

    def _remembered(self, value: Any, encode: Callable[[Any, bytes], Child]) -> Child:
        if not (fingerprint := fingerprints.of(value)):
            return encode(value, b"")
        child = self._known.children.get(fingerprint) or self._encoded.get(fingerprint)
        if child is None:
            child = self._encoded[fingerprint] = encode(value, fingerprint)
        return child

    def _encode_item(self, item: Any, fingerprint: bytes) -> Child:
        is_small = 0 < len(fingerprint) <= fingerprints.SMALL_BYTES
        return self._encode_leaf(item) if is_small else self.encode(item)

    def _encode_leaf(self, value: Any, _fingerprint: bytes = b"") -> Child:
        return self._writer.leaf(
            *self.serde.dumps_typed(value), is_text=type(value) in (str, bytes)
        )

    def _encode_wrapper(self, value: Any, _fingerprint: bytes) -> Child:
        name = _CONTENT[type(value)]
        if _is_plain(content := getattr(value, name)):
            return self._encode_leaf(value)
        return self._encode_shell(_filled(copy.copy(value), {name: ""}), [name], [content])

    def _encode_shell(self, shell: Any, places: list[Any], values: list[Any]) -> Child:
        rest = self._remembered(shell, self._encode_leaf)
        taken_out = self._writer.list([self.encode(value) for value in values])
        return self._writer.child(nodes.SHELL, rest, places, taken_out)

    def fetch_all(self, children: Iterable[Child]) -> None:
        """Fetch all that these children need, in as few calls as their trees have levels."""
        messages, lists, made = self._known.messages, self._known.lists, self._writer.made
        while level := {
            each
            for each in nodes.references_in(child for child in children if child not in lists)
            if not (each in messages or each in made)
        }:
            found = self._fetch(level)
            children = [child for each in level for child in nodes.children_of(found[each])]

    def items_of(self, child: Child) -> list[Child]:
        """Return the items of a list that was encoded with `encode_list`."""
        self.fetch_all([child])
        return self._items(child)

    def _items(self, child: Child) -> list[Child]:
        return self._known.lists.get(child) or nodes.items_of(self._node_of(child), self._node_of)

    def decode(self, child: Child) -> Any:
        """Return a new copy of a value. Its nodes must have been fetched."""
        if fingerprint := self._known.messages.get(child):
            return fingerprints.message_from(fingerprint)
        node = self._node_of(child)
        kind = node[:1]
        if kind == nodes.LIST:
            return [self.decode(item) for item in self._items(child)]
        if kind == nodes.SHELL:
            rest, places, taken_out = nodes.fields_of(node)
            values = map(self.decode, self._items(taken_out))
            value = _filled(self.decode(rest), dict(zip(places, values, strict=True)))
            return self._remember(child, value) if type(value) in _CONTENT else value
        type_name, data = nodes.fields_of(node)
        if kind == nodes.LARGE_LEAF:
            data = b"".join(nodes.fields_of(self._node_of(piece))[0] for piece in self._items(data))
        return self._remember(child, self.serde.loads_typed((type_name, data)))

    def _remember(self, child: Child, value: Any) -> Any:
        if child not in self._writer.made and (fingerprint := fingerprints.of(value)):
            self._known.children[fingerprint] = child
            if type(value) in fingerprints.MESSAGES:
                self._known.messages[child] = fingerprint
        return value

    def _node_of(self, child: Child) -> bytes:
        if not child.startswith(nodes.REFERENCE):
            return child
        return self._known.nodes.get(child) or self._writer.made[child]


def _is_plain(value: Any) -> bool:
    """Tell whether a value is too small to be worth a node of its own."""
    kind = type(value)
    if kind is str:
        return len(value) <= _SHORT_TEXT
    return kind in _SCALARS or (kind in (list, dict) and not value)


def _filled(shell: Any, values: dict[Any, Any]) -> Any:
    """Put values into a container, by position or by the name of an attribute.

    The serializer decides what a shell comes back as. A tuple may be a list, and an object of a
    class that it does not trust may be a dict.
    """
    if isinstance(shell, dict):
        keys = list(shell)
        return shell | {keys[at] if isinstance(at, int) else at: v for at, v in values.items()}
    if hasattr(shell, "_replace"):
        return shell._replace(**values)
    if isinstance(shell, list | tuple):
        return type(shell)(values.get(at, each) for at, each in enumerate(shell))
    for name, value in values.items():
        object.__setattr__(shell, name, value)
    return shell
