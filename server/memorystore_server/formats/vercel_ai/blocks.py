"""Takes the AI SDK's messages apart, for the other modules of the format "vercel.ai".

The SDK calls the elements of `content` parts. They are called blocks here, to tell them from the
neutral `Part`. What only one provider understands lies in `providerOptions`, under the name of the
SDK's package for that provider.
"""

from collections.abc import Callable, Iterator

from memorystore.v1.message_pb2 import Reasoning

from ..history import Entry, History
from ..jsontext import Object, as_object, as_objects, as_text, edit, elements, json_array, members

CALL, RESULT = "tool-call", "tool-result"
REQUEST, RESPONSE = "tool-approval-request", "tool-approval-response"
# The kinds that `kinds_of` gives to the call and the result of a tool that the provider runs.
HOSTED_CALL, HOSTED_RESULT = "hosted call", "hosted result"
# "redacted-reasoning" is from version 4 of the SDK.
REASONING_BLOCKS = ("reasoning", "reasoning-file", "redacted-reasoning")
# The names of the packages for each provider that signs reasoning. The first is the one to write.
PACKAGES = {
    "anthropic": ("anthropic",),
    "bedrock": ("amazonBedrock", "bedrock"),
    "gemini": ("google", "googleVertex", "vertex"),
    "openai": ("openai", "azure"),
}
# The options in which each provider's package keeps the signature of reasoning.
_SIGNATURE_KEYS = {
    "anthropic": ("signature", "redactedData"),
    "bedrock": ("signature", "redactedData", "redactedContent"),
    "gemini": ("thoughtSignature", "signature"),
    "openai": ("reasoningEncryptedContent",),
}
# `providerOptions` has the other names in a model's result and in version 4.
OPTIONS_KEYS = ("providerOptions", "providerMetadata", "experimental_providerMetadata")

# Gets a block's kind, the block, and its JSON text. Returns its new text, or None to remove it.
BlockEdit = Callable[[str, Object, str], str | None]


def blocks_of(item: Object) -> list[Object]:
    """Return a message's blocks. String content counts as one block."""
    content = item.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def block_texts(item: Object, text: str) -> list[str]:
    """Return the JSON text of each of `blocks_of`."""
    content = item.get("content")
    if isinstance(content, str):
        return [f'{{"type":"text","text":{members(text)["content"]}}}']
    return list(elements(members(text)["content"])) if isinstance(content, list) else []


def kinds_of(item: Object) -> Iterator[tuple[str, Object]]:
    """Yield each block with its kind, which is its type unless it belongs to a hosted tool.

    A hosted tool's call says `providerExecuted`. Its result has no such mark, but lies in the
    model's message. Only the result that reports a denied approval lies in a tool message.
    """
    is_models = item.get("role") == "assistant"
    agents_calls: set[str] = set()
    previous: Object = {}
    for block in blocks_of(item):
        kind = as_text(block.get("type"))
        if kind == CALL and block.get("providerExecuted") is True:
            kind = HOSTED_CALL
        elif kind == CALL:
            agents_calls.add(call_id_of(block))
        elif kind == RESULT and (
            call_id_of(block) not in agents_calls if is_models else _is_hosted(block, previous)
        ):
            kind = HOSTED_RESULT
        yield kind, block
        previous = block


def _is_hosted(result: Object, previous: Object) -> bool:
    output = as_object(result.get("output"))
    return output.get("type") == "execution-denied" and (
        "approvalId" in options_for("openai", output)
        or (previous.get("providerExecuted") is True and previous.get("approved") is False)
    )


def call_id_of(block: Object) -> str:
    return as_text(block.get("toolCallId"))


def options_for(provider: str, holder: Object) -> Object:
    """Return what a message, a block or an output holds for one of `PACKAGES`."""
    for key in OPTIONS_KEYS:
        if options := as_object(holder.get(key)):
            found = (as_object(options.get(package)) for package in PACKAGES[provider])
            return next(filter(None, found), {})
    return {}


def reasoning_of(block: Object) -> Reasoning:
    """Read one of `REASONING_BLOCKS`. It has no provider if its options name none."""
    text = as_text(block.get("text"))
    for provider, keys in _SIGNATURE_KEYS.items():
        options = options_for(provider, block)
        signature = next(filter(None, (as_text(options.get(key)) for key in keys)), "")
        # If OpenAI stores the reasoning, the block has only its id.
        if signature or options.get("itemId"):
            # On Bedrock only Claude signs its reasoning, but other models may redact theirs.
            is_claudes = provider == "bedrock" and not options.get("redactedContent")
            signer = "anthropic" if is_claudes else provider
            return Reasoning(text=text, signature=signature, provider=signer)
    # Version 4 keeps a signature beside the text. It came from Anthropic's models, and no other.
    key = "data" if block.get("type") == "redacted-reasoning" else "signature"
    signature = as_text(block.get(key))
    return Reasoning(text=text, signature=signature, provider="anthropic" if signature else "")


def with_options(provider: str, holder: Object, text: str, **changes: str | None) -> str:
    """Return a holder's JSON with some of its `providerOptions` for a provider set or removed."""
    options = as_object(holder.get("providerOptions"))
    packages = [name for name in PACKAGES[provider] if as_object(options.get(name))]
    if not (packages or any(changes.values())):
        return text
    written = members(text)["providerOptions"] if options else "{}"
    edited = {name: edit(members(written)[name], **changes) for name in packages}
    edited = edited or {PACKAGES[provider][0]: edit("{}", **changes)}
    return edit(text, providerOptions=edit(written, **edited))


def edited_blocks(item: Object, text: str, change: BlockEdit) -> str | None:
    """Return a message's JSON with each block passed through `change`, or None if none is left."""
    pairs = zip(kinds_of(item), block_texts(item, text), strict=True)
    rest = [new for (kind, block), written in pairs if (new := change(kind, block, written))]
    return edit(text, content=json_array(rest)) if rest else None


def amend_blocks(entry: Entry, history: History, change: BlockEdit, how: str) -> None:
    """Pass each block of an entry through `change`. An entry with no block left is not sent."""
    if native := edited_blocks(entry.item, entry.native, change):
        history.amend(entry, native, how)
    else:
        entry.native, entry.content = "", []
        history.note_adapted(entry, how)


def is_tool_message(entry: Entry) -> bool:
    """Tell whether an entry holds nothing but results and answers to approval requests."""
    is_native = bool(entry.native) and entry.item.get("role") == "tool"
    return is_native or (bool(entry.results) and not entry.content)
