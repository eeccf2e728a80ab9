"""Converts between `Media` parts and the base64, URLs and file ids in providers' JSON."""

import base64
import re
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from memorystore.v1.message_pb2 import Media, Part

from .jsontext import as_text

PDF = "application/pdf"
# The image types that OpenAI and Anthropic accept as inline data.
IMAGE_TYPES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})

# The standard `mimetypes` module is not used, because its answers vary from machine to machine.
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
# How the images of `IMAGE_TYPES` begin.
_IMAGE_START = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL
)
_ALIASES = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg", "audio/x-wav": "audio/wav"}
GEMINI_FILES_URL = "https://generativelanguage.googleapis.com/"
# Inline media of this size or less takes about as much room as a placeholder and its note would.
_SMALL_BYTES = 128
# The start of a JSON string that holds a file: a `data:` URL, or the base64 of the first bytes of a
# PNG, JPEG, GIF, RIFF (WebP and WAV), PDF or MP3 file. Signatures and other encrypted content are
# base64 too, but do not start in these ways. Raw samples have no telling start, so the model's
# speech in Chat Completions is found by its field.
_FILE_IN_JSON = re.compile(
    r'"(?:data:[\w/+.-]++;base64,|iVBORw0KGg|/9j/|R0lGOD|UklGR|JVBERi0|SUQz'
    r'|audio"\s*+:\s*+\{[^{}]*?"data"\s*+:\s*+")[\w+/\\-]{256}'
)


def media_part(
    mime_type: object,
    *,
    name: object = None,
    encoded: object = None,
    url: object = None,
    file_id: object = None,
) -> Part:
    """Build a media part from the values of a provider's JSON fields, which may have any type.

    The content comes from the first that is given of `encoded` (base64), `url` and `file_id`.
    Either of the first two may be a `data:` URL, whose media type then replaces `mime_type`.
    """
    part = Part(media=Media(mime_type=as_text(mime_type), name=as_text(name)))
    source = as_text(encoded) or as_text(url)
    # If the base64 is invalid, the part gets no content, and every format leaves it out.
    with suppress(ValueError):
        if source.startswith("data:"):
            header, _, body = source[5:].partition(",")
            part.media.mime_type = header.partition(";")[0] or part.media.mime_type
            is_base64 = header.endswith(";base64")
            part.media.data = _decode_base64(body) if is_base64 else unquote_to_bytes(body)
        elif as_text(encoded):
            part.media.data = _decode_base64(source)
        elif source:
            part.media.uri = source
        elif as_text(file_id):
            part.media.file_id = as_text(file_id)
    return part


def _decode_base64(encoded: str) -> bytes:
    # Google's JSON allows standard and URL-safe base64, with or without padding. This call decodes
    # both alphabets, and ignores padding that is not needed.
    return base64.urlsafe_b64decode(encoded + "==")


def is_bulky(part: Part) -> bool:
    """Tell whether a part is inline media that takes more room than a placeholder would."""
    return len(part.media.data) > _SMALL_BYTES


def start_of_embedded_file(native_json: str) -> str:
    """Return how the first file in some JSON begins, or "" if it holds none.

    This finds files that no part shows, such as an image that a hosted tool has generated.
    """
    found = _FILE_IN_JSON.search(native_json)
    return found[0][1:33] if found else ""


def type_of(media: Media) -> str:
    """Return the normalised media type, such as "image/jpeg" for "IMAGE/JPG".

    Callers often label every picture as JPEG, and providers refuse the others. So for the common
    image types the data itself decides. If the type is missing or a wildcard such as "image/*", it
    is guessed from the extension of the file name or URL where possible.
    """
    stated = _stated_type(media)
    if stated in IMAGE_TYPES or stated in ("", "image/*"):
        start = _IMAGE_START.match(media.data)
        return f"image/{start.lastgroup}" if start else stated
    return stated


def is_mislabelled(media: Media) -> bool:
    """Tell whether inline data is an image of another type than the one that it states."""
    return bool(media.data) and type_of(media) in IMAGE_TYPES and type_of(media) != media.mime_type


def _stated_type(media: Media) -> str:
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
    """Return the media's URL if any provider could fetch it, otherwise "".

    That excludes `gs://` URLs and files uploaded to Gemini, which only Google can read.
    """
    uri = media.uri
    is_public = uri.startswith(("https://", "http://")) and not uri.startswith(GEMINI_FILES_URL)
    return uri if is_public else ""


def file_id_for(provider: str, media: Media, origin: str) -> str:
    """Return the media's file id if the file was uploaded to `provider`, otherwise "".

    `origin` is the provider in whose format the message was stored. If it is empty, the id itself
    decides: Anthropic's ids start with "file_", and any other is taken to be OpenAI's.
    """
    holder = origin or ("anthropic" if media.file_id.startswith("file_") else "openai")
    return media.file_id if holder == provider else ""
