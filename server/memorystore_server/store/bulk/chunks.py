"""Storing an imported conversation in chunks, so that an import can be resumed or repeated.

A conversation may be too long for one commit, so it is stored as a series of chunks. Each commit
also stores an `ImportMark` in the head, which holds the number of messages imported so far and a
running hash of them. A later import hashes the source in the same way, and compares:

    stored           source now       the import
    a b c            a b c            changes nothing
    a b c            a b c d e        adds d and e
    a b c            a x c d          is refused, because the source was edited
    a b c + a write  a b c d          is refused, because both sides have changed

State follows the messages. Like the heading, it is made equal to the source's, unless somebody has
written to the conversation since it was imported.
"""

from dataclasses import dataclass, field
from hashlib import blake2b

from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.engines.protocol import Key
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.rows import Entry
from memorystore_server.model.slots import parse_slots
from memorystore_server.model.storage_pb2 import Slots
from memorystore_server.store.bulk.heading import Heading, create_from, write_heading
from memorystore_server.store.bulk.state_slice import MOST_REMOVED, StateSlice
from memorystore_server.store.draft import Draft
from memorystore_server.store.state_edits import StateEdits


def digest_after(digest: bytes, data: bytes) -> bytes:
    """Extend a running hash by one item. Import marks store it, so it cannot change."""
    return blake2b(digest + data, digest_size=16).digest()


@dataclass
class ConversationImport:
    """The progress of importing one conversation, which all its chunks share."""

    key: Key
    heading: Heading
    # A hash of the heading and the state as the source gave them, with nothing filled in.
    heading_digest: bytes
    # The conversation's `last_message_time` in the target.
    active_time: int
    # The sequence of the last message read so far, and how many of those the summary stands for.
    last_sequence: int = 0
    summarized_count: int = 0
    # Whether any of its chunks so far has changed the target, or was refused.
    is_changed: bool = False
    is_refused: bool = False
    # Whether the target lacks state that an earlier chunk held, and was not allowed to store.
    lacks_state: bool = False


