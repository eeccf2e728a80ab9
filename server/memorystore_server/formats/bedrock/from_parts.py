"""Writes the blocks of a message that has no Converse JSON of its own."""

import re

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Media, Reasoning

from ..compatible import ANTHROPIC
from ..history import ATTACHED_BELOW, Call, Entry, History, Result
from ..jsontext import json_object, quote
from .blocks import PROVIDER, Block, array_of, block_of, text_block
from .files import file_block
from .models import rules_for

_BASE64 = re.compile(r"[A-Za-z0-9+/]++={0,2}")


def blocks_from_parts(entry: Entry, history: History) -> list[Block]:
    attachments: list[Block] = []
    blocks = [_result_block(result, attachments, history) for result in entry.results]
    blocks += attachments
    for content in entry.content:
        if isinstance(content, str):
            blocks += [text_block(content)] if content else []
        elif isinstance(content, Call):
            use = json_object(
                toolUseId=quote(content.id),
                name=quote(content.name),
                input=history.arguments_object(content),
            )
            blocks.append(block_of("toolUse", use))
        elif isinstance(content, Media):
            blocks += _media_blocks(content, entry, history)
        elif reasoning := _reasoning_json(content, entry, history):
            blocks.append(block_of("reasoningContent", reasoning))
        else:
            history.note_cannot_carry(entry, content)
    return blocks


def takes_media(block: Block, entry: Entry, history: History) -> bool:
    """Tell whether the model takes a block of media in this entry."""
    rules = rules_for(history)
    if entry.role == ROLE_ASSISTANT or block.kind not in rules.media:
        return False
    return rules.reads_s3 or not is_in_s3(block)


def is_in_s3(block: Block) -> bool:
    source = block.fields.get("source")
    return isinstance(source, dict) and bool(source.get("s3Location"))


def fits_in_result(block: Block, history: History) -> bool:
    """Nova reads a document from S3 beside a tool result, but not in one."""
    if block.kind == "document" and is_in_s3(block):
        return False
    return block.kind in rules_for(history).media_in_results


def _media_blocks(file: Media, entry: Entry, history: History) -> list[Block]:
    if (block := file_block(file)) and takes_media(block, entry, history):
        return [block]
    history.note_cannot_carry(entry, file)
    return []


def _result_block(result: Result, attachments: list[Block], history: History) -> Block:
    """Return a result's block, and add the media that it cannot hold to `attachments`."""
    # Claude takes only text with the status "error", so a failure with media says so in its text.
    has_media = any(part.HasField("media") for part in result.stored.parts)
    blocks, count = [], len(attachments)
    for content in history.result_content(result, mark_error=has_media):
        if isinstance(content, str):
            blocks += [text_block(content)] if content else []
            continue
        for block in _media_blocks(content, result.entry, history):
            (blocks if fits_in_result(block, history) else attachments).append(block)
    if len(attachments) > count:
        history.note_adapted(result.entry, "a tool's media follows the results")
        blocks = blocks or [text_block(ATTACHED_BELOW)]
    # Some models refuse any `status`, so a success goes without.
    status = '"error"' if result.stored.is_error and not has_media else None
    fields = json_object(toolUseId=quote(result.call_id), content=array_of(blocks), status=status)
    return block_of("toolResult", fields)


def _reasoning_json(reasoning: Reasoning, entry: Entry, history: History) -> str | None:
    """Return the value of a `reasoningContent` block, or None if the model may refuse it.

    Claude on Bedrock verifies Anthropic's signatures, but other models refuse any signature. So
    signed text that was not stored in this format is sent only if the window is for Claude.
    """
    if reasoning.provider == PROVIDER and reasoning.signature and not reasoning.text:
        is_bytes = _BASE64.fullmatch(reasoning.signature) and len(reasoning.signature) % 4 == 0
        return json_object(redactedContent=quote(reasoning.signature)) if is_bytes else None
    # Anthropic's reasoning without text may be redacted or withheld, and its parts do not tell.
    is_claudes = reasoning.provider == ANTHROPIC and reasoning.signature and reasoning.text
    is_own = entry.origin == PROVIDER and reasoning.provider in ("", ANTHROPIC)
    if not (is_own or (is_claudes and history.provider == ANTHROPIC)):
        return None
    signature = quote(reasoning.signature) if reasoning.signature else None
    return json_object(reasoningText=json_object(text=quote(reasoning.text), signature=signature))
