"""A token estimate that needs no vocabulary and errs on the high side."""

import string

from memorystore.v1.message_pb2 import ChatMessage, Part

MESSAGE_TOKENS = 4
TOOL_TOKENS = 8
MEDIA_TOKENS = 1600

# Tokens get short in capitals and digits, and end where one kind of character meets another. So
# each kind of byte has a bit pattern, and a byte costs a tenth of a token for each bit that it
# sets and for each bit in which it differs from the next. Two population counts then price a
# whole text. The patterns were fitted on the texts of tests/load/token_error.py.
_OTHER = 0b00010010  # Punctuation, and the first of three bytes, as in kana and Hangul.
_PATTERNS = {
    **dict.fromkeys(string.ascii_lowercase.encode() + b" ", 0b10000100),
    **dict.fromkeys(string.ascii_uppercase.encode(), 0b11011111),
    **dict.fromkeys(string.digits.encode(), 0b01111001),
    **dict.fromkeys(b"\t\n\r", 0b00000010),
    **dict.fromkeys(range(0x80, 0xE0), 0b01000010),  # The first of two bytes, and all later ones.
    **dict.fromkeys(range(0xE4, 0xEA), 0b01010011),  # The first byte of a Chinese character.
    **dict.fromkeys(range(0xF0, 0x100), 0b11111011),  # The first of four bytes, as in emoji.
}
_TO_PATTERNS = bytes(_PATTERNS.get(byte, _OTHER) for byte in range(256))


def estimate_text_tokens(text: str) -> int:
    bits = int.from_bytes(text.encode().translate(_TO_PATTERNS))
    return (bits.bit_count() + (bits ^ bits >> 8).bit_count() + 9) // 10


def estimate_tokens(message: ChatMessage) -> int:
    total = MESSAGE_TOKENS
    parts = message.parts[:]
    for part in parts:
        total += _part_tokens(part)
    if name := message.name:
        total += estimate_text_tokens(name)
    if not parts:
        # An item of unknown kind. What makes one large is media or encrypted state, not prose.
        total += min(estimate_text_tokens(message.native.json[: 8 * MEDIA_TOKENS]), MEDIA_TOKENS)
    return total


def _part_tokens(part: Part) -> int:
    if text := part.text:
        return estimate_text_tokens(text)
    match part.WhichOneof("kind"):
        case "media":
            return MEDIA_TOKENS
        case "tool_call":
            return TOOL_TOKENS + estimate_text_tokens(
                part.tool_call.name + part.tool_call.arguments
            )
        case "tool_result":
            return TOOL_TOKENS + sum(map(_part_tokens, part.tool_result.parts))
        case "reasoning":
            # The text may be a mere summary of what the signature holds, encrypted and in base64.
            return max(
                estimate_text_tokens(part.reasoning.text), len(part.reasoning.signature) // 4
            )
    return 0
