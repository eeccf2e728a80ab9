"""The steps and content blocks of Google's Interactions API, and its older shapes as steps.

Until May 2026 the API took a list of turns, and a turn's blocks included its thoughts, calls and
results. It now refuses turns, and each of those blocks is a step of its own with the same fields:

    {"role": "model", "content": [{"type": "thought", ...}, {"type": "text", "text": "Hi"}]}

    {"type": "thought", ...}, {"type": "model_output", "content": [{"type": "text", "text": "Hi"}]}
"""

from collections.abc import Iterable
from itertools import groupby

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_SYSTEM,
    ROLE_USER,
    Part,
    Role,
)

from .. import media
from ..jsontext import (
    Object,
    as_objects,
    as_text,
    elements,
    json_array,
    json_object,
    members,
    quote,
)

MEDIA_TYPES = ("image", "audio", "video", "document")
CONTENT_TYPES = ("text", *MEDIA_TYPES)
# The steps that hold content blocks, and the steps that the model does not write.
MESSAGE_STEPS = ("user_input", "model_output", "system_input")
INPUT_STEPS = ("user_input", "system_input", "function_result")
# A turn is the user's or the model's. One with another role is malformed, but its text is read.
_TURN_ROLES = {
    "user": ROLE_USER,
    "model": ROLE_ASSISTANT,
    "assistant": ROLE_ASSISTANT,
    "system": ROLE_SYSTEM,
    "developer": ROLE_DEVELOPER,
}

# A step or a block, parsed and as JSON text.
Piece = tuple[Object, str]


def type_of(piece: Object) -> str:
    return as_text(piece.get("type"))


def turn_role(item: Object) -> Role | None:
    """Return the role of a turn, or None if the item is not one."""
    return _TURN_ROLES.get(as_text(item.get("role"))) if type_of(item) in ("", "message") else None


def pieces(holder: Object, text: str, key: str) -> list[Piece]:
    """Return the elements of the list under `key`, or none if there is no such list."""
    if not (parsed := as_objects(holder.get(key))):
        return []
    return list(zip(parsed, elements(members(text)[key]), strict=True))


def text_block(text: str) -> Piece:
    return {"type": "text", "text": text}, f'{{"type":"text","text":{quote(text)}}}'


def message_step(kind: str, blocks: list[Piece]) -> Piece:
    text = json_object(type=quote(kind), content=json_array(written for _, written in blocks))
    return {"type": kind, "content": [block for block, _ in blocks]}, text


def steps_in(item: Object, text: str) -> list[Piece]:
    """Return an item as steps of the present API. Such a step is returned as it is."""
    kind, content = type_of(item), item.get("content")
    if kind in CONTENT_TYPES:
        return [message_step("user_input", [(item, text)])]
    if role := turn_role(item):
        kind = "model_output" if role == ROLE_ASSISTANT else "user_input"
    elif kind not in MESSAGE_STEPS or not (
        isinstance(content, str) or any(map(_is_step, as_objects(content)))
    ):
        return [(item, text)]
    blocks = [text_block(content)] if isinstance(content, str) else pieces(item, text, "content")
    return steps_from_blocks(blocks, kind) or [message_step(kind, [])]


def steps_from_blocks(blocks: Iterable[Piece], kind: str) -> list[Piece]:
    """Make a step of each thought, call and result, and one of `kind` of each run of content."""
    steps: list[Piece] = []
    for are_steps, group in groupby(blocks, lambda block: _is_step(block[0])):
        run = list(group)
        steps += run if are_steps else [message_step(kind, run)]
    return steps


def _is_step(block: Object) -> bool:
    kind = type_of(block)
    # A `tool_result` and a `search_result` are Anthropic's blocks.
    is_tool = kind.endswith(("_call", "_result")) and kind not in ("tool_result", "search_result")
    return is_tool or kind == "thought"


def is_block_list(result: object) -> bool:
    """Tell whether a function's result is a list of blocks, and not a list of the tool's own data.

    For example, [{"type": "sedan"}] is data.
    """
    if not isinstance(result, list):
        return False
    kinds = {type_of(block) for block in as_objects(result)}
    return not kinds or ("" not in kinds and not kinds.isdisjoint((*CONTENT_TYPES, "function")))


def read_media(block: Object) -> Part:
    kind = "" if block["type"] == "document" else f"{block['type']}/*"
    return media.media_part(
        as_text(block.get("mime_type")) or kind,
        name=block.get("name"),
        encoded=block.get("data"),
        url=block.get("uri"),
    )
