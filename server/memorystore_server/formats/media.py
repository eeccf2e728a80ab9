"""Images, audio and files, as providers spell them in JSON."""

import base64
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from memorystore.v1.message_pb2 import Media, Part

from .jsontext import as_text

PDF = "application/pdf"
# What both OpenAI and Anthropic can look at.
IMAGE_TYPES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})

# Not `mimetypes`, whose answers depend on the machine.
_TYPE_BY_SUFFIX = {
    "gif": "image/gif",
    "jpeg": "image/jpeg",
    "jpg": "image/jpeg",
    "mp3": "audio/mpeg",
    "mp4": "video/mp4",
    "pdf": PDF,
    "png": "image/png",
    "txt": "text/plain",
    "wav": "audio/wav",
    "webp": "image/webp",
}
_ALIASES = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
_GEMINI_FILES = "https://generativelanguage.googleapis.com/"


def media_part(
    mime_type: object,
    *,
    name: object = None,
    encoded: object = None,
    url: object = None,
    file_id: object = None,
) -> Part:
    """A part from a provider's fields. `encoded` is base64; it or `url` may be a data URL."""
    part = Part(media=Media(mime_type=as_text(mime_type), name=as_text(name)))
    source = as_text(encoded) or as_text(url)
    # Broken base64 leaves the part without a source, so that no writer passes it on.
    with suppress(ValueError):
        if source.startswith("data:"):
            header, _, body = source[5:].partition(",")
            part.media.mime_type = header.partition(";")[0] or part.media.mime_type
            is_base64 = header.endswith(";base64")
            part.media.data = _decode(body) if is_base64 else unquote_to_bytes(body)
        elif as_text(encoded):
            part.media.data = _decode(source)
        elif source:
            part.media.uri = source
        elif as_text(file_id):
            part.media.file_id = as_text(file_id)
    return part


def _decode(encoded: str) -> bytes:
    # Takes both alphabets, padded or not, as Google's JSON does.
    return base64.urlsafe_b64decode(encoded + "==")


def type_of(media: Media) -> str:
    """The media type in its usual spelling, guessed from the name if it is not given in full."""
    given = media.mime_type.partition(";")[0].strip().lower()
    if given and not given.endswith("/*"):
        return _ALIASES.get(given, given)
    suffix = (media.name or media.uri.partition("?")[0]).rpartition(".")[2]
    return _TYPE_BY_SUFFIX.get(suffix.lower(), given)


def encode(media: Media) -> str:
    return base64.b64encode(media.data).decode()


def data_url(media: Media) -> str:
    return f"data:{type_of(media) or 'application/octet-stream'};base64,{encode(media)}"


def public_url(media: Media) -> str:
    """The address, if any provider can fetch it."""
    uri = media.uri
    is_public = uri.startswith(("https://", "http://")) and not uri.startswith(_GEMINI_FILES)
    return uri if is_public else ""


def file_id_for(provider: str, media: Media, origin: str) -> str:
    """The id of an uploaded file, if `provider` holds it. `origin` wrote the message, if known."""
    holder = origin or ("anthropic" if media.file_id.startswith("file_") else "openai")
    return media.file_id if holder == provider else ""
