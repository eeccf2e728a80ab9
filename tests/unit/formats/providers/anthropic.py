"""A stand-in for Anthropic's Messages API."""

import json

import anthropic.types
from pydantic import TypeAdapter

from tests.unit.formats.providers.common import NAME, PNG_BASE64, BaseSpeaker, check_type

ANTHROPIC_MESSAGE = TypeAdapter(anthropic.types.MessageParam)
SECRET = "anthropic+secret"


class Speaker(BaseSpeaker):
    def image(self):
        source = {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
        return self.maybe({"type": "image", "source": source})

    def thinking(self):
        thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "anthropic+secret"}
        return self.maybe(thinking) + self.maybe({"type": "redacted_thinking", "data": "anthropic"})

    def user(self):
        return [{"role": "user", "content": [*self.image(), {"type": "text", "text": self.text()}]}]

    def result(self, id):
        is_error = bool(self.maybe(True))
        content = [{"type": "text", "text": self.text()}, *([] if is_error else self.image())]
        return {"type": "tool_result", "tool_use_id": id, "is_error": is_error, "content": content}

    def step(self, ids):
        use = {"type": "tool_use", "name": "look"}
        calls = [use | {"id": id, "input": {"q": self.text()}} for id in ids]
        results = [self.result(id) for id in ids]
        results += self.maybe({"type": "text", "text": "Go on."})
        return [
            {"role": "assistant", "content": self.thinking() + calls},
            {"role": "user", "content": results},
        ]

    def answer(self):
        id = f"srvtoolu_{next(self.numbers)}"
        search = {"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}
        found = {"type": "web_search_tool_result", "tool_use_id": id, "content": []}
        content = [
            *self.thinking(),
            *self.maybe(search, found),
            {"type": "text", "text": self.text()},
        ]
        return [{"role": "assistant", "content": content}]


def check_result(block, waiting, running):
    id, content = block["tool_use_id"], block.get("content")
    (running if id in running else waiting).remove(id)
    if block.get("status") == "running":
        running.add(id)
    if block.get("is_error"):
        assert content
        assert isinstance(content, str) or all(each["type"] == "text" for each in content)


def check(request):
    assert set(request) - {"system"} == {"messages"}
    if "system" in request:
        check_type(ANTHROPIC_MESSAGE, {"role": "system", "content": request["system"]})
    assert [message["role"] for message in request["messages"][:1]] in ([], ["user"])
    assert json.dumps(request).count('"cache_control": {') <= 4
    # Anthropic merges consecutive messages of the same role, so the rules apply after merging.
    turns = []
    for message in request["messages"]:
        check_type(ANTHROPIC_MESSAGE, message)
        content = message["content"]
        assert content, "empty content"
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks)
        else:
            turns.append((message["role"], list(blocks)))
    seen, waiting, running = set(), [], set()
    for role, blocks in turns:
        assert not waiting or role == "user"
        assert blocks[-1]["type"] != "thinking"
        for block in blocks:
            if block["type"] == "tool_result":
                assert role == "user"
                check_result(block, waiting, running)
                continue
            if block["type"] == "server_tool_use":
                seen.add(block["id"])
            assert block["type"] != "web_search_tool_result" or block["tool_use_id"] in seen
            assert role == "assistant" or not waiting, "results must come first"
            assert block["type"] != "text" or block["text"].strip()
            assert role == "user" or block["type"] not in ("image", "document")
            if block["type"] in ("thinking", "redacted_thinking"):
                assert role == "assistant"
                assert (block.get("signature") or block["data"]).startswith("anthropic")
            if block["type"] == "tool_use":
                assert role == "assistant"
                assert NAME.fullmatch(block["id"])
                assert NAME.fullmatch(block["name"])
                assert block["id"] not in seen
                seen.add(block["id"])
                waiting.append(block["id"])
        assert role == "assistant" or not waiting or blocks is turns[-1][1]
