"""Generates random conversations in each provider's JSON, without using the code under test."""

import base64
import itertools
import json

from memorystore import ChatMessage, Media, Part, Reasoning, Role, ToolCall, ToolResult
from memorystore.v1.message_pb2 import Native

PNG = b"\x89PNG\r\n\x1a\n\xfb\xff"
PNG_BASE64 = base64.b64encode(PNG).decode()
PNG_URL = f"data:image/png;base64,{PNG_BASE64}"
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
        speaker = SPEAKERS[format](self)
        items = speaker.user()
        for _ in range(self.rng.randrange(3)):
            count = self.rng.randint(1, 3)
            items += speaker.step([f"c{next(self.numbers)}" for _ in range(count)])
        items += speaker.answer()
        return [self.native(format, item) for item in items]

    def native(self, format, item):
        style = self.rng.choice([{}, {"indent": 1}, {"ensure_ascii": False}])
        return ChatMessage(native=Native(format=format, json=json.dumps(item, **style)))


class Speaker:
    """The base of the classes that generate one format's items.

    Each has three methods that return a list of items: `user` for the start of a turn, `step` for
    tool calls with the given ids and their results, and `answer` for the final response.
    """

    def __init__(self, author):
        self.text, self.maybe, self.rng = author.text, author.maybe, author.rng
        self.numbers = author.numbers

    def arguments(self):
        return self.rng.choice([lambda: json.dumps({"q": self.text()}), self.text, lambda: "[1]"])()


class Chat(Speaker):
    """Generates messages of OpenAI's Chat Completions API."""

    def user(self):
        image = {"type": "image_url", "image_url": {"url": PNG_URL}}
        audio = {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}
        content = [{"type": "text", "text": self.text()}, *self.maybe(image), *self.maybe(audio)]
        instruction = self.maybe({"role": "developer", "content": "Be brief."})
        return [*instruction, {"role": "user", "content": content}]

    def step(self, ids):
        function = lambda: {"name": "look", "arguments": self.arguments()}  # noqa: E731
        calls = [{"id": f"fn.look:{id}", "type": "function", "function": function()} for id in ids]
        results = [{"role": "tool", "tool_call_id": c["id"], "content": self.text()} for c in calls]
        self.rng.shuffle(results)
        return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]

    def answer(self):
        return [{"role": "assistant", "content": self.text()}]


class Responses(Speaker):
    """Generates items of OpenAI's Responses API."""

    def user(self):
        image = {"type": "input_image", "detail": "low", "image_url": "https://example.com/a.png"}
        file = {"type": "input_file", "file_id": "file-abc"}
        text = {"type": "input_text", "text": self.text()}
        return [{"role": "user", "content": [text, *self.maybe(image), *self.maybe(file)]}]

    def response(self, items):
        """Give the items ids, and sometimes put a reasoning item first.

        An id such as `item5_after_rs4` tells providers.py which reasoning item it depends on.
        """
        reasoning = {"type": "reasoning", "id": f"rs{next(self.numbers)}", "summary": []}
        reasoning = self.maybe(reasoning | {"encrypted_content": "openai+secret"})
        link = f"_after_{reasoning[0]['id']}" if reasoning else ""
        return reasoning + [item | {"id": f"item{next(self.numbers)}{link}"} for item in items]

    def message(self):
        content = [{"type": "output_text", "text": self.text(), "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content}

    def step(self, ids):
        calls, outputs = [], []
        for id in ids:
            kind, key = self.rng.choice([("function", "arguments"), ("custom_tool", "input")])
            call = {"type": f"{kind}_call", "call_id": id.ljust(self.rng.choice([9, 50]), "x")}
            calls.append(call | {"name": "look", key: self.arguments()})
            outputs.append(call | {"type": f"{kind}_call_output", "output": self.text()})
        if self.maybe(True):
            calls.insert(self.rng.randint(0, len(calls)), self.message())
        return self.response(calls) + outputs

    def answer(self):
        action = {"type": "search", "query": "news"}
        search = {"type": "web_search_call", "status": "completed", "action": action}
        return self.response([*self.maybe(search), self.message()])


class Anthropic(Speaker):
    """Generates messages of Anthropic's Messages API."""

    def image(self):
        source = {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
        return self.maybe({"type": "image", "source": source})

    def thinking(self):
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "anthropic+secret"}
        return self.maybe(thinking) + self.maybe({"type": "redacted_thinking", "data": "anthropic"})

    def user(self):
        return [{"role": "user", "content": [*self.image(), {"type": "text", "text": self.text()}]}]

    def step(self, ids):
        use = {"type": "tool_use", "name": "look"}
        calls = [use | {"id": id, "input": {"q": self.text()}} for id in ids]
        results = [
            {
                "type": "tool_result",
                "tool_use_id": id,
                "is_error": bool(self.maybe(True)),
                "content": [{"type": "text", "text": self.text()}, *self.image()],
            }
            for id in ids
        ]
        results += self.maybe({"type": "text", "text": "Go on."})
        return [
            {"role": "assistant", "content": self.thinking() + calls},
            {"role": "user", "content": results},
        ]

    def answer(self):
        hosted = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
        content = [*self.thinking(), *self.maybe(hosted), {"type": "text", "text": self.text()}]
        return [{"role": "assistant", "content": content}]


class Gemini(Speaker):
    """Generates the `contents` of Google's Gemini API."""

    def user(self):
        image = {"inlineData": {"mimeType": "image/png", "data": PNG_BASE64}}
        video = {"file_data": {"mime_type": "video/mp4", "file_uri": "gs://bucket/a.mp4"}}
        parts = [{"text": self.text()}, *self.maybe(image), *self.maybe(video)]
        return [{"role": "user", "parts": parts}]

    def step(self, ids):
        has_ids = self.maybe(True)
        tools = [{"name": self.rng.choice(["look", "maps.find"])} for _ in ids]
        tools = [
            tool | {"id": id} if has_ids else tool for tool, id in zip(tools, ids, strict=True)
        ]
        calls = [{"functionCall": tool | {"args": {"q": self.text()}}} for tool in tools]
        calls[0]["thoughtSignature"] = "gemini+secret+00"
        key = self.rng.choice(["output", "error", "weather"])
        results = [{"functionResponse": tool | {"response": {key: self.text()}}} for tool in tools]
        return [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]

    def answer(self):
        thought = self.maybe({"text": "Hmm.", "thought": True})
        return [{"role": "model", "parts": [*thought, {"text": self.text()}]}]


SPEAKERS = {
    "openai.chat": Chat,
    "openai.responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}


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
