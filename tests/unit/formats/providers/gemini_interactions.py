"""A stand-in for Google's Interactions API."""

import base64
import re
from itertools import groupby

from google.genai import interactions
from google.genai._gaos.types import UnrecognizedStr
from pydantic import BaseModel, TypeAdapter

from tests.unit.formats.providers import gemini
from tests.unit.formats.providers.common import PNG_BASE64, BaseSpeaker

STEP = TypeAdapter(interactions.Step)
# Both of Google's APIs take the signatures of its models.
SECRET = gemini.SECRET
INPUTS = ("user_input", "system_input", "function_result")
IMAGE = {"type": "image", "mime_type": "image/png", "data": PNG_BASE64}


class Speaker(BaseSpeaker):
    def block(self):
        return {"type": "text", "text": self.text()}

    def thought(self):
        summary = {"summary": [{"type": "text", "text": "Hmm."}]} if self.maybe(True) else {}
        return {"type": "thought", "signature": f"{SECRET}+00"} | summary

    def user(self):
        video = {"type": "video", "mime_type": "video/mp4", "uri": "gs://bucket/a.mp4"}
        content = [self.block(), *self.maybe(IMAGE), *self.maybe(video)]
        return [{"type": "user_input", "content": content}]

    def step(self, ids):
        said = [{"type": "model_output", "content": [self.block()]} for _ in self.maybe(True)]
        calls, results = [], []
        for id in ids:
            name, arguments = self.rng.choice(["look", "maps.find"]), {"q": self.text()}
            calls.append({"type": "function_call", "id": id, "name": name, "arguments": arguments})
            forms = [self.text, lambda: {"weather": self.text()}, lambda: [self.block(), IMAGE]]
            result = {"type": "function_result", "call_id": id, "name": name}
            failure = {"is_error": True} if self.maybe(True) else {}
            results.append(result | {"result": self.rng.choice(forms)()} | failure)
        return [self.thought(), *said, *calls, *results]

    def answer(self):
        id = f"search{next(self.numbers)}"
        search = self.maybe(
            {"type": "google_search_call", "id": id, "arguments": {"queries": ["news"]}},
            {"type": "google_search_result", "call_id": id, "result": [], "signature": SECRET},
        )
        citation = {"type": "url_citation", "url": "https://example.com", "end_index": 2}
        block = self.block() | ({"annotations": [citation]} if search else {})
        return [*self.maybe(self.thought()), *search, {"type": "model_output", "content": [block]}]


def check_known(value):
    """The SDK's models let unknown types, fields and media types through, so look for those."""
    assert not isinstance(value, UnrecognizedStr), "an unknown media type"
    if isinstance(value, BaseModel):
        assert not getattr(value, "is_unknown", False), "an unknown or invalid step or block"
        # Validation is lenient, and may return a model that it has not checked.
        type(value).model_validate(value.model_dump(by_alias=True, warnings=False))
        # The model of a result that is an object has no fields of its own.
        if fields := type(value).model_fields:
            assert not value.model_extra, "an unknown field"
            check_known([getattr(value, field) for field in fields])
    elif isinstance(value, list):
        for each in value:
            check_known(each)


def check_step(step):
    kind = step.get("type")
    # The API has returned signatures on calls, which the SDK's type does not declare.
    declared = {k: v for k, v in step.items() if (kind, k) != ("function_call", "signature")}
    check_known(STEP.validate_python(declared))
    if kind == "thought":
        assert base64.urlsafe_b64decode(step.get("signature", "") + "=="), "an unsigned thought"
    elif kind == "function_result":
        assert step["result"] not in ("", []), "an empty result"
    elif kind in ("user_input", "model_output"):
        assert step.get("content"), "an empty step"
    for key in (
        ("content", "summary", "result") if kind == "function_result" else ("content", "summary")
    ):
        for block in step[key] if isinstance(step.get(key), list) else []:
            if block["type"] == "text":
                assert block["text"], "an empty text"
            elif block["type"] != "function":
                assert block.get("data") or block.get("uri"), "media without content"
                is_googles = any(host in block.get("uri", "") for host in ("googleapis", "youtu"))
                assert block.get("mime_type") or is_googles, "media without a type"


def check_response(steps):
    kinds = [step["type"] for step in steps]
    if "thought" in kinds or "function_call" in kinds:
        assert kinds[0] == "thought", "a response must open with a thought"
    has_thought = False
    for step in steps:
        has_thought |= step["type"] == "thought"
        if any(block["type"] == "image" for block in step.get("content", [])):
            assert kinds[0] == "thought", "a response must open with a thought"
            assert has_thought, "an image needs a thought"
            has_thought = False


def check(request):
    assert set(request) - {"system_instruction"} == {"input"}
    interactions.CreateModelInteraction.model_validate(request | {"model": "gemini-3.5-flash"})
    assert request.get("system_instruction") != ""
    steps = request["input"]
    for step in steps:
        check_step(step)
    waiting, hosted, user_has_spoken = {}, set(), False
    for is_input, group in groupby(steps, lambda step: step["type"] in INPUTS):
        run = list(group)
        if not is_input:
            assert user_has_spoken, "the user speaks first"
            assert not waiting, "a call has no result"
            check_response(run)
        for step in run:
            kind = step["type"]
            if kind == "function_call":
                assert step["id"]
                assert step["id"] not in waiting, "calls share an id"
                assert re.fullmatch(r"[\w.:-]+", step["name"], re.ASCII)
                waiting[step["id"]] = step["name"]
            elif kind == "function_result":
                assert step["call_id"] in waiting, "a result has no call"
                assert waiting.pop(step["call_id"]) == step.get("name"), "a result names its call"
            elif kind.endswith("_call"):
                hosted.add(step["id"])
            elif kind.endswith("_result"):
                assert step["call_id"] in hosted, "a hosted result has no call"
                hosted.remove(step["call_id"])
            elif is_input:
                assert not waiting, "a call has no result"
                assert not (hosted and kind == "user_input"), "a hosted call has no result"
                user_has_spoken |= kind == "user_input"
