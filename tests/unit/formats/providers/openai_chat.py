"""A stand-in for OpenAI's Chat Completions API."""

import openai.types.chat
import openai.types.responses
from pydantic import TypeAdapter

from tests.unit.formats.providers.common import NAME, PNG_URL, BaseSpeaker, check_type

CHAT_MESSAGE = TypeAdapter(openai.types.chat.ChatCompletionMessageParam)
SECRET = None


class Speaker(BaseSpeaker):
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


def check(request):
    assert list(request) == ["messages"]
    waiting, seen = [], set()
    for message in request["messages"]:
        check_type(CHAT_MESSAGE, message)
        assert NAME.fullmatch(message.get("name", "none"))
        assert message.get("content") != []
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "only tool messages may follow calls"
        assert message.get("content") is not None or message.get("tool_calls")
        assert message.get("tool_calls") != []
        for call in message.get("tool_calls", []):
            assert 0 < len(call["id"]) <= 40
            assert call["id"] not in seen
            seen.add(call["id"])
            assert NAME.fullmatch(call["function"]["name"])
            waiting.append(call["id"])
