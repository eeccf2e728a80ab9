"""Converts a window to LangChain messages, whichever framework wrote the conversation."""

import base64
import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from langchain_core import messages as lc

from memorystore import ChatMessage, ContextWindow, Media, Part, Role
from memorystore.adapters._langchain_progress import SLOT
from memorystore.adapters._langchain_write import FORMAT, MEDIA_KEY, MESSAGES_KEY, inline_media

# The prefix of the ids given to loaded messages that have no unique LangChain id. The middleware
# recognises such a message as already stored.
ID_PREFIX = "memorystore-"


def from_window(window: ContextWindow) -> list[lc.BaseMessage]:
    """Return the window's messages."""
    return [message for message, _ in with_sequences(window, {})]


def with_sequences(
    window: ContextWindow, own_ids: Mapping[int, str]
) -> list[tuple[lc.BaseMessage, list[int]]]:
    """Return the window's messages, each with the sequences of the stored ones that it came from.

    `own_ids` has the ids that the agent knows its own messages by, by sequence.
    """
    history = _History()
    if window.HasField("system_message"):
        history.add(window.system_message, [SLOT])
    if window.HasField("summary"):
        text = f"Summary of the conversation so far:\n\n{window.summary.text}"
        history.messages.append(lc.HumanMessage(text, id=f"{ID_PREFIX}summary"))
        history.sequences.append([])
    for message in window.messages:
        history.add(message, [message.sequence] if message.sequence else [])
    loaded = list(zip(history.messages, history.sequences, strict=True))
    # Stored ids may repeat, but LangChain replaces a message with a later one of the same id. So
    # the agent's own message keeps the id, or else the newest, and the others get new ids.
    own = {at: own_ids[each[0]] for at, (_, each) in enumerate(loaded) if own_ids.keys() & each[:1]}
    used_ids = set()
    for position in sorted(range(len(loaded)), key=lambda at: (at in own, at), reverse=True):
        restored = history.messages[position]
        restored.id = restored.id or own.get(position)
        if not restored.id or restored.id in used_ids:
            restored.id = f"{ID_PREFIX}{position}"
        while restored.id in used_ids:
            restored.id += "-"
        used_ids.add(restored.id)
    return loaded


class _History:
    """Builds a list of LangChain messages from stored messages, which are added oldest first."""

    def __init__(self) -> None:
        self.messages: list[lc.BaseMessage] = []
        # For each of `messages`, the sequences of the stored messages that it came from.
        self.sequences: list[list[int]] = []
        # LangChain needs an id on every tool call, and other frameworks may leave it out. The ids
        # generated for such calls wait here, by tool name, for the results that have no id either.
        self._generated_call_ids: defaultdict[str, deque[str]] = defaultdict(deque)

    def add(self, stored: ChatMessage, sequences: list[int]) -> None:
        if restored := from_native(stored):
            self.messages += restored
        else:
            self._add_from_parts(stored)
            for built in self.messages[len(self.sequences) :]:
                built.id = None  # LangChain may have made one up, which no later run would know.
        if added := len(self.messages) - len(self.sequences):
            self.sequences += [list(sequences) for _ in range(added)]
        elif self.messages and isinstance(self.messages[-1], lc.AIMessage):
            self.sequences[-1] += sequences  # It was merged into the response before it.

    def _add_from_parts(self, stored: ChatMessage) -> None:
        self.messages += self._results(stored)
        blocks = _blocks(stored.parts)
        # OpenAI rejects a name that does not match this pattern, so such a name is dropped.
        name = stored.name if re.fullmatch(r"[\w-]{1,64}", stored.name, re.ASCII) else None
        if stored.role == Role.ROLE_ASSISTANT:
            self._add_response(_joined(blocks), list(self._calls(stored)), name)
        elif blocks:
            # Some providers accept system messages only at the start, so a later instruction
            # becomes a human message.
            at_start = all(isinstance(earlier, lc.SystemMessage) for earlier in self.messages)
            is_instruction = stored.role in (Role.ROLE_SYSTEM, Role.ROLE_DEVELOPER)
            kind = lc.SystemMessage if is_instruction and at_start else lc.HumanMessage
            self.messages.append(kind(_content(blocks), name=name))

    def _add_response(self, blocks: list[Any], calls: list[lc.ToolCall], name: str | None) -> None:
        last = self.messages[-1] if self.messages else None
        if isinstance(last, lc.AIMessage) and last.tool_calls:
            # Some frameworks store one model response as several messages. They are merged, because
            # tool results must directly follow a single message that holds all of the calls.
            last.tool_calls += calls
            if blocks:
                earlier_blocks = (
                    last.content
                    if isinstance(last.content, list)
                    else _blocks([Part(text=last.content)])
                )
                last.content = _content([*earlier_blocks, *blocks])
        elif blocks or calls:
            self.messages.append(lc.AIMessage(_content(blocks), tool_calls=calls, name=name))

    def _calls(self, stored: ChatMessage) -> Iterator[lc.ToolCall]:
        for index, part in enumerate(stored.parts):
            if part.HasField("tool_call"):
                call, call_id = part.tool_call, part.tool_call.id
                if not call_id:
                    call_id = f"call_{stored.sequence}_{index}"
                    self._generated_call_ids[call.name].append(call_id)
                yield lc.ToolCall(id=call_id, name=call.name, args=_arguments(call.arguments))

    def _results(self, stored: ChatMessage) -> Iterator[lc.ToolMessage]:
        for part in stored.parts:
            if part.HasField("tool_result"):
                result = part.tool_result
                waiting = self._generated_call_ids[result.name]
                yield lc.ToolMessage(
                    _content(_blocks(result.parts)),
                    tool_call_id=result.call_id or (waiting.popleft() if waiting else ""),
                    name=result.name or None,
                    status="error" if result.is_error else "success",
                )