@dataclass
class Chunk:
    """Consecutive messages and state of one conversation, which are stored by one commit."""

    conversation: ConversationImport
    # How many of the conversation's messages come before this chunk.
    start: int = 0
    # `digests[n]` is the running hash of the conversation's first `start + n` messages.
    digests: list[bytes] = field(default_factory=lambda: [b""])
    entries: list[Entry] = field(default_factory=list)
    state: StateSlice = field(default_factory=StateSlice)
    is_last: bool = False
    # Set if `write` has only removed some state, and must be called again.
    is_unfinished: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.entries)

    def following(self) -> "Chunk":
        """Return an empty chunk for what comes after this one."""
        state = StateSlice(self.state.stop)
        return Chunk(self.conversation, self.end, self.digests[-1:], state=state)

    async def write(self, draft: Draft, _receipts: object) -> int | None:
        """Store the chunk. Return how many messages were new, or None if nothing had to change."""
        self.is_unfinished = False
        if (new := await self._new_entries(draft)) is None:
            return None
        conversation = self.conversation
        state_edits = await self._state_edits(draft, is_last=self.is_last)
        if len(state_edits.removed) >= MOST_REMOVED:
            self.is_unfinished = True
            draft.edit_state(state_edits)
            mark = draft.head.data.import_mark
            mark.revision, mark.heading_digest = draft.head.data.revision, b""
            return 0
        if is_created := draft.live is None:
            create_from(draft, conversation.heading, conversation.active_time)
        elif new:
            draft.head.active_time = max(draft.head.active_time, conversation.active_time)
        draft.add_entries(new)
        draft.edit_state(state_edits)
        if self.is_last:
            write_heading(draft, conversation.heading, conversation.summarized_count)
        elif is_created:
            write_heading(draft, conversation.heading, None)
        draft.mark_changed()
        data = draft.head.data
        mark = data.import_mark
        mark.count, mark.digest, mark.revision = self.end, self.digests[-1], data.revision
        # State that an incomplete source did not mention has stayed, so the two may still differ.
        is_equal = conversation.heading.has_all_state or is_created or not data.state_revision
        mark.heading_digest = conversation.heading_digest if self.is_last and is_equal else b""
        return len(new)

    async def dry_run(self, draft: Draft, _receipts: object) -> int | None:
        """Answer as `write` would, but change nothing."""
        if self.conversation.is_changed:
            # An earlier chunk would have been stored, so all of this one would be new.
            return len(self.entries)
        new = await self._new_entries(draft)
        return None if new is None else len(new)

    async def _state_edits(self, draft: Draft, *, is_last: bool) -> StateEdits:
        removes = self.conversation.heading.has_all_state
        return await self.state.edits_for(draft, is_last=is_last, removes=removes)

    async def _lacks_state(self, draft: Draft) -> bool:
        return bool((await self.state.edits_for(draft, is_last=False, removes=False)).records)

    async def _new_entries(self, draft: Draft) -> list[Entry] | None:
        """Return the entries that the target lacks, or None if the target needs no change."""
        if (head := draft.live) is None:
            if self.start or self.state.start:
                raise _refusal("it was deleted or expired during the import")
            return self.entries
        head.check_intact()
        mark, heading_digest = head.data.import_mark, self.conversation.heading_digest
        owner = self.conversation.heading.conversation.owner
        if owner and head.owner not in ("", owner):
            raise _refusal("the target has a conversation of that id with another owner")
        if mark.count > self.end and not self.is_last:
            # An earlier import got further than this chunk. The chunk in which that import stopped
            # will compare the hash, which covers these messages too.
            return None
        stored_count = mark.count - self.start
        if not head.data.HasField("import_mark"):
            reason = "the target has another conversation of that id"
        elif (
            not 0 <= stored_count <= len(self.entries) or self.digests[stored_count] != mark.digest
        ):
            reason = "it no longer begins with the messages that an earlier import brought"
        else:
            new = self.entries[stored_count:]
            is_untouched = head.data.revision == mark.revision
            if not new and not self.is_last:
                if is_untouched:
                    return new if (await self._state_edits(draft, is_last=False)).records else None
                # Only the last chunk can tell whether the source has changed as well.
                self.conversation.lacks_state |= await self._lacks_state(draft)
                return None
            if not new and mark.heading_digest == heading_digest:
                return None
            if is_untouched:
                return new
            reason = "it has changed both in the source and in the target since it was imported"
        if await self._is_stored_anyway(draft):
            return None
        raise _refusal(reason)

    async def _is_stored_anyway(self, draft: Draft) -> bool:
        """Tell whether the target holds all of this chunk, although no import mark says so.

        That happens when an export is imported back into the store that it came from.
        """
        heading = self.conversation.heading
        if heading.conversation.owner and not draft.head.owner:
            return False
        if self.is_last and heading.slots.HasField("system_message"):
            stored = parse_slots(Slots, (await draft.slots()).SerializeToString()).system_message
            if _without_time(stored) != _without_time(heading.slots.system_message):
                return False
        if self.conversation.lacks_state or await self._lacks_state(draft):
            return False
        if not self.entries:
            return True
        found = draft.stored_log.scan(self.entries[0].sequence - 1, self.entries[-1].sequence)
        return [_without_time(entry.message()) async for entry in found] == [
            _without_time(entry.message()) for entry in self.entries
        ]


def _without_time(message: ChatMessage) -> ChatMessage:
    """Return a copy to compare. If a source has no times, each import makes up new ones."""
    copy = ChatMessage()
    copy.CopyFrom(message)
    copy.ClearField("create_time")
    return copy


def _refusal(reason: str) -> StoreError:
    return StoreError(Reason.CONVERSATION_EXISTS, reason)
