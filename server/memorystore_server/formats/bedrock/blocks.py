"""Content blocks, of which Converse's messages and tool results consist.

A block is an object with one member, whose key says what it is: {"text": "Hi"} or {"image": {...}}.
"""

from dataclasses import dataclass, field
from typing import Any

from ..history import Entry
from ..jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    edit,
    elements,
    json_array,
    members,
    parse_stored,
    quote,
)

PROVIDER = "bedrock"
MEDIA_KINDS = ("image", "document", "video", "audio")


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """A block's key, the parsed value under that key, and the JSON of the whole block."""

    kind: str
    value: Any
    json: str

    @property
    def fields(self) -> Object:
        return as_object(self.value)

    @property
    def value_json(self) -> str:
        return members(self.json).get(self.kind, "")

    def member_json(self, key: str) -> str:
        """Return the JSON of one of the block's fields, or "" if it has none of that name."""
        return members(self.value_json)[key] if key in self.fields else ""

    def edited(self, **changes: str | None) -> "Block":
        """Return the block with some fields set to new JSON text, or removed if given None."""
        return block_of(self.kind, edit(self.value_json if self.fields else "{}", **changes))

    def inner(self) -> list["Block"]:
        """Return the blocks in a tool result."""
        return blocks_in(self.fields, self.value_json) if self.kind == "toolResult" else []


@dataclass(slots=True, eq=False)
class Draft:
    """An entry's blocks, while they are being fitted into a request."""

    entry: Entry
    blocks: list[Block]
    # The blocks of the entry's native JSON. If they all stay, that JSON goes out as it is.
    stored: list[Block] = field(default_factory=list)


def kinds_of(block: Object) -> list[str]:
    """Return the keys that a block sets. A valid block has one, though an SDK may add nulls."""
    return [key for key, value in block.items() if value is not None]


def blocks_in(holder: Object, text: str) -> list[Block]:
    """Return the blocks in the `content` of a message or a tool result, one for each set key."""
    if not (parsed := as_objects(holder.get("content"))):
        return []
    blocks = []
    for block, written in zip(parsed, elements(members(text)["content"]), strict=True):
        kinds = kinds_of(block)
        if len(block) == len(kinds) == 1:
            blocks.append(Block(kinds[0], block[kinds[0]], written))
        elif kinds:
            values = members(written)
            blocks += [block_of(kind, values[kind]) for kind in kinds]
    return blocks


def is_tidy(holder: Object, blocks: list[Block]) -> bool:
    """Tell whether each element of a message's or a result's `content` is exactly one block."""
    content = holder.get("content")
    return (
        isinstance(content, list)
        and len(content) == len(blocks)
        and all(isinstance(each, dict) and len(each) == 1 for each in content)
    )


def block_of(kind: str, value_json: str) -> Block:
    text = f"{{{quote(kind)}:{value_json}}}"
    return Block(kind, parse_stored(text)[kind], text)


def text_block(text: str) -> Block:
    return Block("text", text, f'{{"text":{quote(text)}}}')


def array_of(blocks: list[Block]) -> str:
    return json_array(block.json for block in blocks)


def is_hosted(kind: str, value: object) -> bool:
    """Tell whether a block of the model's is the call or the result of a tool that Bedrock runs.

    Nova's code interpreter is one. Its result is in the model's own message, with a `type`.
    """
    stated = as_text(as_object(value).get("type"))
    if kind == "toolUse":
        return stated == "server_tool_use"
    return kind == "toolResult" and bool(stated)


def is_call(block: Block) -> bool:
    """Tell whether a block of the model's is a call that the agent has to answer."""
    return block.kind == "toolUse" and not is_hosted(block.kind, block.value)
