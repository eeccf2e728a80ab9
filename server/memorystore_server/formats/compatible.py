"""Repairs for providers that speak another's format, but refuse some of what it allows.

A window gets them only if `WindowOptions.provider` names that provider, because they add messages
or change ids where the format's own provider would take the history as it is.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Reasoning

from .call_ids import CallRules
from .history import NO_CONTENT, Call, Content, Entry, History
from .jsontext import edit, json_object, parse_stored, quote

ANTHROPIC, DEEPSEEK, META, MISTRAL = "anthropic", "deepseek", "meta", "mistral"
# The formats in which each provider takes requests. With "bedrock.converse", the provider is the
# maker of the model, and bedrock/models.py has its rules. With "vercel.ai", it is the one behind
# the AI SDK, and decides which files and reasoning are sent.
FORMATS_BY_PROVIDER = {
    DEEPSEEK: ("openai.chat", "openai.responses", "anthropic"),
    MISTRAL: ("openai.chat", "bedrock.converse"),
    ANTHROPIC: ("bedrock.converse", "vercel.ai"),
    META: ("bedrock.converse",),
    "gemini": ("vercel.ai",),
    "openai": ("vercel.ai",),
}

# A message of Chat Completions, with the entry that it was written from.
Written = tuple[Entry, str]

# Mistral refuses any other field of a message.
_MISTRAL_FIELDS = {
    "assistant": ("role", "content", "tool_calls", "prefix"),
    "tool": ("role", "content", "tool_call_id", "name"),
}


def call_rules(history: History, usual: CallRules) -> CallRules:
    """Mistral takes only ids of nine letters or digits, and no call without one."""
    if history.provider != MISTRAL:
        return usual
    return replace(
        usual,
        id_syntax=re.compile(r"[a-zA-Z0-9]{9}"),
        needs_no_id=lambda call: False,
        new_id=lambda digits: digits[:9],
    )


def put_calls_last(history: History) -> None:
    """DeepSeek refuses anything between a response's calls and their results, or between calls."""
    if history.provider != DEEPSEEK:
        return
    entries: list[Entry] = []
    for group in history.grouped(history.entries):
        others, calls = list[Entry](), list[Entry]()
        for entry in group:
            is_call = [isinstance(content, Call) for content in entry.content]
            if is_call != sorted(is_call) or (calls and not (is_call and all(is_call))):
                history.note_adapted(entry, "what followed a call was put before the calls")
                if entry.calls:
                    history.rebuild(entry, "its calls must come last")
                    rest: list[Content] = [
                        content for content in entry.content if not isinstance(content, Call)
                    ]
                    others.append(replace(entry, content=rest, calls=[]))
                    entry.content = list(entry.calls)
            (calls if entry.calls else others).append(entry)
        entries += others + calls
    history.entries = entries


def adapt_chat_messages(history: History, messages: Iterable[Written]) -> Iterable[str]:
    """Return the messages of a Chat Completions request as the window's provider takes them."""
    if history.provider == DEEPSEEK:
        return (_for_deepseek(history, entry, text) for entry, text in messages)
    if history.provider == MISTRAL:
        return _for_mistral(history, messages)
    return (text for _, text in messages)


def _for_deepseek(history: History, entry: Entry, text: str) -> str:
    """DeepSeek has no developer role, and wants `reasoning_content` on the model's messages."""
    message = parse_stored(text)
    if message.get("role") == "developer":
        history.note_adapted(entry, "a developer message is written as a system message")
        return edit(text, role='"system"')
    if entry.role == ROLE_ASSISTANT and not isinstance(message.get("reasoning_content"), str):
        history.note_adapted(entry, "reasoning_content was added")
        thoughts = (each for each in entry.content if isinstance(each, Reasoning))
        unsigned = "".join(each.text for each in thoughts if not each.provider)
        return edit(text, reasoning_content=quote(unsigned))
    return text


def _for_mistral(history: History, messages: Iterable[Written]) -> Iterator[str]:
    """Mistral has no developer role, and checks the order of roles.

    A system message may follow only another, or a user's. Only the model may follow tool results.
    """
    previous = "system"
    for entry, text in messages:
        message = parse_stored(text)
        role = str(message.get("role"))
        if role in ("system", "developer"):
            role = "system" if previous in ("system", "user") else "user"
        if role != str(message.get("role")):
            history.note_adapted(entry, f"an instruction is written as a {role} message")
            text = edit(text, role=quote(role))
        if extra := message.keys() - _MISTRAL_FIELDS.get(role, ("role", "content")):
            history.note_adapted(entry, "fields that this provider does not know were removed")
            text = edit(text, **dict.fromkeys(extra))
        if role == "assistant" and not (message.get("content") or message.get("tool_calls")):
            history.note_adapted(entry, "a placeholder stands for a message with nothing to send")
            text = edit(text, content=quote(NO_CONTENT))
        if (previous, role) == ("tool", "user"):
            history.note_adapted(entry, "a message of the model was put after the tool results")
            yield json_object(role='"assistant"', content=quote(NO_CONTENT))
        yield text
        previous = role
