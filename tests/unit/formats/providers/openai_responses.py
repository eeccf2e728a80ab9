"""A stand-in for OpenAI's Responses API."""

import openai.types.chat
import openai.types.responses
from pydantic import TypeAdapter

from tests.unit.formats.providers.common import NAME, PNG_URL, BaseSpeaker, check_type

RESPONSES_ITEM = TypeAdapter(openai.types.responses.ResponseInputItemParam)
SECRET = "openai+secret"


class Speaker(BaseSpeaker):
    def user(self):
        url = self.rng.choice([PNG_URL, "https://example.com/a.png"])
        image = {"type": "input_image", "detail": "low", "image_url": url}
        file = {"type": "input_file", "file_id": "file-abc"}
        text = {"type": "input_text", "text": self.text()}
        return [{"role": "user", "content": [text, *self.maybe(image), *self.maybe(file)]}]

    def response(self, items):
        """Give the items ids, and sometimes put a reasoning item first.

        An id such as `item5_after_rs4` tells `check` which reasoning item it depends on.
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


def check(request):
    assert list(request) == ["input"]
    items = request["input"]
    waiting, not_awaited, seen = {}, set(), set()
    for index, item in enumerate(items):
        check_type(RESPONSES_ITEM, item)
        kind = item.get("type", "message")
        if kind.endswith("_call_output"):
            assert waiting.pop(item["call_id"]) + "_output" == kind
        elif "call_id" in item:
            assert 0 < len(item["call_id"]) <= 64
            assert item["call_id"] not in seen
            seen.add(item["call_id"])
            assert NAME.fullmatch(item.get("name", "none"))
            waiting[item["call_id"]] = kind
            if item.get("async"):
                not_awaited.add(item["call_id"])
        elif item.get("role") in ("user", "developer", "system"):
            assert waiting.keys() <= not_awaited, "a call has no output"
        if kind == "reasoning":
            assert index + 1 < len(items), "reasoning without its following item"
            assert "id" in items[index + 1], "reasoning without its following item"
        # In these tests, an id that ends in `_after_X` marks an item that needs reasoning item X.
        if needed := item.get("id", "").partition("_after_")[2]:
            assert any(each.get("id") == needed for each in items[:index]), "its reasoning is gone"
