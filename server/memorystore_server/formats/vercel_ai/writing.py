"""Writes a history as the `instructions` and `messages` of the AI SDK's `generateText`.

The SDK passes a history on to whichever provider the caller's model belongs to, and converts little
on the way. So what is written from parts keeps to the rules that its main providers share, unless
`WindowOptions.provider` names one. A signature goes under the name of its provider's package, where
no other package looks.
"""

import re
from collections.abc import Iterator, Sequence

from memorystore.v1.message_pb2 import (
    ROLE_ASSISTANT,
    ROLE_DEVELOPER,
    ROLE_USER,
    Media,
    Reasoning,
)

from ..block_messages import OPENING_USER_TEXT
from ..call_ids import CallRules, adapt_calls, plain_name
from ..gemini.writing import signature_json
from ..history import NO_CONTENT, Call, Content, Entry, History, Result, without_blanks
from ..jsontext import Object, edit, json_array, json_object, quote
from ..signatures import is_redacted
from .blocks import (
    CALL,
    PACKAGES,
    REQUEST,
    RESULT,
    block_texts,
    call_id_of,
    edited_blocks,
)
from .cache_marks import limit_cache_marks
from .files import file_block, sendable_file
from .links import pending_approvals, repair_links
from .schema import fit_schema


def _relabel(entry: Entry) -> str:
    calls, results = iter(entry.calls), iter(entry.results)
    new_ids = {call.stored.id: call.id for call in entry.calls}

    def relabel_block(kind: str, block: Object, text: str) -> str:
        if kind == CALL:
            call = next(calls)
            new_ids[call.stored.id] = call.id
            return edit(text, toolCallId=quote(call.id), toolName=quote(call.name))
        if kind == RESULT:
            result = next(results)
            return edit(text, toolCallId=quote(result.call_id), toolName=quote(result.name))
        if kind == REQUEST and call_id_of(block) in new_ids:
            return edit(text, toolCallId=quote(new_ids[call_id_of(block)]))
        return text

    return edited_blocks(entry.item, entry.native, relabel_block) or ""


# Another format's call gets an id that both Anthropic and OpenAI take. The SDK's own call keeps any
# id and any name, because the SDK runs an approved call by that name, and answers it by that id.
_CALL_RULES = CallRules(
    id_syntax=re.compile(r"[a-zA-Z0-9_-]{1,40}"),
    name_syntax=re.compile(r".+", re.DOTALL),
    relabel=_relabel,
    needs_no_id=lambda call: bool(call.entry.native and call.id),
)


def write(history: History) -> str:
    if history.is_window:
        for entry in [history.system, *history.entries] if history.system else history.entries:
            if entry.native and "role" in entry.item:
                fit_schema(entry, history)
    for entry in history.entries:
        if not entry.native:
            _prepare_parts(entry, history)
    adapt_calls(history, _CALL_RULES)
    if history.is_window:
        repair_links(history)
        limit_cache_marks(history)
    instructions = _instructions_json(history)
    return json_object(instructions=instructions, messages=json_array(_messages(history)))


def _instructions_json(history: History) -> str | None:
    """Return the system prompt as a string, a system message or several, or None if it is empty."""
    if not (entry := history.system):
        return None
    if entry.native and entry.item.get("role") == "system":
        return entry.native
    history.rebuild(entry, "it is no system message")
    texts = [str(text) for text in without_blanks(history.text_only(entry))]
    if len(texts) > 1:
        return json_array(json_object(role='"system"', content=quote(text)) for text in texts)
    return quote(texts[0]) if texts else None


def _prepare_parts(entry: Entry, history: History) -> None:
    """Leave in an entry's content only what will be written, in the form that it will have."""
    if (text := entry.plain_text()) and not text.isspace():
        return
    had_content = bool(entry.content)
    entry.content = _sendable(entry.content, entry, history)
    if had_content and not (entry.content or entry.results) and entry.role == ROLE_USER:
        # If the user's message were dropped, the model would seem to be answering itself.
        history.note_adapted(entry, "a placeholder stands for a user message with nothing to send")
        entry.content = [NO_CONTENT]
    for call in entry.calls:
        if (name := plain_name(call.name) or "tool") != call.name:
            call.name = name
            history.note_adapted(entry, "a tool's name was changed to fit the provider")


def _sendable(
    content: Sequence[Content], entry: Entry, history: History, *, is_output: bool = False
) -> list[Content]:
    kept: list[Content] = []
    for piece in content:
        sendable: Content | None = piece
        if isinstance(piece, Media):
            sendable = sendable_file(piece, entry, history, is_output=is_output)
        elif isinstance(piece, Reasoning) and not _can_send(piece, entry, history):
            sendable = None
        if sendable is None:
            history.note_cannot_carry(entry, piece)
        else:
            kept.append(sendable)
    return without_blanks(kept)


def _can_send(reasoning: Reasoning, entry: Entry, history: History) -> bool:
    """Gemini and the services that sign no reasoning take its text alone. The others do not."""
    if history.provider not in ("", reasoning.provider):
        return False
    is_plain = bool(reasoning.text) and reasoning.provider in ("", "gemini")
    return is_plain or _signature_options(reasoning, entry) is not None


