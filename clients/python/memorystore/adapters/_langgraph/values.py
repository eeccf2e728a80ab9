"""Cuts the values of a graph's state into nodes, and puts them together again.

Lists, dicts, messages and LangGraph's own wrappers are cut, and so a long text is stored once
wherever it turns up: in the input, in a task's writes, in a `Send` and in the state. All else is a
leaf. Every byte of a user's data passes through the saver's serializer, which may encrypt it.

Serializing a long thread at every step would be slow, and an encrypting serializer gives other
bytes each time. So a value is first looked up by its fingerprint, which is its pickle. Unlike an
object's identity, that notices a message that was changed in place. Pickles never leave the
process.
"""

import copy
import io
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from langchain_core import messages as lc
from langgraph.checkpoint.serde import types as serde_types
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Overwrite, Send

from memorystore.adapters._langgraph import nodes
from memorystore.adapters._langgraph.nodes import Child, Fetch, NodeWriter

# A subclass of these may validate its content, so it is left whole.
_MESSAGES = {lc.AIMessage, lc.HumanMessage, lc.SystemMessage, lc.ToolMessage, lc.ChatMessage}
# For each class that is cut, the attribute that is taken out.
_CONTENT: dict[Any, str] = dict.fromkeys(_MESSAGES, "content") | {Send: "arg", Overwrite: "value"}
# This class is private. Should it go, a delta channel's snapshots are just stored whole.
if snapshot := getattr(serde_types, "_DeltaSnapshot", None):
    _CONTENT[snapshot] = "value"

_SCALARS = {type(None), bool, int, float}
_SHORT_TEXT = 80
# A list's item is left whole if its fingerprint is no longer than this.
_SMALL_ITEM_BYTES = 150


@dataclass
class Known:
    """What a process knows to be stored in one thread."""

    nodes: dict[Child, bytes] = field(default_factory=dict)
    # The child that stands for a value, by the value's fingerprint.
    children: dict[bytes, Child] = field(default_factory=dict)
    # The fingerprints of the messages that the serializer has loaded, from which to copy them.
    messages: dict[Child, bytes] = field(default_factory=dict)
    # About how much memory that takes.
    size: int = 0

    def add_nodes(self, stored: dict[Child, bytes]) -> None:
        self.nodes |= stored
        # Each node's data is usually held once more, in a fingerprint.
        self.size += sum(2 * len(node) + 300 for node in stored.values())

    def keep_only(self, live: set[Child]) -> None:
        stored, self.nodes, self.size = self.nodes, {}, 0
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
        # Like `Known.children`, for values whose nodes may not be stored yet.
        self._encoded: dict[bytes, Child] = {}

    def unstored_nodes(self) -> dict[Child, bytes]:
        stored = self._known.nodes
        return {child: node for child, node in self._writer.made.items() if child not in stored}

    def note_stored(self) -> None:
        """Call this once the `unstored_nodes` have been stored."""
        self._known.add_nodes(self.unstored_nodes())
        self._known.children |= self._encoded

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

    def encode_items(self, items: Iterable[Any]) -> list[Child]:
        return [self._remembered(item, self._encode_item) for item in items]

    def encode_list(self, items: list[Child]) -> Child:
        return self._writer.list(items)

    def _remembered(self, value: Any, encode: Callable[[Any, bytes], Child]) -> Child:
        if not (fingerprint := _fingerprint(value)):
            return encode(value, b"")
        child = self._known.children.get(fingerprint) or self._encoded.get(fingerprint)
        if child is None:
            child = self._encoded[fingerprint] = encode(value, fingerprint)
        return child

    def _encode_item(self, item: Any, fingerprint: bytes) -> Child:
        is_small = 0 < len(fingerprint) <= _SMALL_ITEM_BYTES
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
        known, made = self._known, self._writer.made
        while level := set(nodes.references_in(children)) - known.messages.keys() - made.keys():
            found = self._fetch(level)
            children = [child for each in level for child in nodes.children_of(found[each])]

    def items_of(self, child: Child) -> list[Child]:
        """Return the items of a list that was encoded with `encode_list`."""
        self.fetch_all([child])
        return nodes.items_of(self._node_of(child), self._node_of)

    def decode(self, child: Child) -> Any:
        """Return a new copy of a value. Its nodes must have been fetched."""
        if fingerprint := self._known.messages.get(child):
            return _message_from(fingerprint)
        node = self._node_of(child)
        kind = node[:1]
        if kind == nodes.LIST:
            return [self.decode(item) for item in nodes.items_of(node, self._node_of)]
        if kind == nodes.SHELL:
            rest, places, taken_out = nodes.fields_of(node)
            values = map(self.decode, nodes.items_of(self._node_of(taken_out), self._node_of))
            value = _filled(self.decode(rest), dict(zip(places, values, strict=True)))
            return self._remember(child, value) if type(value) in _CONTENT else value
        type_name, data = nodes.fields_of(node)
        if kind == nodes.LARGE_LEAF:
            pieces = nodes.items_of(self._node_of(data), self._node_of)
            data = b"".join(nodes.fields_of(self._node_of(piece))[0] for piece in pieces)
        return self._remember(child, self.serde.loads_typed((type_name, data)))

    def _remember(self, child: Child, value: Any) -> Any:
        if child not in self._writer.made and (fingerprint := _fingerprint(value)):
            self._known.children[fingerprint] = child
            if type(value) in _MESSAGES:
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


def _fingerprint(value: Any) -> bytes:
    """Return bytes that only equal values share, or none if the value cannot be pickled."""
    kind, buffer = type(value), io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # Otherwise the bytes would depend on which strings are the same object.
    with suppress(Exception):
        pickler.dump((kind, value.__dict__, value.model_extra) if kind in _MESSAGES else [value])
        data = buffer.getvalue()
        if kind in _MESSAGES or len(data) <= _SMALL_ITEM_BYTES:
            return data
        # Each version of a growing value is remembered, and must not take its whole size.
        return data[:_SMALL_ITEM_BYTES] + blake2b(data, digest_size=16).digest()
    return b""


def _message_from(fingerprint: bytes) -> lc.BaseMessage:
    kind, fields, extra = pickle.loads(fingerprint)
    message: lc.BaseMessage = kind.__new__(kind)
    message.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_extra__": extra,
            "__pydantic_fields_set__": set(fields),
            "__pydantic_private__": None,
        }
    )
    return message
