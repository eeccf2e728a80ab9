"""Writing one stretch of an imported conversation, so that repeating it does no harm.

The head's `ImportMark` holds a hash of the messages that imports have stored. A chunk adds what
lies beyond them only if the source still begins with them, and nobody else has written since.
"""

from dataclasses import dataclass, field
from hashlib import blake2b

from memorystore.v1.message_pb2 import ChatMessage
from memorystore_server.engines.protocol import Key
from memorystore_server.errors import Reason, StoreError
from memorystore_server.formats import estimate_text_tokens
from memorystore_server.model.admission import tokens_of
from memorystore_server.model.rows import Entry
from memorystore_server.store.draft import Draft
from memorystore_server.transfer.records import Heading


def digest_after(digest: bytes, data: bytes) -> bytes:
    return blake2b(digest + data, digest_size=16).digest()


@dataclass
class Arrival:
    """A conversation on its way in."""

    key: Key
    heading: Heading
    # Of the heading as the source gave it.
    heading_digest: bytes
    active_time: int
    last_sequence: int = 0
    summarized_count: int = 0
    # What became of its chunks so far.
    is_changed: bool = False
    is_refused: bool = False


@dataclass
class Chunk:
    arrival: Arrival
    # How many of the conversation's messages came before.
    start: int = 0
    # The hash of those, and then the hash after each entry.
    digests: list[bytes] = field(default_factory=lambda: [b""])
    entries: list[Entry] = field(default_factory=list)
    is_last: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.entries)

    def following(self) -> "Chunk":
        return Chunk(self.arrival, self.end, self.digests[-1:])

    async def write(self, draft: Draft, _receipts: object) -> int | None:
        """Return how many messages were added, or None if nothing had to change."""
        if (new := await self._new_entries(draft)) is None:
            return None
        arrival = self.arrival
        conversation = arrival.heading.conversation
        is_created = draft.live is None
        state = draft.live or draft.create(conversation.owner)
        if is_created:
            state.active_time = arrival.active_time
            if conversation.HasField("create_time"):
                state.head.create_time = conversation.create_time.ToMicroseconds()
        elif new:
            state.active_time = max(state.active_time, arrival.active_time)
        draft.add_entries(new)
        if is_created or self.is_last:
            await self._write_heading(draft)
        if self.is_last:
            await self._write_ending(draft)
        draft.mark_changed()
        mark = state.head.import_mark
        mark.count, mark.digest, mark.revision = self.end, self.digests[-1], state.head.revision
        mark.heading_digest = arrival.heading_digest if self.is_last else b""
        return len(new)

    async def rehearse(self, draft: Draft, _receipts: object) -> int | None:
        """Answer as `write` would, and change nothing."""
        if self.arrival.is_changed:
            return len(self.entries)
        new = await self._new_entries(draft)
        return None if new is None else len(new)

    async def _new_entries(self, draft: Draft) -> list[Entry] | None:
        if (state := draft.live) is None:
            if self.start:
                raise _refusal("it was deleted or expired during the import")
            return self.entries
        head, mark = state.head, state.head.import_mark
        owner = self.arrival.heading.conversation.owner
        if owner and state.owner not in ("", owner):
            raise _refusal("the target has a conversation of that id with another owner")
        if mark.count > self.end and not self.is_last:
            return None  # A later chunk compares the hash.
        held = mark.count - self.start
        if not head.HasField("import_mark"):
            reason = "the target has another conversation of that id"
        elif not 0 <= held <= len(self.entries) or self.digests[held] != mark.digest:
            reason = "it no longer begins with the messages that an earlier import brought"
        else:
            new = self.entries[held:]
            if not new and (not self.is_last or mark.heading_digest == self.arrival.heading_digest):
                return None
            if head.revision == mark.revision:
                return new
            reason = "it has changed both in the source and in the target since it was imported"
        if await self._is_stored(draft):
            return None
        raise _refusal(reason)

    async def _is_stored(self, draft: Draft) -> bool:
        """Tell whether the target holds these messages anyway, as the store that they left does."""
        heading = self.arrival.heading
        if heading.conversation.owner and not draft.state.owner:
            return False
        if self.is_last and heading.system_message:
            stored = (await draft.slots()).system_message
            if _said(stored) != _said(heading.system_message):
                return False
        if not self.entries:
            return True
        found = draft.stored.scan(self.entries[0].sequence - 1, self.entries[-1].sequence)
        return [_said(entry.message()) async for entry in found] == [
            _said(entry.message()) for entry in self.entries
        ]

    async def _write_heading(self, draft: Draft) -> None:
        heading, head, slots = self.arrival.heading, draft.state.head, await draft.slots()
        conversation = heading.conversation
        draft.claim(conversation.owner)
        draft.set_settings(conversation.settings)
        head.title = conversation.title
        head.metadata.clear()
        head.metadata.update(conversation.metadata)
        if heading.system_message:
            slots.system_message.CopyFrom(heading.system_message)
            slots.system_tokens = tokens_of(heading.system_message)
        else:
            await draft.drop_system_message()

    async def _write_ending(self, draft: Draft) -> None:
        """Set what must wait for the whole log: the summary and the next sequence."""
        heading, state, slots = self.arrival.heading, draft.state, await draft.slots()
        head = state.head
        if summary := heading.summary:
            slots.summary.CopyFrom(summary)
            slots.summary_tokens = estimate_text_tokens(summary.text)
            head.summary_through = summary.through_sequence
            head.summarized_count = self.arrival.summarized_count
        else:
            await draft.drop_summary()
        head.issued_sequence = max(
            head.issued_sequence, head.summary_through, heading.next_sequence - 1
        )
        if not head.message_count:
            state.floor = head.issued_sequence + 1


def _said(message: ChatMessage) -> ChatMessage:
    """Return a copy without the time, which for some sources is that of the import."""
    copy = ChatMessage()
    copy.CopyFrom(message)
    copy.ClearField("create_time")
    return copy


def _refusal(reason: str) -> StoreError:
    return StoreError(Reason.CONVERSATION_EXISTS, reason)
