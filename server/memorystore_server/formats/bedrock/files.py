"""Converts between `Media` parts and Converse's image, document, video and audio blocks."""

import re
import unicodedata

from memorystore.v1.message_pb2 import Media, Part

from .. import media
from ..jsontext import Object, as_object, as_objects, as_text, json_object, quote
from .blocks import Block, block_of

_OFFICE = "application/vnd.openxmlformats-officedocument"
# The media type of each `format`, by kind of block. Of formats that share one, the last is written.
_TYPES = {
    "image": {"png": "image/png", "jpeg": "image/jpeg", "gif": "image/gif", "webp": "image/webp"},
    "document": {
        "pdf": media.PDF,
        "csv": "text/csv",
        "doc": "application/msword",
        "docx": f"{_OFFICE}.wordprocessingml.document",
        "xls": "application/vnd.ms-excel",
        "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
        "html": "text/html",
        "txt": "text/plain",
        "md": "text/markdown",
    },
    "video": {
        "mkv": "video/x-matroska",
        "mov": "video/quicktime",
        "mp4": "video/mp4",
        "webm": "video/webm",
        "flv": "video/x-flv",
        "mpg": "video/mpeg",
        "mpeg": "video/mpeg",
        "wmv": "video/x-ms-wmv",
        "three_gp": "video/3gpp",
    },
    "audio": {
        **dict.fromkeys(["mpeg", "mpga", "mp3"], "audio/mpeg"),
        **dict.fromkeys(["x-aac", "aac"], "audio/aac"),
        **dict.fromkeys(["mkv", "mka"], "audio/x-matroska"),
        **dict.fromkeys(["m4a", "mp4"], "audio/mp4"),
        **{name: f"audio/{name}" for name in ("opus", "wav", "flac", "ogg", "pcm", "webm")},
    },
}
# The kind of block and the `format` for each media type.
_FORMATS = {
    **{type: (kind, name) for kind, types in _TYPES.items() for name, type in types.items()},
    **{f"video/{name}": ("video", name) for name in ("mov", "mpg", "wmv")},
    **dict.fromkeys(["audio/m4a", "audio/x-m4a"], ("audio", "m4a")),
    **dict.fromkeys(["application/json", "application/xml"], ("document", "txt")),
}
_S3_URI = re.compile(r"(?=.{1,1024}\Z)s3://[a-z0-9][.\-a-z0-9]{1,61}[a-z0-9](/.*)?")
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_()\[\]-]+")
MOST_NAME_CHARACTERS = 200


def read_file(kind: str, fields: Object) -> Part:
    source, name = as_object(fields.get("source")), as_text(fields.get("name"))
    if text := source_text(source):
        return Part(media=Media(mime_type="text/plain", name=name, data=text.encode()))
    format = as_text(fields.get("format")).lower()
    # Some clients put the media type where the format belongs.
    other = format if "/" in format else "" if kind == "document" else f"{kind}/*"
    return media.media_part(
        _TYPES[kind].get(format, other),
        name=name,
        encoded=source.get("bytes"),
        url=as_object(source.get("s3Location")).get("uri"),
    )


def source_text(source: Object) -> str:
    """Return a document that is given as text, or as chunks of text, one to a line."""
    chunks = (as_text(chunk.get("text")) for chunk in as_objects(source.get("content")))
    return as_text(source.get("text")) or "\n".join(filter(None, chunks))


def format_of(file: Media) -> tuple[str, str]:
    """Return the kind of block and the `format` for a file. Both are "" if Bedrock has none."""
    type = media.type_of(file)
    if type in ("", "application/octet-stream") or type.endswith("/*"):
        suffix = (file.name or file.uri).rpartition(".")[2].lower()
        kinds = [type[:-2]] if type[:-2] in _TYPES else _TYPES
        return next(((kind, suffix) for kind in kinds if suffix in _TYPES[kind]), ("", ""))
    return _FORMATS.get(type, ("document", "txt") if type.startswith("text/") else ("", ""))


def source_json(file: Media) -> str:
    """Return the JSON of a block's `source`, or "" if Bedrock cannot get at the content."""
    if file.data:
        return f'{{"bytes":"{media.encode(file)}"}}'
    if _S3_URI.fullmatch(file.uri):
        return json_object(s3Location=json_object(uri=quote(file.uri)))
    return ""


def file_block(file: Media) -> Block | None:
    """Return the block for a file, or None if Bedrock takes no such file."""
    kind, format = format_of(file)
    if not (kind and (source := source_json(file))):
        return None
    # A name may not have a dot, and `format` carries the extension.
    name = quote(file.name.removesuffix(f".{format}") or "document") if kind == "document" else None
    return block_of(kind, json_object(format=quote(format), name=name, source=source))


def allowed_name(name: str) -> str:
    """Return a document's name with a space for each run of characters that Bedrock refuses.

    Letters lose their accents: "Café's menu.v2" becomes "Cafe s menu v2".
    """
    letters = unicodedata.normalize("NFKD", name[:MOST_NAME_CHARACTERS])
    plain = "".join(each for each in letters if not unicodedata.combining(each))
    return _NOT_IN_NAMES.sub(" ", plain)[:MOST_NAME_CHARACTERS].strip() or "document"
