"""Repairs the native JSON in a window where Gemini would refuse it."""

import re
from collections.abc import Callable

from memorystore.v1.message_pb2 import (
    ROLE_DEVELOPER,
    Media,
)

from .. import media
from ..history import (
    Entry,
    History,
)
from ..jsontext import (
    Object,
    as_object,
    as_objects,
    edit,
    json_array,
    members,
    quote,
    quote_if_set,
)
from .reading import block_kind, get_field, key_in, read_media, stored_blocks

# Gemini requires the media type of a URL. If only its kind is known, the commonest type stands in.
_COMMONEST_TYPES = {"image/*": "image/jpeg", "audio/*": "audio/mpeg", "video/*": "video/mp4"}
# The URLs whose type Gemini knows without being told.
SELF_DESCRIBING_URL = re.compile(
    rf"{re.escape(media.GEMINI_FILES_URL)}|https://(?:(?:www\.|m\.)?youtube\.com|youtu\.be)/"
)


def _edit_blocks(entry: Entry, change: Callable[[Object, str], str | None]) -> str:
    """Return an entry's native JSON with each block passed through `change`. None removes it."""
    blocks = (change(*pair) for pair in stored_blocks(entry.item, entry.native))
    return edit(entry.native, parts=json_array(filter(None, blocks)))


def _edit_content(block: Object, text: str, **changes: str | None) -> str:
    """Return a block's JSON with some fields of its call, result or file changed."""
    key = key_in(block, str(block_kind(block)))
    return edit(text, **{key: edit(members(text)[key], **changes)})


def has_content(block: Object, kind: str) -> bool:
    """Tell whether a block is of some kind, and is one from which a part was read."""
    return block_kind(block) == kind and bool(as_object(get_field(block, kind)))


def relabel(entry: Entry) -> str:
    calls = ((call.id, call.name) for call in entry.calls)
    results = ((result.call_id, result.name) for result in entry.results)

    def relabel_block(block: Object, text: str) -> str:
        for kind, labels in ("functionCall", calls), ("functionResponse", results):
            if has_content(block, kind):
                id, name = next(labels)
                return _edit_content(block, text, id=quote_if_set(id), name=quote(name))
        return text

    return _edit_blocks(entry, relabel_block)


def repair_native(entry: Entry, history: History) -> None:
    """Gemini refuses roles other than "user" and "model", empty blocks, and URLs of no type."""
    blocks = as_objects(entry.item.get("parts"))
    if entry.role == ROLE_DEVELOPER:
        history.rebuild(entry, "`contents` has no role for instructions")
        return
    if all(map(_is_empty, blocks)):
        history.rebuild(entry, "it is empty")
        return
    if entry.item.get("role") in ("function", "tool"):
        history.amend(entry, edit(entry.native, role='"user"'), "results are sent as the user's")
    if any(map(_is_empty, blocks)):
        native = _edit_blocks(entry, lambda block, text: None if _is_empty(block) else text)
        history.amend(entry, native, "an empty part was removed")
    if any(map(_missing_type, blocks)):
        history.amend(entry, _edit_blocks(entry, _with_type), "a URL's media type was guessed")


def _is_empty(block: Object) -> bool:
    return not any(block.values())


def _missing_type(block: Object) -> str | None:
    """Return the media type to add to a block that holds a URL without one."""
    fields = as_object(get_field(block, "fileData"))
    if block_kind(block) != "fileData" or not fields or get_field(fields, "mimeType"):
        return None
    file = read_media(fields).media
    return None if SELF_DESCRIBING_URL.match(file.uri) else type_of_url(file)


def _with_type(block: Object, text: str) -> str:
    if not (kind := _missing_type(block)):
        return text
    key = key_in(as_object(get_field(block, "fileData")), "mimeType")
    return _edit_content(block, text, **{key: quote(kind)})


def type_of_url(file: Media) -> str:
    """Return the media type of a URL or, if it is unknown, the likeliest one."""
    kind = media.type_of(file)
    if kind and not kind.endswith("*"):
        return kind
    is_video = SELF_DESCRIBING_URL.match(file.uri) and media.public_url(file)
    return _COMMONEST_TYPES.get("video/*" if is_video else kind, media.PDF)