def from_native(stored: ChatMessage) -> list[lc.BaseMessage]:
    """Restore what `to_stored` wrote. Return nothing if the message must be built from parts."""
    if stored.native.format != FORMAT:
        return []
    try:
        record = json.loads(stored.native.json)
        media = inline_media(stored)
        for (*path, key), index in record.get(MEDIA_KEY, ()):
            reduce(getitem, path, record)[key] += media[index]
        messages = lc.messages_from_dict(record.get(MESSAGES_KEY, [record]))
    except (AttributeError, LookupError, TypeError, ValueError):
        # The server does not validate this format, so another writer may have stored any JSON.
        return []
    return [message for message in messages if not isinstance(message, lc.RemoveMessage)]


def _arguments(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(text or "{}"), dict):
            return parsed
    return {"raw_arguments": text}


def _blocks(parts: Iterable[Part]) -> list[Any]:
    """Return content blocks for the text and media parts.

    Reasoning is left out, because only the provider that signed it would accept it.
    """
    return [
        {"type": "text", "text": part.text} if part.text else _media_block(part.media)
        for part in parts
        if part.text or part.media.WhichOneof("source")
    ]


def _joined(blocks: list[Any]) -> list[Any]:
    """Join a response's adjacent texts. A model splits a sentence, as at each citation."""
    joined: list[Any] = []
    for block in blocks:
        if joined and block["type"] == joined[-1]["type"] == "text":
            joined[-1] = {"type": "text", "text": joined[-1]["text"] + block["text"]}
        else:
            joined.append(block)
    return joined


def _media_block(media: Media) -> dict[str, Any]:
    kind = media.mime_type.partition("/")[0]
    block: dict[str, Any] = {"type": kind if kind in ("image", "audio", "video") else "file"}
    if media.mime_type and not media.mime_type.endswith("*"):
        block["mime_type"] = media.mime_type
    if media.name:
        block["extras"] = {"filename": media.name}
    if media.HasField("data"):
        return {**block, "base64": base64.b64encode(media.data).decode()}
    return {**block, "url": media.uri} if media.uri else {**block, "file_id": media.file_id}


def _content(blocks: list[Any]) -> str | list[Any]:
    match blocks:
        case []:
            return ""
        case [{"type": "text", "text": str(text)}]:
            return text
    return blocks
