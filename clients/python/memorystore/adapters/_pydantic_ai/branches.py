"""Reads a conversation's entries from its log and its state, and moves them between the two."""

import json
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from memorystore import AsyncClient, ChatMessage, StateChange
from memorystore.adapters._pydantic_ai.write import ENTRY_LABEL

_LEFT_PREFIX = "pydantic-ai/entries/"
_SYSTEM_ID = "memorystore-system"
# Entries that leave the log are stored in writes of about this size.
_BYTES_PER_WRITE = 2 << 20
_ENTRIES_PER_WRITE = 2000


class Entry(NamedTuple):
    id: str
    parent_id: str | None
    messages: list[ChatMessage]


def entry_id_of(message: ChatMessage) -> str:
    """Another agent's message is an entry by itself, and is named after its sequence."""
    return message.metadata.get(ENTRY_LABEL) or (
        f"memorystore-{message.sequence}" if message.sequence else _SYSTEM_ID
    )


class Branches:
    """The entries of one conversation."""

    def __init__(self, client: AsyncClient, conversation_id: str) -> None:
        self._client = client
        self._id = conversation_id
        self._left: dict[str, Entry] | None = None

    async def newest_first(self, page_size: int = 1000) -> AsyncIterator[Entry]:
        """Yield the entries of the current branch. The system message is the oldest."""
        entry = None
        async for message in self._messages(page_size):
            if entry and entry_id_of(message) == entry.id:
                entry.messages.insert(0, message)
                continue
            if entry:
                yield entry._replace(parent_id=entry_id_of(message))
            entry = Entry(entry_id_of(message), None, [message])
        if entry:
            yield entry

    async def _messages(self, page_size: int) -> AsyncIterator[ChatMessage]:
        system = None
        listing = self._client.list_messages(self._id, newest_first=True, page_size=page_size)
        async for page in listing.pages():
            system = page.system_message if page.HasField("system_message") else system
            for message in page.messages:
                yield message
        if system:
            yield system

    async def up_to(self, head_id: str, limit: int | None = None) -> list[Entry]:
        """Return the entries that lead to one on any branch, or raise `LookupError`."""
        found = await self._in_log(head_id, limit)
        if found is None:
            left = await self._left_entries()
            found = [left[head_id]]
            while (parent_id := found[-1].parent_id) in left and parent_id:
                found.append(left[parent_id])
            # The entry at which the branch left the log may since have been trimmed or removed.
            found += (parent_id and await self._in_log(parent_id, limit)) or []
        return found[:limit][::-1]

    async def _in_log(self, head_id: str, limit: int | None) -> list[Entry] | None:
        found: list[Entry] = []
        async for entry in self.newest_first(1000 if limit is None else limit + 10):
            if found or entry.id == head_id:
                found.append(entry)
                if limit is not None and len(found) >= limit:
                    break
        return found or None

    async def _left_entries(self) -> dict[str, Entry]:
        if self._left is None:
            self._left = {}
            async for stored in self._client.list_state(self._id, prefix=_LEFT_PREFIX):
                entry_id, fields = stored.key.removeprefix(_LEFT_PREFIX), json.loads(stored.value)
                messages = [ChatMessage.FromString(b64decode(each)) for each in fields["messages"]]
                self._left[entry_id] = Entry(entry_id, fields["parent_id"], messages)
        return self._left

    async def set_aside(self, entries: Sequence[Entry], etag: str) -> tuple[list[StateChange], str]:
        """Return the changes that store entries which leave the log, and the etag to expect then.

        What does not fit beside the write that changes the log is stored now.
        """
        changes: list[StateChange] = []
        size = 0
        for entry in entries:
            if size >= _BYTES_PER_WRITE or len(changes) == _ENTRIES_PER_WRITE:
                written = await self._client.update_state(self._id, changes, expected_etag=etag)
                changes, size, etag = [], 0, written.conversation.etag
            messages = [b64encode(each.SerializeToString()).decode() for each in labelled(entry)]
            value = json.dumps({"parent_id": entry.parent_id, "messages": messages}).encode()
            changes.append(StateChange(key=_LEFT_PREFIX + entry.id, value=value))
            size += len(value)
        return changes, etag


def taken_back(entries: Sequence[Entry]) -> list[StateChange]:
    """Return the changes that go with putting entries back into the log."""
    return [StateChange(key=_LEFT_PREFIX + entry.id, remove=True) for entry in entries]


def labelled(entry: Entry) -> list[ChatMessage]:
    """Return an entry's messages for storing again. They keep its id under any new sequence."""
    copies = [ChatMessage.FromString(each.SerializeToString()) for each in entry.messages]
    for each in copies:
        each.sequence, each.metadata[ENTRY_LABEL] = 0, entry.id
    return copies
