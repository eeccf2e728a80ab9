"""A stand-in for Google's Gemini API."""

import json

from google.genai.types import Content

from tests.unit.formats.providers.common import PNG_BASE64, BaseSpeaker

SECRET = "gemini+secret"


class Speaker(BaseSpeaker):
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


def check(request):
    assert set(request) - {"systemInstruction"} == {"contents"}
    if "systemInstruction" in request:
        assert all(part.text for part in Content(**request["systemInstruction"]).parts)
    contents = [Content.model_validate_json(json.dumps(each)) for each in request["contents"]]
    waiting, previous_role = [], None
    for content in contents:
        assert content.role in ("user", "model")
        assert content.parts
        assert all(part.text != "" or part.thought_signature for part in content.parts)
        assert all(part.file_data.mime_type for part in content.parts if part.file_data)
        calls = [part for part in content.parts if part.function_call]
        results = [part.function_response for part in content.parts if part.function_response]
        answered = [(result.id, result.name) for result in results]
        if content is contents[-1] and answered:
            assert all(each in waiting for each in answered)
        else:
            assert sorted(answered, key=str) == sorted(waiting, key=str), "one result for each call"
        assert not results or content.role == "user"
        if calls:
            assert (previous_role, content.role) == ("user", "model")
            assert calls[0].thought_signature
        waiting = [(part.function_call.id, part.function_call.name) for part in calls]
        assert all(name for _, name in waiting)
        previous_role = content.role
