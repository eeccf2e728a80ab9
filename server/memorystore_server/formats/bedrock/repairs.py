"""Repairs the blocks of one message in a window, where Bedrock would refuse them by themselves.

A block that needs no repair is returned as the same object, so its JSON keeps its bytes.
"""

import re
from itertools import groupby

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, Reasoning

from .. import media
from ..compatible import ANTHROPIC
from ..history import NO_CONTENT, Entry, History
from ..jsontext import as_object, as_text, json_object, quote
from .blocks import MEDIA_KINDS, Block, array_of, is_call, is_tidy, text_block
from .files import format_of, read_file, source_json, source_text
from .from_parts import fits_in_result, is_in_s3, takes_media
from .reading import read_reasoning, texts_in

_FORMAT_SYNTAX = re.compile(r"[a-z0-9_-]+")
_KINDS_IN_RESULTS = ("text", "json", "image", "document", "video", "searchResult")


def reason_to_rebuild(blocks: list[Block], history: History) -> str | None:
    """Say why a stored message has to be written from its parts, if its results need that."""
    for block in blocks:
        if block.kind != "toolResult":
            continue
        if isinstance(block.fields.get("content"), str):
            return "a result's content must be a list"
        for each in block.inner():
            if each.kind in ("audio", "guardContent", "citationsContent"):
                return "a result holds a block that only a message may hold"
            if each.kind in MEDIA_KINDS and history.provider:
                if not fits_in_result(each, history):
                    return "this model takes no such media in a result"
                if block.fields.get("status") == "error":
                    return "a failed tool's result must be text"
            elif each.kind in ("document", "video") and is_in_s3(each):
                return "a file in S3 cannot be in a result"
    return None


def repair_blocks(blocks: list[Block], entry: Entry, history: History) -> list[Block]:
    calls, repaired = iter(entry.calls), []
    for block in blocks:
        if entry.role == ROLE_ASSISTANT and is_call(block):
            call = next(calls)
            if not isinstance(block.fields.get("input"), dict):
                history.note_adapted(entry, "a call's input was made an object")
                block = block.edited(input=history.arguments_object(call))
        repaired += _repair_block(block, entry, history)
    return _without_blank_text(repaired, entry, history)


def _repair_block(block: Block, entry: Entry, history: History) -> list[Block]:
    match block.kind:
        case "toolResult" if entry.role != ROLE_ASSISTANT:
            return [_repair_result(block, entry, history)]
        case "reasoningContent":
            return _repair_reasoning(block, entry, history)
        case "json":
            history.note_adapted(entry, "JSON that is no object, or in no result, became text")
            return [text_block(block.value_json)]
        case "guardContent" if image := as_object(block.fields.get("image")):
            file = read_file("image", image).media
            if entry.role == ROLE_ASSISTANT or not file.data:
                history.note_cannot_carry(entry, file)
                return []
        case "guardContent":
            if not as_text(as_object(block.fields.get("text")).get("text")).strip():
                return [text_block("")]
        case "citationsContent" if not "".join(texts_in(block.fields)).strip():
            return [text_block("".join(texts_in(block.fields)))]
        case kind if kind in MEDIA_KINDS and entry.native:
            return _repair_media(block, entry, history)
    return [block]


def _without_blank_text(blocks: list[Block], entry: Entry, history: History) -> list[Block]:
    """Bedrock refuses a blank text. A space between two texts parts words, so it joins one."""
    if not any(map(_is_blank, blocks)):
        return blocks
    history.note_adapted(entry, "blank text was removed, or joined with the text beside it")
    result: list[Block] = []
    for is_text, run in groupby(blocks, lambda block: block.kind == "text"):
        if not is_text:
            result += run
            continue
        # Each text with the blanks after it. The first also has those before it.
        texts: list[list[str]] = [[]]
        has_words = False
        for block in run:
            if not _is_blank(block):
                texts += [[]] if has_words else []
                has_words = True
            texts[-1].append(as_text(block.value))
        result += [text_block("".join(pieces)) for pieces in texts if has_words]
    return result


def _is_blank(block: Block) -> bool:
    return block.kind == "text" and not as_text(block.value).strip()


def _repair_result(block: Block, entry: Entry, history: History) -> Block:
    stored, blocks = block.inner(), []
    for each in stored:
        if each.kind == "cachePoint":
            history.note_adapted(entry, "a cache point was removed from inside a result")
        elif each.kind == "json" and isinstance(each.value, dict):
            blocks.append(each)
        else:
            blocks += (
                _repair_block(each, entry, history) if each.kind in _KINDS_IN_RESULTS else [each]
            )
    blocks = _without_blank_text(blocks, entry, history)
    if not blocks:
        history.note_adapted(entry, "a placeholder stands for a result with nothing to send")
        blocks = [text_block(NO_CONTENT)]
    elif blocks == stored:
        if is_tidy(block.fields, stored):
            return block
        history.note_adapted(entry, "empty blocks or fields were removed")
    return block.edited(content=array_of(blocks))


def _repair_reasoning(block: Block, entry: Entry, history: History) -> list[Block]:
    reasoning = read_reasoning(block.fields)
    if not _takes_reasoning(reasoning, history):
        history.note_cannot_carry(entry, reasoning)
        return []
    thought = as_object(block.fields.get("reasoningText"))
    if not thought or (
        isinstance(thought.get("text"), str) and (reasoning.signature or "signature" not in thought)
    ):
        return [block]
    # A client that collects a stream may leave an empty signature, or leave out an empty text.
    history.note_adapted(entry, "reasoning got its missing text, or lost its empty signature")
    signature = quote(reasoning.signature) if reasoning.signature else None
    return [
        block.edited(reasoningText=json_object(text=quote(reasoning.text), signature=signature))
    ]


def _takes_reasoning(reasoning: Reasoning, history: History) -> bool:
    if not history.provider:
        return bool(reasoning.text or reasoning.signature)
    return history.provider == ANTHROPIC and bool(reasoning.signature)


def _repair_media(block: Block, entry: Entry, history: History) -> list[Block]:
    file, source = read_file(block.kind, block.fields).media, as_object(block.fields.get("source"))
    # A source of a kind that is not known here may be Bedrock's newest.
    is_known = not source or not source.keys().isdisjoint(
        ("bytes", "s3Location", "text", "content")
    )
    has_content = file.data or source_json(file) or not is_known
    if not (has_content and takes_media(block, entry, history)):
        history.note_cannot_carry(entry, file)
        return []
    changes = {}
    kind, format = format_of(file)
    stated = as_text(block.fields.get("format"))
    # An image's data shows its format. Other files keep any that could be Bedrock's newest.
    is_doubtful = kind == "image" or not (_FORMAT_SYNTAX.fullmatch(stated) or source_text(source))
    if is_doubtful and kind == block.kind and format != stated:
        changes["format"] = quote(format)
    has_citations = as_object(block.fields.get("citations")).get("enabled") is True
    if source_text(source):
        # A document is taken as text only with citations, and then a text file only as text.
        if not has_citations:
            changes |= {"format": '"txt"', "source": source_json(file)}
    elif file.data and has_citations and stated == "txt":
        changes["source"] = json_object(text=quote(file.data.decode(errors="replace")))
    elif file.data and source.get("bytes") != media.encode(file):
        changes["source"] = source_json(file)
    if not changes:
        return [block]
    history.note_adapted(entry, "a file's format or source was corrected")
    return [block.edited(**changes)]
