"""A stand-in for Amazon Bedrock's Converse API. It reads botocore's model, and makes no client."""

import base64
import re
from collections import Counter

from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import ParamValidator

from tests.unit.formats.providers.common import NAME, PNG_BASE64, BaseSpeaker

SERVICE = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
REQUEST = SERVICE.operation_model("Converse").input_shape
# Anthropic can verify what Claude signed on Bedrock, but nobody else gets `redactedContent`.
SECRET = base64.b64encode(b"bedrock+secret").decode()
DOCUMENT_NAME = re.compile(r"[\w()\[\]-]+( [\w()\[\]-]+)*", re.ASCII)


class Speaker(BaseSpeaker):
    def image(self):
        return self.maybe({"image": {"format": "png", "source": {"bytes": PNG_BASE64}}})

    def reasoning(self):
        thought = {"reasoningText": {"text": "Hmm.", "signature": "anthropic+signed+on+bedrock"}}
        forms = self.maybe(thought) + self.maybe({"redactedContent": SECRET})
        return [{"reasoningContent": form} for form in forms]

    def user(self):
        text = self.text()
        block = self.rng.choice([{"text": text}, {"guardContent": {"text": {"text": text}}}])
        return [{"role": "user", "content": [*self.image(), block]}]

    def result(self, id):
        text = self.text()
        found = {"source": "https://example.com", "title": "A page", "content": [{"text": text}]}
        content = [
            self.rng.choice([{"text": text}, {"json": {"a": text}}, {"searchResult": found}])
        ]
        if self.maybe(True):
            return {"toolResult": {"toolUseId": id, "content": content, "status": "error"}}
        return {"toolResult": {"toolUseId": id, "content": content + self.image()}}

    def step(self, ids):
        uses = [{"toolUseId": id, "name": "look", "input": {"q": self.text()}} for id in ids]
        results = [self.result(id) for id in ids] + self.maybe({"text": "Go on."})
        return [
            {"role": "assistant", "content": self.reasoning() + [{"toolUse": use} for use in uses]},
            {"role": "user", "content": results},
        ]

    def answer(self):
        id = {"toolUseId": f"tooluse_{next(self.numbers)}"}
        use = id | {"name": "nova_grounding", "input": {}, "type": "server_tool_use"}
        found = id | {"content": [{"text": "[HIDDEN]"}], "type": "nova_grounding_result"}
        said = {"text": self.text()}
        citation = {"location": {"web": {"url": "https://example.com"}}}
        cited = {"citationsContent": {"content": [said], "citations": [citation]}}
        hosted = self.maybe({"toolUse": use}, {"toolResult": found})
        content = [*self.reasoning(), *hosted, self.rng.choice([said, cited])]
        return [{"role": "assistant", "content": content}]


def check(request, maker=""):
    """`maker` adds the rules of that maker's models."""
    assert set(request) - {"system"} == {"messages"}
    report = ParamValidator().validate(request | {"modelId": "model"}, REQUEST)
    assert not report.has_errors(), report.generate_report()
    check_values(request, REQUEST)
    messages = request["messages"]
    assert request.get("system") != []
    assert all(block.get("text", "x").strip() for block in request.get("system", []))
    waiting = []
    for at, message in enumerate(messages):
        assert message["role"] == ("user", "assistant")[at % 2], "roles must alternate"
        assert message["content"], "empty content"
        if at % 2:
            assert not waiting, "a call has no result"
            waiting = check_models_message(message["content"], maker)
        else:
            check_users_message(message["content"], waiting, maker)
    blocks = [block for message in messages for block in nested(message["content"])]
    ids = [use["toolUseId"] for use in values(blocks, "toolUse")]
    assert len(ids) == len(set(ids))
    assert all(text.strip() for text in values(blocks, "text"))
    check_files(blocks, maker)
    check_citations(blocks)
    check_cache_points([request.get("system", []), *(each["content"] for each in messages)], maker)