def _signature_options(reasoning: Reasoning, entry: Entry) -> str | None:
    """Return the `providerOptions` that carry some reasoning's signature, or None if none can."""
    provider, signature = reasoning.provider, reasoning.signature
    if provider == "gemini":
        return _gemini_options(signature)
    if not signature:
        return None
    if provider == "anthropic" and (redacted := is_redacted(reasoning, entry)) is not None:
        # Bedrock's package would give the signature to any model, so it gets only its own.
        providers = [provider, "bedrock"] if entry.origin == "bedrock" else [provider]
        return _options_json(providers, "redactedData" if redacted else "signature", signature)
    key = {"bedrock": "redactedContent", "openai": "reasoningEncryptedContent"}.get(provider)
    return key and _options_json([provider], key, signature)


def _gemini_options(signature: str) -> str | None:
    """Gemini refuses a signature that is not base64. The SDK supplies a stand-in for none."""
    is_valid = signature_json(signature)
    return _options_json(["gemini"], "thoughtSignature", signature) if is_valid else None


def _options_json(providers: list[str], key: str, signature: str) -> str:
    options = json_object(**{key: quote(signature)})
    return json_object(**{PACKAGES[provider][0]: options for provider in providers})


def _messages(history: History) -> Iterator[str]:
    entries = []
    for entry in history.entries:
        if entry.native or entry.content or entry.results:
            entries.append(entry)
        else:
            history.note_left_out(entry, "a message with no content")
    if history.is_window and entries and entries[0].role == ROLE_ASSISTANT:
        history.note_adapted(entries[0], "a user message was put first")
        yield json_object(role='"user"', content=quote(OPENING_USER_TEXT))
    joined = pending_approvals(entries) if history.is_window else []
    for group in history.grouped(entries[: len(entries) - len(joined)]):
        if group[0].results:
            for entry in group:
                yield entry.native or _message("tool", _blocks(entry, history))
            # Such an entry may also hold words of the user's, which have to follow all the results.
            others = (entry for entry in group if entry.content and not entry.native)
            yield from (_content_message(entry, history) for entry in others)
        elif _is_split_response(group):
            yield _joined(group, "assistant", history, "the other messages of its response")
        else:
            yield from (entry.native or _content_message(entry, history) for entry in group)
    if joined:
        yield _joined(joined, "tool", history, "the last message, where the SDK finds approvals")


def _is_split_response(group: list[Entry]) -> bool:
    """Tell whether a response has calls before its last message, or reasoning in one of its own.

    OpenAI's Chat Completions and Gemini take results only after the one message with all the calls.
    """
    return all(entry.item.get("role") or not entry.native for entry in group) and any(
        entry.calls or (not entry.native and isinstance(entry.content[-1], Reasoning))
        for entry in group[:-1]
    )


def _joined(entries: list[Entry], role: str, history: History, others: str) -> str:
    for entry in entries:
        if entry.native:
            history.note_adapted(entry, f"joined with {others}")
    return _message(role, [block for entry in entries for block in _blocks(entry, history)])


def _message(role: str, blocks: list[str]) -> str:
    return f'{{"role":"{role}","content":{json_array(blocks)}}}'


def _blocks(entry: Entry, history: History) -> list[str]:
    """Return an entry's stored blocks. If it has none, write its results, or else its content."""
    if entry.native:
        return block_texts(entry.item, entry.native)
    if entry.results:
        return [_result_block(result, history) for result in entry.results]
    return [_content_block(content, entry, history) for content in entry.content]


def _content_message(entry: Entry, history: History) -> str:
    if entry.role == ROLE_DEVELOPER:
        history.note_adapted(entry, "a developer message is written as the user's")
    role = "assistant" if entry.role == ROLE_ASSISTANT else "user"
    if (text := entry.plain_text()) is not None:
        return f'{{"role":"{role}","content":{quote(text)}}}'
    return _message(role, [_content_block(content, entry, history) for content in entry.content])


def _text_block(text: str) -> str:
    return f'{{"type":"text","text":{quote(text)}}}'


def _content_block(content: Content, entry: Entry, history: History) -> str:
    if isinstance(content, str):
        return _text_block(content)
    if isinstance(content, Media):
        return file_block(content, is_output=False, holder=history.provider)
    if isinstance(content, Call):
        return json_object(
            type=quote(CALL),
            toolCallId=quote(content.id),
            toolName=quote(content.name),
            input=history.arguments_object(content),
            providerOptions=_gemini_options(content.stored.signature),
        )
    options = _signature_options(content, entry)
    if content.signature and not options:
        history.note_left_out(entry, "a signature that no provider can verify")
    return json_object(type='"reasoning"', text=quote(content.text), providerOptions=options)


def _result_block(result: Result, history: History) -> str:
    return json_object(
        type=quote(RESULT),
        toolCallId=quote(result.call_id),
        toolName=quote(result.name or "tool"),
        output=_output_json(result, history),
    )


def _output_json(result: Result, history: History) -> str:
    # Only an output of one text can say that the tool failed. Any other says so in its text.
    parts = result.stored.parts
    is_plain = len(parts) < 2 and not any(part.HasField("media") for part in parts)
    content = history.result_content(result, mark_error=not is_plain)
    if is_plain:
        text, is_error = "".join(map(str, content)), result.stored.is_error
        if is_error and not text.strip():
            # Anthropic refuses a failed result that has no content.
            history.note_adapted(result.entry, "a failed tool's empty result says 'Error'")
            text = "Error"
        return json_object(type='"error-text"' if is_error else '"text"', value=quote(text))
    blocks = [
        file_block(each, is_output=True) if isinstance(each, Media) else _text_block(str(each))
        for each in _sendable(content, result.entry, history, is_output=True) or [NO_CONTENT]
    ]
    return json_object(type='"content"', value=json_array(blocks))
