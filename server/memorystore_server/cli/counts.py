"""Formats counts for the commands' output, as in "1 conversation with 3 messages"."""


def totals(conversations: int, messages: int) -> str:
    return f"{counted(conversations, 'conversation')} with {counted(messages, 'message')}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
