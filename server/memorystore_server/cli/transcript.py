"""Stored text for a terminal: readable, and never a control sequence or a forged line."""

import re
from collections.abc import Iterable, Iterator

from google.protobuf.timestamp_pb2 import Timestamp

from memorystore import ChatMessage, Part, Role

# Controls, line separators, and the marks that reorder what is displayed.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return a text as one line, with each control character spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def time_of(time: Timestamp) -> str:
    return time.ToDatetime().isoformat(timespec="seconds") + "Z"


def role_of(message: ChatMessage) -> str:
    return Role.Name(message.role).removeprefix("ROLE_").lower()


def block(heading: str, text: str) -> str:
    """Return a heading with its text indented below, where it cannot pass for a heading."""
    lines = text.expandtabs(4).replace("\r\n", "\n").split("\n") if text else []
    return "\n".join([printable(heading), *[f"    {printable(line)}" for line in lines]])


def message_block(message: ChatMessage, mark: str = "") -> str:
    heading = f"{mark}{message.sequence or '-'} {role_of(message)}"
    if message.name:
        heading += f" ({message.name})"
    text = "\n".join(_texts(message.parts))
    if not message.parts and message.HasField("native"):
        text = f"[an item in the format {message.native.format}]"
    return block(f"{heading}  {time_of(message.create_time)}", text)


def _texts(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        match part.WhichOneof("kind"):
            case "text":
                yield part.text
            case "media":
                media = part.media
                source = media.uri or media.file_id or f"{len(media.data):,} bytes"
                yield f"[{_words('media', media.mime_type, media.name, source)}]"
            case "tool_call":
                call = part.tool_call
                yield f"[{_words('call', call.id)}] {call.name} {call.arguments}"
            case "tool_result":
                result = part.tool_result
                label = _words("error" if result.is_error else "result", result.call_id)
                yield f"[{label}] {' '.join(_texts(result.parts))}"
            case "reasoning":
                yield f"[reasoning] {part.reasoning.text}"
            case _:
                yield "[a part of a kind from a later release]"


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
