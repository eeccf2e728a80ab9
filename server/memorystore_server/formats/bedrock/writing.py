"""Writes a history as the `system` and `messages` of a Converse request.

A window goes through these steps. Each entry becomes a draft, a list of blocks from its native JSON
or from its parts (from_parts.py). Each draft is repaired (repairs.py), the drafts are held to the
request's limits (limits.py), and then they are arranged as messages (turns.py).
"""

import re
from dataclasses import replace

from memorystore.v1.message_pb2 import ROLE_ASSISTANT, ROLE_DEVELOPER, ROLE_SYSTEM

from .. import block_messages
from ..call_ids import CallRules, adapt_calls
from ..compatible import call_rules
from ..history import Call, Entry, History
from ..jsontext import edit, json_array, json_object, members, quote
from .blocks import Draft, array_of, blocks_in, is_call, is_tidy, text_block
from .from_parts import blocks_from_parts
from .limits import drop_citations_without_source, limit_cache_points, limit_files, name_documents
from .repairs import reason_to_rebuild, repair_blocks
from .turns import Message, arrange, is_opaque

_SYSTEM_KINDS = ("text", "guardContent", "cachePoint")


def _relabel(entry: Entry) -> str:
    calls, results = iter(entry.calls), iter(entry.results)
    blocks = blocks_in(entry.item, entry.native)
    for at, block in enumerate(blocks):
        if entry.calls and is_call(block):
            call = next(calls)
            blocks[at] = block.edited(toolUseId=quote(call.id), name=quote(call.name))
        elif entry.results and block.kind == "toolResult":
            blocks[at] = block.edited(toolUseId=quote(next(results).call_id))
    return edit(entry.native, content=array_of(blocks))


_CALL_RULES = CallRules(
    id_syntax=re.compile(r"[a-zA-Z0-9_-]{1,64}"),
    name_syntax=re.compile(r"[a-zA-Z0-9_-]{1,64}"),
    relabel=_relabel,
)
# Bedrock itself also takes an id such as Kimi's "functions.f:0", but Claude refuses it.
_ANY_MODELS_ID = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")


def _has_id_from_bedrock(call: Call) -> bool:
    return bool(call.entry.native and _ANY_MODELS_ID.fullmatch(call.id))


def write(history: History) -> str:
    if history.provider:
        adapt_calls(history, call_rules(history, _CALL_RULES))
    else:
        adapt_calls(history, replace(_CALL_RULES, needs_no_id=_has_id_from_bedrock))
    if not history.is_window:
        return json_object(messages=block_messages.write_messages(history, _PAGE_SYNTAX))
    system = [_system_draft(history.system, history)] if history.system else []
    drafts = [_draft(entry, history) for entry in history.entries]
    limit_files(drafts, history)
    name_documents(drafts, history)
    drop_citations_without_source(drafts, history)
    messages = arrange(drafts, history)
    limit_cache_points(system, messages, history)
    return json_object(
        system=_system_json(system[0]) if system else None,
        messages=json_array(_message_json(message) for message in messages),
    )


_PAGE_SYNTAX = block_messages.MessageSyntax(
    "assistant",
    "content",
    lambda text: text_block(text).json,
    lambda entry, history: [
        (0 if block.kind == "toolResult" else block_messages.CONTENT_RANK, block.json)
        for block in blocks_from_parts(entry, history)
    ],
)


def _draft(entry: Entry, history: History) -> Draft:
    if is_opaque(entry):
        return Draft(entry, [])
    stored = blocks_in(entry.item, entry.native) if entry.native else []
    if entry.results and (why := reason_to_rebuild(stored, history)):
        history.rebuild(entry, why)
    blocks = stored if entry.native else blocks_from_parts(entry, history)
    draft = Draft(entry, repair_blocks(blocks, entry, history))
    if draft.blocks and entry.role in (ROLE_DEVELOPER, ROLE_SYSTEM):
        history.note_adapted(entry, "a developer message is written as the user's")
    elif entry.native and stored:
        if entry.item.keys() == {"role", "content"} and is_tidy(entry.item, stored):
            draft.stored = stored
        else:
            history.note_adapted(entry, "fields that a request may not have were removed")
    return draft


def _message_json(message: Message) -> str:
    entry, blocks = message[0].entry, [block for draft in message for block in draft.blocks]
    if is_opaque(entry) or (blocks and blocks == message[0].stored):
        return entry.native
    role = '"assistant"' if entry.role == ROLE_ASSISTANT else '"user"'
    return json_object(role=role, content=array_of(blocks))


def _system_draft(entry: Entry, history: History) -> Draft:
    stored = blocks_in(entry.item, entry.native) if entry.native else []
    if not stored or any(block.kind not in _SYSTEM_KINDS for block in stored):
        history.rebuild(entry, "`system` takes only text, guardContent and cachePoint")
    if not entry.native:
        blocks = [text_block(text) for text in history.text_only(entry) if text]
        return Draft(entry, repair_blocks(blocks, entry, history))
    blocks = repair_blocks(stored, entry, history)
    if is_tidy(entry.item, stored):
        return Draft(entry, blocks, stored)
    history.note_adapted(entry, "empty blocks or fields were removed")
    return Draft(entry, blocks)


def _system_json(draft: Draft) -> str | None:
    if not draft.blocks:
        return None
    is_whole = draft.blocks == draft.stored
    return members(draft.entry.native)["content"] if is_whole else array_of(draft.blocks)
