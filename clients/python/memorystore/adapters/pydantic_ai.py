"""A `ConversationStore` of Pydantic AI that is kept in MemoryStore."""

import json
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC
from itertools import takewhile
from typing import NamedTuple

from pydantic import TypeAdapter
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_core import to_json

from memorystore import AsyncClient, ChatMessage, Conversation, StateChange, errors
from memorystore.adapters._pydantic_ai.branches import Branches, entry_id_of, labelled, taken_back
from memorystore.adapters._pydantic_ai.read import from_stored, pair_results
from memorystore.adapters._pydantic_ai.write import to_stored

__all__ = ["MemoryStoreConversationStore"]

_RECORD_KEY = "pydantic-ai/record"
# A record's metadata is any JSON, and a conversation's is text by key. So it goes under this one.
_METADATA_LABEL = "pydantic_ai.metadata"
_RECORDS = TypeAdapter(ConversationRecord)

# Pydantic AI asks for entries by their ids alone, always after it has read their conversation's
# record. This holds that conversation's id, for the current task.
_last_read: ContextVar[str] = ContextVar("memorystore_conversation")


class _Read(NamedTuple):
    conversation: Conversation
    record: ConversationRecord | None


class MemoryStoreConversationStore(ConversationStore):
    """Keeps each conversation's current branch as its log, where every agent reads it.

    A conversation's `scope` is its owner, and other agents' messages are loaded with the rest. As
    with any other writer, a save raises `ConversationConflict` if one of them has appended since
    the load. Deleting a conversation deletes all of its branches. A fork has its own copy.
    """

    def __init__(self, client: AsyncClient | None = None) -> None:
        """
        Args:
            client: By default one is made from the environment.
        """
        self._client = client or AsyncClient()

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        _last_read.set(conversation_id)
        return (await self._read_whole(conversation_id)).record

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        found: list[ConversationRecord] = []
        if scope == "":
            return found  # An empty owner would list everybody's.
        async for listed in self._client.list_conversations(owner=scope or ""):
            if len(found) == limit:
                break
            record = (await self._read_whole(listed.id)).record
            if record and scope in (None, record.scope):
                found.append(record)
        return found

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        """Return the entries up to one of the conversation whose record was read last."""
        if head_id is None or limit == 0:
            return []
        entries = await Branches(self._client, _last_read.get()).up_to(head_id, limit)
        messages = [from_stored(entry.messages) for entry in entries]
        pair_results(messages)
        return [
            ConversationEntry(id=entry.id, parent_id=entry.parent_id, message=message)
            for entry, message in zip(entries, messages, strict=True)
        ]

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        """Return an entry of the conversation whose record was read last."""
        [entry] = await self.read_history(entry_id, limit=1)
        return entry

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        if record.scope == "":
            raise ValueError("scope must not be empty; pass None for a conversation with no owner")
        # The other fields are the conversation's own.
        stored = replace(record, scope=None, title=None, metadata=None)
        change = StateChange(key=_RECORD_KEY, value=_RECORDS.dump_json(stored))
        added = [each for entry in new_entries for each in to_stored(entry.id, entry.message)]
        base_id = new_entries[0].parent_id if new_entries else record.head_id
        while True:
            current = await self._expecting(record.conversation_id, expected_revision)
            # A write that left the revision alone, such as a new title, is no conflict.
            with suppress(errors.AbortedError):
                try:
                    return await self._write(record, current, base_id, added, change)
                except LookupError:
                    raise ConversationConflict(record.conversation_id) from None

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        conversation, record = await self._expecting(conversation_id, expected_revision)
        assert record is not None
        if any(getattr(record, name) != value for name, value in (expected or {}).items()):
            raise ConversationConflict(conversation_id)
        metadata = details.get("metadata")
        try:
            updated = await self._client.update_conversation(
                conversation_id,
                title=details["title"] or "" if "title" in details else None,
                set_metadata={}
                if metadata is None
                else {_METADATA_LABEL: to_json(metadata).decode()},
                remove_metadata=[_METADATA_LABEL] if "metadata" in details else [],
                expected_etag=conversation.etag,
            )
        except errors.AbortedError:
            raise ConversationConflict(conversation_id) from None
        return _with_details(record, updated)

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        conversation, _ = await self._expecting(conversation_id, expected_revision)
        try:
            await self._client.delete_conversation(conversation_id, expected_etag=conversation.etag)
        except errors.AbortedError:
            raise ConversationConflict(conversation_id) from None

    async def _expecting(self, conversation_id: str, revision: str | None) -> _Read:
        current = await self._read_whole(conversation_id)
        if (current.record and current.record.revision) != revision:
            raise ConversationConflict(conversation_id)
        return current

    async def _read_whole(self, conversation_id: str) -> _Read:
        """Read the stored record and the newest message, both as they were at one moment."""
        while True:
            state = await self._client.get_state(conversation_id, [_RECORD_KEY])
            listing = self._client.list_messages(conversation_id, newest_first=True, page_size=1)
            page = await anext(listing.pages())
            if (conversation := page.conversation).etag == state.conversation.etag:
                break
        newest = [*page.messages, *([page.system_message] * page.HasField("system_message"))]
        head_id = entry_id_of(newest[0]) if newest else None
        if state.entries:
            record = _RECORDS.validate_json(state.entries[0].value)
        elif head_id:
            created = conversation.create_time.ToJsonString()
            record = ConversationRecord(conversation_id="", head_id=None, revision=created)
        else:
            return _Read(conversation, None)
        if head_id != record.head_id:  # Somebody else has added or removed messages.
            time = conversation.last_message_time.ToDatetime(UTC)
            revision = f"{record.revision} {head_id}"
            record = replace(record, head_id=head_id, revision=revision, updated_at=time)
        return _Read(conversation, _with_details(record, conversation))

    async def _write(
        self,
        record: ConversationRecord,
        current: _Read,
        base_id: str | None,
        added: list[ChatMessage],
        change: StateChange,
    ) -> None:
        """Make the log the branch that ends at the entry `base_id`, and add messages to that."""
        client, conversation_id, etag = (
            self._client,
            record.conversation_id,
            current.conversation.etag,
        )
        if current.record is None or base_id == current.record.head_id:
            if current.record is None and base_id and record.forked_from:
                shared = await Branches(client, record.forked_from).up_to(base_id)
                added = [*(each for entry in shared for each in labelled(entry)), *added]
            await client.append_messages(
                conversation_id,
                added,
                owner=record.scope or "",
                state_changes=[change],
                expected_etag=etag,
            )
            return
        branches = Branches(client, conversation_id)
        wanted = await branches.up_to(base_id) if base_id else []
        logged = [entry async for entry in branches.newest_first()][::-1]
        pairs = zip(wanted, logged, strict=False)
        shared_count = sum(1 for _ in takewhile(lambda pair: pair[0].id == pair[1].id, pairs))
        returning = wanted[shared_count:]
        changes, etag = await branches.set_aside(logged[shared_count:], etag)
        await client.replace_messages(
            conversation_id,
            [*(each for entry in returning for each in labelled(entry)), *added],
            after_sequence=logged[shared_count - 1].messages[-1].sequence if shared_count else None,
            state_changes=[*changes, *taken_back(returning), change],
            expected_etag=etag,
        )


def _with_details(record: ConversationRecord, conversation: Conversation) -> ConversationRecord:
    return replace(
        record,
        conversation_id=conversation.id,
        scope=conversation.owner or None,
        title=conversation.title or None,
        metadata=json.loads(conversation.metadata.get(_METADATA_LABEL, "null")),
    )
