"""Mends stored messages that the AI SDK refuses by themselves, whatever else the window holds.

The SDK expects each message to fit its schema. Messages do not when an older version wrote them,
when a program wrote null for a field that it should have left out, and when a `URL` or a `Buffer`
went through JSON. Blank texts pass the schema, but Anthropic and Bedrock refuse them.
"""

from collections.abc import Callable

from .. import media
from ..history import Entry, History
from ..jsontext import (
    Object,
    as_object,
    as_objects,
    as_text,
    edit,
    elements,
    json_array,
    json_object,
    members,
    parse_stored,
    quote,
    quote_if_set,
)
from .blocks import (
    CALL,
    OPTIONS_KEYS,
    REQUEST,
    RESPONSE,
    RESULT,
    amend_blocks,
    blocks_of,
    edited_blocks,
    with_options,
)
from .files import (
    SOURCE_KEYS,
    file_block,
    is_bare_source,
    is_reference,
    is_tagged_source,
    read_file,
)

_Check = Callable[[object], bool]


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_source(value: object) -> bool:
    return is_bare_source(value) or is_tagged_source(value)


def _is_output(value: object) -> bool:
    output = as_object(value)
    return as_text(output.get("type")) in _OUTPUTS and _is_valid(output, _OUTPUTS)


def _is_output_content(value: object) -> bool:
    return isinstance(value, list) and all(
        _is_valid(each, _IN_OUTPUT) for each in as_objects(value)
    )


# For each place that holds blocks, the types that it takes, each with its required fields. A
# field that may have any value has None for its check.
_Types = dict[str, dict[str, _Check | None]]
_TEXT: dict[str, _Check | None] = {"text": _is_text}
_FILE: dict[str, _Check | None] = {"data": _is_source, "mediaType": _is_text}
_TOOL: dict[str, _Check | None] = {"toolCallId": _is_text, "toolName": _is_text}
_IN_MESSAGE: dict[str, _Types] = {
    "user": {"text": _TEXT, "image": {"image": is_bare_source}, "file": _FILE},
    "assistant": {
        "text": _TEXT,
        "file": _FILE,
        "reasoning": _TEXT,
        "reasoning-file": _FILE,
        "custom": {"kind": _is_text},
        CALL: _TOOL | {"input": None},
        RESULT: _TOOL | {"output": _is_output},
        REQUEST: {"approvalId": _is_text, "toolCallId": _is_text},
    },
    "tool": {
        RESULT: _TOOL | {"output": _is_output},
        RESPONSE: {"approvalId": _is_text, "approved": lambda value: isinstance(value, bool)},
    },
}
_OUTPUTS: _Types = {
    "text": {"value": _is_text},
    "error-text": {"value": _is_text},
    "json": {"value": None},
    "error-json": {"value": None},
    "execution-denied": {},
    "content": {"value": _is_output_content},
}
_IN_OUTPUT: _Types = {
    "text": _TEXT,
    "custom": {},
    "file": _FILE | {"data": is_tagged_source},
    "file-data": _FILE | {"data": _is_text},
    "image-data": _FILE | {"data": _is_text},
    **{kind: {"url": _is_text} for kind in ("file-url", "image-url")},
    **{
        kind: {"fileId": lambda id: _is_text(id) or is_reference(id)}
        for kind in ("file-id", "image-file-id")
    },
    **{
        kind: {"providerReference": is_reference}
        for kind in ("file-reference", "image-file-reference")
    },
}
_OPTIONAL_FIELDS: dict[str, _Check] = {
    "providerOptions": lambda value: (
        isinstance(value, dict) and all(isinstance(each, dict) for each in value.values())
    ),
    "providerExecuted": lambda value: isinstance(value, bool),
    "mediaType": _is_text,
    "filename": _is_text,
    "reason": _is_text,
    "signature": _is_text,
    "isAutomatic": lambda value: isinstance(value, bool),
    "summary": lambda value: isinstance(value, bool),
}
# A model's result and a `UIMessage` have these blocks, which say nothing to a model.
_FOR_DISPLAY = ("source", "source-url", "source-document", "step-start")
# A type that is not here may be from a newer version than this module knows, so it is passed on.
_KNOWN_TYPES = frozenset({"", "redacted-reasoning", "tool-error", *_FOR_DISPLAY}).union(
    SOURCE_KEYS, *_IN_MESSAGE.values()
)


def _is_valid(block: Object, types: _Types) -> bool:
    if (required := types.get(kind := as_text(block.get("type")))) is None:
        return kind not in _KNOWN_TYPES
    return (
        all(key in block and (not check or check(block[key])) for key, check in required.items())
        and _has_valid_options(block)
        # The schema lets the signature of version 4 pass, but the SDK would not send it.
        and not (kind == "reasoning" and block.get("signature"))
    )


def _has_valid_options(holder: Object) -> bool:
    return (
        all(check(holder[key]) for key, check in _OPTIONAL_FIELDS.items() if key in holder)
        # Under another of its names, the SDK would ignore the options.
        and ("providerOptions" in holder or not any(map(holder.get, OPTIONS_KEYS)))
    )


def _is_valid_message(item: Object) -> bool:
    content = item.get("content")
    if isinstance(content, str):
        return item["role"] != "tool" and _has_valid_options(item)
    types = _IN_MESSAGE.get(item["role"], {})
    return (
        bool(types and isinstance(content, list))
        and _has_valid_options(item)
        and all(_is_valid(block, types) for block in as_objects(content))
    )


