"""The formats that the server reads and writes."""

from . import (
    anthropic,
    bedrock,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
    vercel_ai,
)
from .history import Format

# The module of each format, under the name that callers use for it.
FORMATS: dict[str, Format] = {
    "openai.chat": openai_chat,
    "openai.responses": openai_responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "gemini.interactions": gemini_interactions,
    "bedrock.converse": bedrock,
    "vercel.ai": vercel_ai,
}
