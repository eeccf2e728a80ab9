"""The parts that the first release read from native JSON, where they differ from today's.

A write or an import is refused if its parts disagree with its native JSON. But messages that the
first release stored come back through edits and exports, with the parts that it gave them. So those
parts are accepted too, and a window reads such a message again.

The first release did not know the other formats, and kept whatever parts a caller sent with them.
So a caller's own parts are still kept there.

Whoever changes what one of these four formats reads must undo the change here. The tests in
tests/release/test_readers.py compare this module with the release itself.
"""

from memorystore.v1.message_pb2 import Part

from . import openai_chat
from .jsontext import Object, as_object, as_objects, as_text
from .openai_chat.reading import read_call
from .registry import FORMATS

FORMAT_NAMES = frozenset({"openai.chat", "openai.responses", "anthropic", "gemini"})


def parts_of(format: str, item: Object, text: str) -> list[Part]:
    """Return the parts that the first release read from an item. It unpacked no whole response."""
    source = FORMATS[format]
    if format not in FORMAT_NAMES or not source.role_of(item):
        return []
    if format == "openai.chat":
        return _chat_parts(item, text)
    parts = source.read(_without_later_blocks(item) if format == "anthropic" else item, text)
    for part in parts:
        if part.HasField("tool_call"):
            part.tool_call.is_async = False
        elif part.HasField("tool_result"):
            part.tool_result.is_running = False
    return parts


def _chat_parts(item: Object, text: str) -> list[Part]:
    """The release knew fewer forms of reasoning, and took any `function_call` for a call."""
    known = item | {"reasoning_details": None, "thinking_blocks": None}
    known |= {"tool_calls": None, "function_call": None}
    if isinstance(item.get("content"), list):
        blocks = as_objects(item["content"])
        known["content"] = [block for block in blocks if block.get("type") != "thinking"]
    parts = openai_chat.read(known, text)
    if item["role"] == "assistant":
        calls = as_objects(item.get("tool_calls"))
        if as_object(item.get("function_call")):
            calls.append({"function": item["function_call"]})
        # Without a call's text, arguments that are an object are not read.
        parts += [read_call(call, "") for call in calls]
    return parts


def _without_later_blocks(holder: Object) -> Object:
    """Blank what the release did not read in an Anthropic message or tool result.

    That is search results, and the content of a document that consists of blocks.
    """
    if not isinstance(holder.get("content"), list):
        return holder
    blocks = []
    for block in as_objects(holder["content"]):
        source = as_object(block.get("source"))
        if as_text(block.get("type")) == "search_result":
            block = {}
        elif source.get("type") == "content":
            block = block | {"source": source | {"type": None}}
        blocks.append(_without_later_blocks(block))
    return holder | {"content": blocks}
