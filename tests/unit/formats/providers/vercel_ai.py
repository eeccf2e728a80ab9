"""A stand-in for Vercel's AI SDK, version 7, and for the providers behind it.

The SDK is in TypeScript, so its types are stated again here, as far as JSON can spell them: without
`URL` objects and byte arrays. tests/interop/test_vercel_ai.py compares them with the SDK's schema.
"""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter

from tests.unit.formats.providers.common import NAME, PNG_BASE64, PNG_URL, BaseSpeaker

# The SDK has no signatures of its own. It hands each provider's on to that provider.
SECRET = None
RELAYS_SIGNATURES = True
# How the other stand-ins' signatures begin, and the SDK's packages that may get them.
PACKAGES = {
    "anthropic": {"anthropic", "amazonBedrock", "bedrock"},
    "gemini": {"google", "googleVertex", "vertex"},
    "openai": {"openai", "azure"},
}


class Strict(BaseModel):
    """An optional field may be absent but not null, so its default does not have its type."""

    model_config = ConfigDict(extra="forbid", strict=True)


class WithOptions(Strict):
    providerOptions: dict[str, dict[str, JsonValue]] = None


def one_of(*models):
    union = models[0]
    for model in models[1:]:
        union |= model
    return Annotated[union, Field(discriminator="type")]


Ids = dict[str, str]


class Data(Strict):
    type: Literal["data"]
    data: str


class Reference(Strict):
    type: Literal["reference"]
    reference: Ids


class InlineText(Strict):
    type: Literal["text"]
    text: str


class Text(WithOptions):
    type: Literal["text"]
    text: str


class Image(WithOptions):
    type: Literal["image"]
    image: str | Ids
    mediaType: str = None


class OutputFile(WithOptions):
    type: Literal["file"]
    data: one_of(Data, Reference, InlineText)
    mediaType: str
    filename: str = None


class File(OutputFile):
    data: one_of(Data, Reference, InlineText) | str | Ids


class OutputData(WithOptions):
    type: Literal["file-data", "image-data"]
    data: str
    mediaType: str
    filename: str = None


class OutputUrl(WithOptions):
    type: Literal["file-url", "image-url"]
    url: str
    mediaType: str = None


class OutputId(WithOptions):
    type: Literal["file-id", "image-file-id"]
    fileId: str | Ids


class OutputReference(WithOptions):
    type: Literal["file-reference", "image-file-reference"]
    providerReference: Ids


class OutputCustom(WithOptions):
    type: Literal["custom"]


class Custom(OutputCustom):
    kind: str


class Thought(WithOptions):
    type: Literal["reasoning"]
    text: str


class ThoughtFile(WithOptions):
    type: Literal["reasoning-file"]
    data: Data | str
    mediaType: str


class TextOutput(WithOptions):
    type: Literal["text", "error-text"]
    value: str


class JsonOutput(WithOptions):
    type: Literal["json", "error-json"]
    value: JsonValue


class Denial(WithOptions):
    type: Literal["execution-denied"]
    reason: str = None


class ContentOutput(Strict):
    type: Literal["content"]
    value: list[
        one_of(Text, OutputFile, OutputData, OutputUrl, OutputId, OutputReference, OutputCustom)
    ]


class Call(WithOptions):
    type: Literal["tool-call"]
    toolCallId: str
    toolName: str
    input: JsonValue
    providerExecuted: bool = None


class Result(WithOptions):
    type: Literal["tool-result"]
    toolCallId: str
    toolName: str
    output: one_of(TextOutput, JsonOutput, Denial, ContentOutput)


class Request(Strict):
    type: Literal["tool-approval-request"]
    approvalId: str
    toolCallId: str
    reason: str = None
    isAutomatic: bool = None
    signature: str = None
    inputSchemaInput: JsonValue = None


class Approval(Strict):
    type: Literal["tool-approval-response"]
    approvalId: str
    approved: bool
    reason: str = None
    providerExecuted: bool = None


class Message(WithOptions):
    summary: bool = None


class System(Message):
    role: Literal["system"]
    content: str


class User(Message):
    role: Literal["user"]
    content: str | list[one_of(Text, Image, File)]


class Assistant(Message):
    role: Literal["assistant"]
    content: str | list[one_of(Text, Custom, File, Thought, ThoughtFile, Call, Result, Request)]


class Tool(Message):
    role: Literal["tool"]
    content: list[one_of(Result, Approval)]


class Prompt(Strict):
    instructions: str | System | list[System] = None
    # Unless the caller opts in, the SDK refuses a system message here.
    messages: list[Annotated[User | Assistant | Tool, Field(discriminator="role")]]


PROMPT = TypeAdapter(Prompt)


