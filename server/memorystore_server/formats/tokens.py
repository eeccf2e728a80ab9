"""A token estimate that needs no vocabulary and errs on the high side."""

from memorystore.v1.message_pb2 import ChatMessage, Part

MESSAGE_TOKENS = 4
TOOL_TOKENS = 8
MEDIA_TOKENS = 1600


def estimate_text_tokens(text: str) -> int:
    return (len(text.encode()) + 2) // 3


def estimate_tokens(message: ChatMessage) -> int:
    total = MESSAGE_TOKENS
    for part in message.parts[:]:
        total += _part_tokens(part)
    if name := message.name:
        total += estimate_text_tokens(name)
    if not message.parts:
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
