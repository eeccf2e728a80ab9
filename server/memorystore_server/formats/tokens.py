"""Estimates token counts without a tokenizer's vocabulary. The estimate usually errs high."""

import string

from memorystore.v1.message_pb2 import ChatMessage, Part

# The fixed costs of a message, of a tool call or result, and of a media part of any size.
MESSAGE_TOKENS = 4
TOOL_TOKENS = 8
MEDIA_TOKENS = 1600

# A tokenizer makes short tokens of capitals and digits, and tends to start a new token where one
# class of character meets another. To model both cheaply, each UTF-8 byte is replaced by a bit
# pattern for its class. A byte then costs a tenth of a token for each bit that is set in its
# pattern, and another tenth for each bit that differs from its neighbour's. So a whole text is
# priced by counting bits twice, with no loop in Python.
#
# For example, a lowercase letter (two bits set) costs 0.2 tokens and a digit (five bits) 0.5. Their
# patterns differ in seven bits, so a step from one to the other adds 0.7.
#
# The patterns were fitted on the texts of tests/load/token_error.py. The default is for
# punctuation, and for the lead byte of most three-byte characters, such as kana and Hangul.
_DEFAULT_PATTERN = 0b00010010
_PATTERNS = {
    **dict.fromkeys(string.ascii_lowercase.encode() + b" ", 0b10000100),
    **dict.fromkeys(string.ascii_uppercase.encode(), 0b11011111),
    **dict.fromkeys(string.digits.encode(), 0b01111001),
    **dict.fromkeys(b"\t\n\r", 0b00000010),
    # Continuation bytes, and the lead byte of a two-byte character.
    **dict.fromkeys(range(0x80, 0xE0), 0b01000010),
    # The lead byte of a Chinese character.
    **dict.fromkeys(range(0xE4, 0xEA), 0b01010011),
    # The lead byte of a four-byte character, such as an emoji.
    **dict.fromkeys(range(0xF0, 0x100), 0b11111011),
}
_TO_PATTERNS = bytes(_PATTERNS.get(byte, _DEFAULT_PATTERN) for byte in range(256))


def estimate_text_tokens(text: str) -> int:
    bits = int.from_bytes(text.encode().translate(_TO_PATTERNS))
    # Both bit counts are in tenths of a token. Their sum is rounded up to whole tokens.
    return (bits.bit_count() + (bits ^ bits >> 8).bit_count() + 9) // 10


def estimate_tokens(message: ChatMessage) -> int:
    total = MESSAGE_TOKENS
    parts = message.parts[:]
    for part in parts:
        total += _part_tokens(part)
    if name := message.name:
        total += estimate_text_tokens(name)
    if not parts:
        # Only the native JSON can be measured. When such an item is large, it usually holds an
        # image or encrypted data rather than prose, so it costs at most as much as a media part.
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
            # The text may only summarise the reasoning, while the signature holds all of it,
            # encrypted and in base64. So the larger of the two estimates counts.
            return max(
                estimate_text_tokens(part.reasoning.text), len(part.reasoning.signature) // 4
            )
    return 0