class Speaker(BaseSpeaker):
    def options(self, package, **options):
        return {"providerOptions": {package: options}}

    def image(self):
        file = {"type": "file", "mediaType": "image/png"}
        forms = [
            {"type": "image", "image": PNG_BASE64},
            {"type": "image", "image": PNG_URL},
            file | {"data": PNG_BASE64, "filename": "a.png"},
            file | {"data": {"type": "data", "data": PNG_BASE64}, "mediaType": "image"},
            file | {"data": "https://example.com/a.png"},
        ]
        return self.maybe(self.rng.choice(forms))

    def user(self):
        self.package = self.rng.choice(["anthropic", "google", "openai", "deepseek"])
        text = self.text()
        content = self.rng.choice([text, [{"type": "text", "text": text}, *self.image()]])
        return [{"role": "user", "content": content}]

    def response(self, blocks):
        """Return the model's message, sometimes with the reasoning of this turn's provider.

        An item id such as `item5_after_rs4` tells `check` which reasoning it depends on.
        """
        thought = {"type": "reasoning", "text": "Hmm."}
        if not self.maybe(True):
            return {"role": "assistant", "content": blocks}
        thoughts = [thought]
        if self.package == "anthropic":
            thoughts = [thought | self.options("anthropic", signature="anthropic+secret")]
            redacted = self.options("anthropic", redactedData="anthropic+secret")
            thoughts += self.maybe(thought | {"text": ""} | redacted)
        elif self.package == "google" and blocks[0]["type"] == "tool-call":
            blocks[0] |= self.options("google", thoughtSignature="gemini+secret+00")
        elif self.package == "openai":
            id = f"rs{next(self.numbers)}"
            thought |= self.options("openai", itemId=id, reasoningEncryptedContent="openai+secret")
            for block in blocks:
                if block["type"] in ("text", "tool-call"):
                    block |= self.options("openai", itemId=f"item{next(self.numbers)}_after_{id}")
        return {"role": "assistant", "content": thoughts + blocks}

    def output(self):
        kind = self.rng.choice(["text", "json", "error-text", "error-json", "content", "denied"])
        if kind == "denied":
            return {"type": "execution-denied", "reason": self.text()}
        if kind != "content":
            return {"type": kind, "value": {"a": self.text()} if "json" in kind else self.text()}
        data = {"type": "data", "data": PNG_BASE64}
        image = self.maybe({"type": "file", "data": data, "mediaType": "image/png"})
        return {"type": kind, "value": [{"type": "text", "text": self.text()}, *image]}

    def step(self, ids):
        tools = [{"toolCallId": id, "toolName": "look"} for id in ids]
        calls = [{"type": "tool-call", **tool, "input": {"q": self.text()}} for tool in tools]
        results = [{"type": "tool-result", **tool, "output": self.output()} for tool in tools]
        if not self.maybe(True):
            return [self.response(calls), {"role": "tool", "content": results}]
        # The last call needs approval, so the SDK first runs the others.
        approval = {"approvalId": f"approval_{ids[-1]}"}
        request = {"type": "tool-approval-request", **approval, "toolCallId": ids[-1]}
        is_approved = results[-1]["output"]["type"] != "execution-denied"
        answer = {"type": "tool-approval-response", **approval, "approved": is_approved}
        contents = filter(None, [results[:-1], [answer], results[-1:]])
        others = [{"role": "tool", "content": content} for content in contents]
        return [self.response([*calls, request]), *others]

    def answer(self):
        tool = {"toolCallId": f"srvtoolu_{next(self.numbers)}", "toolName": "web_search"}
        search = {"type": "tool-call", **tool, "input": {}, "providerExecuted": True}
        found = {"type": "tool-result", **tool, "output": {"type": "json", "value": []}}
        hosted = self.maybe(search, found) if self.package in ("anthropic", "openai") else []
        return [self.response([*hosted, {"type": "text", "text": self.text()}])]


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def check(request):
    PROMPT.validate_python(request)
    messages = request["messages"]
    assert [message["role"] for message in messages[:1]] in ([], ["user"])
    text = json.dumps(request)
    assert max(text.count('"cacheControl"'), text.count('"cachePoint"')) <= 4
    for at, message in enumerate(messages):
        blocks = blocks_of(message)
        assert any(block["type"] != "text" or block["text"].strip() for block in blocks), "empty"
        is_final = at + 1 == len(messages) or messages[at + 1]["role"] != "assistant"
        if is_final and len(blocks) == 1:
            assert blocks[0]["type"] != "reasoning", "reasoning that nothing follows"
        check_blocks(blocks)
    check_tools(messages)


def check_blocks(blocks):
    item_ids = set()
    for block in blocks:
        options = block.get("providerOptions", {})
        assert block["type"] != "text" or options or not block["text"].isspace(), "blank text"
        # The schema takes this for a file's ids, but the SDK then expects a `URL` object in it.
        assert not isinstance(block.get("data"), dict) or "url" not in block["data"]
        for package, values in options.items():
            for start, packages in PACKAGES.items():
                has_signature = any(str(value).startswith(start) for value in values.values())
                assert package in packages or not has_signature, "another provider's signature"
        if id := options.get("openai", {}).get("itemId"):
            assert id.partition("_after_")[2] in {"", *item_ids}, "its reasoning is gone"
            assert block["type"] != "reasoning" or block is not blocks[-1]
            item_ids.add(id)


def check_tools(messages):
    """Assert that calls, results and approvals come in the order that the SDK expects."""
    seen, waiting, hosted, hosted_waiting, requests = set(), set(), set(), set(), {}
    for message in messages:
        role, blocks = message["role"], blocks_of(message)
        assert role == "tool" or not waiting, "a call has no result"
        assert role != "user" or not hosted_waiting, "a hosted tool's call has no result"
        unanswered = waiting | hosted_waiting
        for block in blocks:
            kind, id = block["type"], block.get("toolCallId")
            if kind == "tool-call" and block.get("providerExecuted"):
                hosted.add(id)
                hosted_waiting.add(id)
            elif kind == "tool-call":
                assert id
                assert id not in seen
                assert NAME.fullmatch(block["toolName"])
                seen.add(id)
                waiting.add(id)
            elif kind == "tool-result" and role == "tool" and id not in hosted:
                assert id in waiting, "a result has no call"
                assert block["output"] != {"type": "error-text", "value": ""}
                waiting.remove(id)
            elif kind == "tool-result":
                assert id in hosted, "a hosted tool's result has no call"
                hosted_waiting.discard(id)
            elif kind == "tool-approval-request":
                assert id in waiting | hosted_waiting, "a request has no call"
                requests[block["approvalId"]] = id
            elif kind == "tool-approval-response":
                assert requests.get(block["approvalId"]) in unanswered, "a stray approval"