def check_values(value, shape):
    """Check what botocore leaves to the service: enums, patterns, maximums and base64."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for key, member in value.items():
            # Responses mark an ordinary call with this type, which the model's enum lacks.
            if (key, member) != ("type", "tool_use"):
                check_values(member, shape.members[key])
    elif shape.type_name == "list":
        for member in value:
            check_values(member, shape.member)
    elif shape.type_name == "blob":
        assert base64.b64decode(value, validate=True)
    elif shape.type_name == "string":
        assert not shape.enum or value in shape.enum
        assert len(value) <= shape.metadata.get("max", len(value))
        assert re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value)


def values(blocks, kind):
    return [block[kind] for block in blocks if kind in block]


def kinds_in(blocks):
    return [kind for block in blocks for kind in block if kind != "cachePoint"]


def nested(blocks):
    for block in blocks:
        yield block
        yield from block.get("toolResult", {}).get("content", [])


def check_models_message(blocks, maker):
    """Return the ids of the calls that the next message must answer."""
    kinds, uses = kinds_in(blocks), values(blocks, "toolUse")
    assert {"image", "document", "video", "audio"}.isdisjoint(kinds)
    assert kinds[-1] != "reasoningContent"
    assert all(isinstance(use["input"], dict) for use in uses)
    hosted = [use["toolUseId"] for use in uses if use.get("type") == "server_tool_use"]
    assert hosted == [result["toolUseId"] for result in values(blocks, "toolResult")]
    calls = [use["toolUseId"] for use in uses if use["toolUseId"] not in hosted]
    for reasoning in values(blocks, "reasoningContent"):
        assert maker in ("", "anthropic")
        if thought := reasoning.get("reasoningText"):
            signature = thought.get("signature", "" if maker else "anthropic")
            assert not signature.startswith(("openai", "gemini"))
            assert signature
    if maker == "anthropic":
        assert all(map(NAME.fullmatch, calls))
        assert not calls or kinds[-1] == "toolUse"
    elif maker and calls:
        assert set(kinds) == {"toolUse"}
    return calls


def check_users_message(blocks, waiting, maker):
    kinds, results = kinds_in(blocks), values(blocks, "toolResult")
    assert {"toolUse", "reasoningContent"}.isdisjoint(kinds)
    assert set(kinds[: len(results)]) <= {"toolResult"}, "results must come first"
    assert "document" not in kinds or "text" in kinds, "a document needs a text"
    for result in results:
        waiting.remove(result["toolUseId"])
        assert result["content"]
        assert all(isinstance(each, dict) for each in values(result["content"], "json"))
        inner = set(kinds_in(result["content"]))
        assert maker != "mistral" or "image" not in inner
        if maker == "anthropic" and result.get("status") == "error":
            assert inner.isdisjoint({"image", "document"})
    assert not waiting or len(results) == len(kinds), "a call has no result"
    if results and maker:
        assert set(kinds) == {"toolResult"} if maker != "anthropic" else "document" not in kinds


def check_files(blocks, maker):
    documents = values(blocks, "document")
    files = documents + values(blocks, "image")
    assert len(documents) <= 5
    assert len(files) <= (100 if maker == "anthropic" else 20)
    assert len({document["name"] for document in documents}) == len(documents)
    for document in documents:
        assert DOCUMENT_NAME.fullmatch(document["name"])
        is_text = not {"text", "content"}.isdisjoint(document["source"])
        if document.get("citations", {}).get("enabled"):
            assert document.get("format") != "txt" or "bytes" not in document["source"]
        else:
            assert not is_text
    if maker == "anthropic":
        assert {"video", "audio"}.isdisjoint(kinds_in(blocks))
        assert not any("s3Location" in file["source"] for file in files)


def check_citations(blocks):
    seen = Counter()
    for block in blocks:
        seen.update(block.keys())
        for citation in block.get("citationsContent", {}).get("citations", []):
            for place in citation.get("location", {}).values():
                assert place.get("documentIndex", -1) < seen["document"]
                assert place.get("searchResultIndex", -1) < seen["searchResult"]


def check_cache_points(contents, maker):
    lives = []
    for blocks in contents:
        for before, block in zip([None, *blocks], blocks, strict=False):
            if "cachePoint" in block:
                assert before, "nothing to cache"
                assert {"cachePoint", "reasoningContent", "video"}.isdisjoint(before)
                assert before.get("document", {"format": "pdf"})["format"] == "pdf"
                lives.append(block["cachePoint"].get("ttl", "5m"))
    assert len(lives) <= (4 if maker in ("", "anthropic") else 0)
    assert lives == sorted(lives), "an hour may not follow five minutes"
