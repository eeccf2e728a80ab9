"""Generates random conversations in each provider's JSON, without using the code under test."""

import itertools
import json

from memorystore import ChatMessage, Media, Part, Reasoning, Role, ToolCall, ToolResult
from memorystore.v1.message_pb2 import Native
from tests.unit.formats.providers import stand_in
from tests.unit.formats.providers.common import PNG

# Endings for texts that are easy to get wrong when JSON is escaped or cut as text.
AWKWARD = ["", ' "quoted" \\', "\n\t", "\x00", " 日本語 😀", " \\ud83d", ' {"role":"user"}']


class Author:
    """Generates the turns of a conversation from a seeded random number generator.

    Every text starts with a unique word such as `w7w`. `words` lists them, so that a test can check
    that each text is rendered exactly once.
    """

    def __init__(self, rng):
        self.rng = rng
        self.words = []
        self.numbers = itertools.count()

    def text(self):
        self.words.append(f"w{next(self.numbers)}w")
        return self.words[-1] + self.rng.choice(AWKWARD)

    def maybe(self, *values):
        """Return the values as a list 40% of the time, and otherwise an empty list."""
        return list(values) if self.rng.random() < 0.4 else []

    def turn(self, format):
        """Return the messages of one turn: the user's, up to two steps with tools, an answer."""
        speaker = stand_in(format).Speaker(self)
        items = speaker.user()
        for _ in range(self.rng.randrange(3)):
            count = self.rng.randint(1, 3)
            items += speaker.step([f"c{next(self.numbers)}" for _ in range(count)])
        items += speaker.answer()
        return [self.native(format, item) for item in items]

    def native(self, format, item):
        style = self.rng.choice([{}, {"indent": 1}, {"ensure_ascii": False}])
        return ChatMessage(native=Native(format=format, json=json.dumps(item, **style)))


def any_message(rng):
    """Return a random message that may be nonsense, with any part in any role and repeated ids."""
    call_id = rng.choice(["", "a", "b", "a b", "x" * 70])
    name = rng.choice(["", "look", "look up"])
    plain = [
        Part(text=rng.choice([*AWKWARD, " "])),
        Part(text="Hello."),
        Part(
            media=Media(mime_type=rng.choice(["image/png", "audio/ogg", "text/csv", ""]), data=PNG)
        ),
        Part(media=Media(mime_type="image/*", uri=rng.choice(["https://example.com/a", "a:b"]))),
        Part(media=Media()),
    ]
    result = ToolResult(call_id=call_id, name=name, is_error=rng.random() < 0.3)
    result.parts.extend(rng.choices(plain, k=rng.randrange(3)))
    arguments = rng.choice(["", "{}", '{"port":', '{"a":NaN}', '{"a":"\\ud83d"}', "7"])
    call = ToolCall(id=call_id, name=name, arguments=arguments, signature=rng.choice(["", "?"]))
    provider = rng.choice(["", "openai", "anthropic", "gemini"])
    reasoning = Reasoning(
        text=rng.choice(["", "Hmm."]),
        provider=provider,
        signature=provider and provider.ljust(12, "0"),
    )
    parts = [
        *plain,
        Part(reasoning=reasoning),
        *[Part(tool_call=call), Part(tool_result=result)] * 3,
    ]
    role = rng.choice([*Role.values()[1:], Role.ROLE_ASSISTANT, Role.ROLE_ASSISTANT])
    speaker = rng.choice(["", "Dr. Who"])
    return ChatMessage(role=role, name=speaker, parts=rng.choices(parts, k=rng.randrange(4)))
