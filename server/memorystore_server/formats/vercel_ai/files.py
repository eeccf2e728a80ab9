"""Converts between `Media` and the many ways in which the AI SDK holds a file.

The SDK's own objects do not survive `JSON.stringify`. A `URL` becomes a string, a `Buffer` becomes
{"type": "Buffer", "data": [137, 80]}, and a `Uint8Array` becomes {"0": 137, "1": 80}. Those are
read too. An `ArrayBuffer` becomes {}, so its content is lost before it is stored.
"""

import re
from contextlib import suppress

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Media, Part

from .. import media
from ..history import Entry, History
from ..jsontext import Object, as_object, as_text, json_object, quote, quote_if_set

# Each type of block that holds a file, in a message or an output, and the field that has it.
SOURCE_KEYS = {
    "file": "data",
    "image": "image",
    "media": "data",
    "file-data": "data",
    "file-url": "url",
    "file-id": "fileId",
    "file-reference": "providerReference",
    "image-data": "data",
    "image-url": "url",
    "image-file-id": "fileId",
    "image-file-reference": "providerReference",
}
_COMMON_TYPES = media.IMAGE_TYPES | {media.PDF}
# Gemini requires the whole media type of a URL. If only its kind is known, the commonest stands in.
_COMMONEST_TYPES = {"image/*": "image/jpeg", "audio/*": "audio/mpeg", "video/*": "video/mp4"}
# Base64 has no colon, so this tells a URL from it.
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}:")
_BASE64_URL = re.compile(r"data:[^,]{1,200};base64,")


def read_file(block: Object) -> Part:
    """Return the part for a block whose type is one of `SOURCE_KEYS`."""
    kind, key = block["type"], SOURCE_KEYS[block["type"]]
    # Version 4 has `mimeType`, and keeps an image in a tool's output under `data`.
    mime_type = as_text(block.get("mediaType") or block.get("mimeType"))
    source = block.get(key, block.get("data"))
    mime_type = mime_type or ("image" if kind.startswith("image") else "")
    if mime_type and "/" not in mime_type:
        mime_type += "/*"
    fields = as_object(source)
    if (tag := fields.get("type")) in ("data", "url", "reference"):
        source = fields.get(tag)
    name = as_text(block.get("filename"))
    if not isinstance(source, str):
        file = Media(mime_type=mime_type, name=name)
        _set_source(file, as_object(source))
        return Part(media=file)
    if key == "fileId" or source.startswith("file-"):
        return media.media_part(mime_type, name=name, file_id=source)
    if _SCHEME.match(source):
        return media.media_part(mime_type, name=name, url=source)
    return media.media_part(mime_type, name=name, encoded=source)


def _set_source(file: Media, source: Object) -> None:
    """Fill in a file's content from a text, from bytes, or from the ids of an uploaded file."""
    if source.get("type") == "text":
        file.data = as_text(source.get("text")).encode()
    elif source.get("type") == "Buffer" or "0" in source:
        numbers = source.get("data") if "type" in source else list(source.values())
        # If they are not all bytes, the file gets no content, and every format leaves it out.
        with suppress(TypeError, ValueError):
            file.data = bytes(numbers) if isinstance(numbers, list) else b""
    # A part does not say who holds its file, so only the ids that show it by their form are kept.
    elif (id := as_text(source.get("openai"))).startswith("file-") or (
        id := as_text(source.get("anthropic"))
    ).startswith("file_"):
        file.file_id = id
    elif uri := as_text(source.get("google")):
        file.uri = uri


def is_reference(source: object) -> bool:
    """Tell whether a value lists an uploaded file's id for each provider that has the file."""
    ids = as_object(source)
    return bool(ids) and "type" not in ids and all(isinstance(id, str) for id in ids.values())


def is_bare_source(source: object) -> bool:
    """Tell whether the SDK takes a value, as JSON gives it, for a file's base64, URL or ids."""
    if not isinstance(source, str):
        return is_reference(source)
    # The SDK takes whatever follows the comma in a `data:` URL for base64.
    return bool(_BASE64_URL.match(source) if source.startswith("data:") else source)


def is_tagged_source(source: object) -> bool:
    """Like `is_bare_source`, for the form with a `type`. There, a URL must be a `URL` object."""
    fields = as_object(source)
    match fields.get("type"):
        case "data":
            return bool(data := as_text(fields.get("data"))) and not _SCHEME.match(data)
        case "reference":
            return is_reference(fields.get("reference"))
        case "text":
            return isinstance(fields.get("text"), str)
    return False


def sendable_file(
    file: Media, entry: Entry, history: History, *, is_output: bool
) -> Media | str | None:
    """Return a file with its whole media type, the text of a text file, or None to leave it out.

    The SDK fails on a file that the model's provider does not take, and would do so for as long as
    the file stays in the window. All its main providers take images and PDFs. Any other file is
    sent only if the window names a provider that takes it.
    """
    kind, is_for_gemini = media.type_of(file), history.provider == "gemini"
    is_models = entry.role == ROLE_ASSISTANT
    if is_models and not (is_for_gemini and file.data):
        return None
    if file.data and kind.startswith("text/") and not is_models:
        history.note_adapted(entry, "a text file is written as text")
        return file.data.decode(errors="replace")
    if file.file_id:
        is_held = media.file_id_for(history.provider, file, entry.origin)
        return file if is_held and history.provider and not is_output else None
    is_googles = file.uri.startswith(("gs://", media.GEMINI_FILES_URL))
    if not (file.data or media.public_url(file) or (is_for_gemini and is_googles)):
        return None
    is_guess = not kind or kind.endswith("*")
    kind = _COMMONEST_TYPES.get(kind, media.PDF) if is_guess else kind
    if (is_guess and file.data) or not (is_for_gemini or kind in _COMMON_TYPES):
        return None
    if is_guess:
        history.note_adapted(entry, "a URL's media type was guessed")
    sendable = Media()
    sendable.CopyFrom(file)
    sendable.mime_type = kind
    return sendable


def file_block(file: Media, *, is_output: bool, holder: str = "") -> str:
    """Return the block for a file, in a message or in a tool's output.

    A file with an id needs the `holder` to which it was uploaded.
    """
    kind, name = quote(media.type_of(file) or "application"), quote_if_set(file.name)
    source = quote(file.uri or media.encode(file))
    if file.file_id:
        ids = json_object(**{holder: quote(file.file_id)})
        source = json_object(type='"reference"', reference=ids)
    elif is_output and file.uri:
        # This type is deprecated, but no other lets JSON put a URL in a tool's output.
        return json_object(type='"file-url"', url=source, mediaType=kind)
    elif is_output:
        source = json_object(type='"data"', data=source)
    return json_object(type='"file"', data=source, mediaType=kind, filename=name)
