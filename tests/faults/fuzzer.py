"""Random requests, made from the descriptors so that a new field is covered by itself."""

import base64
import json
import struct

from google.protobuf.descriptor import FieldDescriptor as Field

from memorystore_server.formats import KNOWN_FORMATS

IDS = ("a", "b", "c", "d")
OWNERS = ("ann", "bob")
INT32 = (-(2**31), -1, 0, 1000, 1001, 2**31 - 1)
INT64 = (*INT32, -(2**63), 2**53 - 1, 2**53, 2**63 - 2, 2**63 - 1)
INT64 += (-62_135_596_800, 253_402_300_799, 3_153_600_000)  # The ends of timestamps and of ttl.
TEXTS = (
    *("", " ", "\0", "a\0b", "\n\r\x1b[2J", "%s{0}%n", "'\"; DROP TABLE x; --", "../..", "="),
    *('" OR * NEAR(', "\u0301", "\ufeff\uffff\U0010ffff", "İßǅﷺ", "日本語", "👩‍👩‍👧", "\u202e"),
    *("x" * 512, "é" * 257, "x" * 5000, "hello " * 500, "{", "[]", "null", "NaN", '"\\ud800"'),
)
_JSON_KEYS = ("role", "type", "content", "text", "parts", "id", "name", "arguments", "input")
_JSON_KEYS += ("tool_calls", "function", "call_id", "output", "functionCall", "source", "data")
_JSON_LEAVES = (None, True, 1e308, -1, 2**70, "", "\ud800", "user", "assistant", "tool", "text")
_JSON_LEAVES += ("function_call", "tool_use", "tool_result", "image", "reasoning", "message")
_USUAL = {
    "conversation_id": IDS,
    "source_conversation_id": IDS,
    "owner": ("", *OWNERS),
    "format": ("", *KNOWN_FORMATS),
    "page_token": ("",),
    "id": ("c1", "c2"),
    "call_id": ("c1", "c2"),
    "arguments": ("{}", '{"a": 1}'),
    "mime_type": ("image/png", "application/pdf", "audio/wav", "text/plain"),
    "provider": ("anthropic", "openai", "gemini"),
}
_NEEDED = {"conversation_id", "source_conversation_id", "role", "messages", "message", "parts"}
_NEEDED |= {"query", "base_etag", "through_sequence", "text", "sequence", "json"}
_RARE = {"expected_etag", "native", "ttl"}


class Fuzzer:
    """Most values are usual ones, or no request would get past the first check."""

    def __init__(self, rng):
        self.rng = rng
        self.etags = [""]

    def fill(self, message, depth=0):
        rng = self.rng
        fields = list(message.DESCRIPTOR.fields)
        for oneof in message.DESCRIPTOR.oneofs:
            if len(oneof.fields) > 1:
                fields = [field for field in fields if field not in oneof.fields]
                self._set(message, rng.choice(list(oneof.fields)), depth)
        for field in fields:
            if rng.random() < (
                0.97 if field.name in _NEEDED else 0.1 if field.name in _RARE else 0.4
            ):
                self._set(message, field, depth)
        return message

    def damaged(self, data):
        """Bytes that are cut, flipped, doubled, no longer UTF-8 or plain noise."""
        rng, at = self.rng, self.rng.randrange(len(data) + 1)
        return rng.choice(
            [
                data[:at],
                data[:at] + rng.randbytes(1) + data[at + 1 :],
                data[:at] + b"\xed\xa0\x80" + data[at + 3 :],
                data[:at] + b"\xff" * 11 + data[at:],
                data + data,
                data + b"\xf8\x7f\x01",  # A field from a later release.
                rng.randbytes(rng.randrange(64)),
            ]
        )

    def _set(self, message, field, depth):
        held = getattr(message, field.name)
        count = self.rng.choice([1, 1, 2, 3])
        if hasattr(held, "items"):
            held.update({self._text(field): self._text(field) for _ in range(count)})
        elif field.message_type and depth < 5:
            for inner in [held.add() for _ in range(count)] if hasattr(held, "add") else [held]:
                inner.SetInParent()
                self.fill(inner, depth + 1)
        elif not field.message_type and hasattr(held, "extend"):
            held.extend(self._scalar(field) for _ in range(count))
        elif not field.message_type:
            setattr(message, field.name, self._scalar(field))

    def _scalar(self, field):
        rng = self.rng
        is_odd = rng.random() < 0.15
        match field.type:
            case Field.TYPE_STRING:
                return self._text(field)
            case Field.TYPE_BYTES:
                return rng.randbytes(rng.choice([0, 1, 100]))
            case Field.TYPE_BOOL:
                return rng.random() < 0.6
            case Field.TYPE_ENUM:
                return (
                    rng.choice(INT32) if is_odd else rng.randrange(1, len(field.enum_type.values))
                )
            case Field.TYPE_INT32:
                return rng.choice(INT32) if is_odd else rng.randint(1, 6)
            case Field.TYPE_INT64 if field.containing_type.name == "Duration":
                return rng.choice(INT64) if is_odd else 86_400  # So that nothing expires mid-test.
            case Field.TYPE_INT64:
                return rng.choice(INT64) if is_odd else rng.randint(1, 12)
        raise NotImplementedError(field.full_name)

    def _text(self, field):
        rng = self.rng
        if rng.random() < (0.1 if field.name in _USUAL else 0.2):
            return rng.choice(TEXTS)
        if field.name.endswith("etag"):
            return rng.choice(self.etags[-4:])
        if field.name == "request_id":
            return str(rng.randrange(500))
        if field.name == "json":
            return json.dumps(self._json(0))
        return rng.choice(_USUAL.get(field.name, ("hello", "hello world")))

    def _json(self, depth):
        rng = self.rng
        if depth == 0 or (depth < 4 and rng.random() < 0.3):
            return {key: self._json(depth + 1) for key in rng.sample(_JSON_KEYS, 5)}
        if depth < 4 and rng.random() < 0.2:
            return [self._json(depth + 1) for _ in range(rng.randrange(3))]
        return rng.choice(_JSON_LEAVES)


def with_extremes(data):
    """Yield the bytes with an extreme 64-bit number at each place where one may lie."""
    for at in range(0, len(data) - 7, 4):
        for number in INT64:
            yield data[:at] + struct.pack("<q", number) + data[at + 8 :]


def encoded(data):
    return base64.urlsafe_b64encode(data).decode()
