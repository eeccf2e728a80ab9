"""Tells when a message was sent under the name of a format that it is not in."""

from collections.abc import Collection

from .jsontext import Object

# The types of block that tell the formats apart. A type that is not here may be a provider's
# newest, so it is never taken for a mistake.
_TELLING_TYPES = frozenset(
    {
        *("text", "image", "image_url", "document", "file", "thinking", "reasoning"),
        *("input_text", "output_text", "input_image", "input_file"),
        *("tool_use", "tool_result", "tool-call", "tool-result"),
    }
)
# The fields in which other formats' items, or frameworks' messages, hold their content.
_TELLING_KEYS = frozenset(
    {
        *("role", "content", "parts", "text", "call_id", "summary", "result", "data"),
        *("message", "messages", "choices", "candidates", "output", "outputs", "steps"),
    }
)


def has_foreign_fields(item: Object) -> bool:
    """Tell whether an item that its format does not recognise is another format's.

    If not, it may be a new type of item, or one that a framework has encrypted and will decrypt.
    """
    return not _TELLING_KEYS.isdisjoint(item)


def has_foreign_content(item: Object, key: str, own_types: Collection[str]) -> bool:
    """Tell whether a message holds its content in a way that only another format does.

    The format expects the content under `key`, in blocks that have one of `own_types` as their
    `type`. If that is empty, its blocks have no `type`. For example, the AI SDK's
    {"role": "user", "parts": [{"type": "text", "text": "Hi"}]} is foreign to Chat Completions,
    which has no `parts`, and to Gemini, whose parts have no `type`.
    """
    content = item.get(key)
    if not content:
        if "role" in item or key in item:
            return bool(item.get("parts") or item.get("content"))
        return has_foreign_fields(item)
    if own_types and not isinstance(item.get("role"), str):
        return True
    if not isinstance(content, list):
        return not (own_types and isinstance(content, str))
    for block in content:
        if not isinstance(block, dict):
            return True
        if not isinstance(kind := block.get("type"), str):
            if own_types:
                return True
        elif kind not in own_types and kind in _TELLING_TYPES:
            return True
    return False