def fit_schema(entry: Entry, history: History) -> None:
    """Mend an entry whose native JSON has a known role, or else have it written from its parts."""
    item = entry.item
    if item["role"] in ("system", "developer"):
        # The SDK refuses a system message in `messages`, and some of its providers do too.
        role = "system" if entry is history.system else "user"
        if role != item["role"]:
            how = f"a {item['role']} message is written as a {role} message"
            history.amend(entry, edit(entry.native, role=quote(role)), how)
    if not entry.item.get("content") or all(map(_is_blank, blocks_of(entry.item))):
        history.rebuild(entry, "it is empty")
        return
    if not _is_valid_message(entry.item):
        how = "fields were brought into the form that the SDK's newest version takes"
        if not (mended := _mended_message(entry.item, entry.native)):
            history.rebuild(entry, "the SDK's schema refuses it")
            return
        history.amend(entry, mended, how)
    if any(map(_is_refused_text, blocks_of(entry.item))):
        amend_blocks(
            entry,
            history,
            lambda _, block, text: None if _is_refused_text(block) else text,
            "blank text was removed",
        )


def _is_blank(block: Object) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def _is_refused_text(block: Object) -> bool:
    """The SDK removes an empty text itself, and a blank one with options may carry a signature."""
    return _is_blank(block) and bool(block["text"]) and not block.get("providerOptions")


def _mended_message(item: Object, text: str) -> str | None:
    """Return a message's JSON in a form that the schema takes, or None if there is none."""
    types = _IN_MESSAGE.get(item["role"], {})

    def mended(_: str, block: Object, written: str) -> str | None:
        return written if not block or _is_valid(block, types) else _mended_block(block, written)

    result = text if isinstance(item["content"], str) else edited_blocks(item, text, mended)
    result = result and _with_valid_options(item, result)
    return result if result and _is_valid_message(parse_stored(result)) else None


def _with_valid_options(holder: Object, text: str) -> str:
    """Return JSON without the optional fields that are null, and with its options rightly named."""
    nulls = (key for key in _OPTIONAL_FIELDS if holder.get(key, "") is None)
    changes: dict[str, str | None] = dict.fromkeys(nulls)
    name = next((key for key in OPTIONS_KEYS if holder.get(key)), "providerOptions")
    if name != "providerOptions":
        changes |= {name: None, "providerOptions": members(text)[name]}
    return edit(text, **changes) if changes else text


def _mended_block(block: Object, text: str) -> str | None:
    kind = block.get("type")
    if kind in _FOR_DISPLAY:
        return None
    text = _with_valid_options(block, text)
    block, written = parse_stored(text), members(text)
    if kind in ("image", "file", "reasoning-file"):
        return _mended_file(block, text)
    if kind == "reasoning" and block.get("signature"):
        text = with_options("anthropic", block, text, signature=written["signature"])
        return edit(text, signature=None)
    if kind == "redacted-reasoning":
        text = with_options("anthropic", block, text, redactedData=written.get("data"))
        return edit(text, type='"reasoning"', text='""', data=None)
    if kind == CALL and "input" not in block:
        return edit(text, args=None, input=written.get("args", "{}"))
    if kind == RESULT:
        output = _mended_output(block, written)
        return edit(text, result=None, isError=None, experimental_content=None, output=output)
    return text


def _mended_file(block: Object, text: str) -> str:
    key = "image" if block["type"] == "image" else "data"
    file = read_file(block | {"type": "image" if key == "image" else "file"}).media
    source = members(text).get(key)
    if not (is_bare_source if key == "image" else _is_source)(block.get(key)):
        source = quote_if_set(file.uri or media.encode(file))
    return edit(text, mimeType=None, mediaType=quote_if_set(media.type_of(file)), **{key: source})


def _mended_output(result: Object, written: dict[str, str]) -> str:
    """Return the `output` for a result, which may have only a bare value or version 4's fields."""
    output = as_object(result.get("output"))
    if as_text(output.get("type")) in _OUTPUTS:
        text = _with_valid_options(output, written["output"])
        if output["type"] == "content" and isinstance(output.get("value"), list):
            return edit(text, value=_mended_content(output["value"], members(text)["value"]))
        if output["type"].endswith("text") and not _is_text(output.get("value", "")):
            return edit(text, type=quote(output["type"].replace("text", "json")))
        return text
    prefix = "error-" if result.get("isError") is True else ""
    if "output" not in result and (content := as_objects(result.get("experimental_content"))):
        # The type "content" cannot say that the tool failed. Without an output, the message is
        # written from its parts, which can.
        value = _mended_content(content, written["experimental_content"])
        return "null" if prefix else json_object(type='"content"', value=value)
    key = "output" if "output" in result else "result"
    kind = "text" if _is_text(result.get(key, "")) else "json"
    return json_object(type=quote(prefix + kind), value=written.get(key, '""'))


def _mended_content(content: object, text: str) -> str:
    blocks = []
    for block, written in zip(as_objects(content), elements(text), strict=True):
        if block and not _is_valid(block, _IN_OUTPUT):
            written = _with_valid_options(block, written)
            if as_text(block.get("type")) in SOURCE_KEYS:
                file = read_file(block).media
                if file.data or file.uri:
                    new = file_block(file, is_output=True)
                    written = edit(new, providerOptions=members(written).get("providerOptions"))
        blocks.append(written)
    return json_array(blocks)
