"""A conversation being changed: edits to a copy of its head, collected into one `Change`."""

import random
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import TYPE_CHECKING

from memorystore.v1.conversation_pb2 import Settings
from memorystore.v1.message_pb2 import ROLE_SYSTEM
from memorystore_server.engines.protocol import Change, HeadRecord, Key, Receipt
from memorystore_server.errors import Reason, StoreError
from memorystore_server.model.admission import Incoming
from memorystore_server.model.head import State
from memorystore_server.model.rows import STARTS_TURN, Entry
from memorystore_server.model.storage_pb2 import Head, Slots
from memorystore_server.store.log_reader import Stale, StoredLog

if TYPE_CHECKING:
    from memorystore_server.store.store import Store

# Removing more than this many of the oldest rows is left to the purge, so no commit takes long.
_MOST_ROWS_ERASED = 100
# Not the module's shared generator, which an embedding program may seed.
_random_bits = random.Random().getrandbits


class Draft:
    """Holds the head's counts and bounds true through every edit. The rules are its callers'."""

    def __init__(self, store: "Store", key: Key, before: HeadRecord | None, now: int) -> None:
        self.key = key
        self.now = now
        self.before = before
        self.receipts: list[Receipt] = []
        self._store = store
        self._live = State.if_live(before, store.defaults, now)
        self._stored = StoredLog(store.engine, self._live) if self._live else None
        self._is_changed = False
        self._slots: Slots | None = None
        self._added: list[Entry] = []
        self._edited: list[Entry] = []
        self._erased: list[tuple[int, int]] = []

    @property
    def live(self) -> State | None:
        """The conversation, unless it is unknown or has expired."""
        return self._live

    @property
    def state(self) -> State:
        assert self._live is not None
        return self._live

    @property
    def stored(self) -> StoredLog:
        """The log as it was before this draft."""
        assert self._stored is not None
        return self._stored

    def mark_changed(self, *, visibly: bool = True) -> None:
        self._is_changed = True
        if visibly:
            self.state.head.revision = _random_bits(64) | 1

    def create(self, owner: str) -> State:
        if not owner and self._store.config.require_owner:
            raise StoreError(Reason.OWNER_REQUIRED, "owner is required to create a conversation")
        # The time comes first, so that indexes on new logs grow at one end.
        log = self.now.to_bytes(7) + _random_bits(72).to_bytes(9)
        head = Head(epoch=_random_bits(64), create_time=self.now).SerializeToString()
        record = HeadRecord(self.key, 0, log, 1, owner, self.now, 0, head)
        self._live, self._stored, self._slots = State(record, self._store.defaults), None, Slots()
        self.mark_changed()
        return self._live

    def delete(self) -> None:
        self._live = None
        self._is_changed = self.before is not None

    def claim(self, owner: str) -> None:
        state = self.state
        if owner and owner != state.owner:
            if state.owner:
                raise StoreError(
                    Reason.OWNER_MISMATCH, "owner differs from the conversation's, which is fixed"
                )
            state.owner = owner
            self.mark_changed()

    def set_settings(self, settings: Settings) -> None:
        state = self.state
        if settings != state.head.settings:
            state.head.settings.CopyFrom(settings)
            state.policy = self._store.defaults.overridden_by(settings)
            self.mark_changed()

    async def slots(self) -> Slots:
        """Return the slots. Whoever changes them marks the draft as changed."""
        if self._slots is None:
            reading = await self._store.engine.read(self.key, slots=True)
            if reading.head != self.before:
                raise Stale
            self._slots = Slots.FromString(reading.slots)
        return self._slots

    async def drop_system_message(self) -> None:
        slots = await self.slots()
        if slots.HasField("system_message"):
            slots.ClearField("system_message")
            slots.system_tokens = 0
            self.mark_changed()

    async def drop_summary(self) -> None:
        head = self.state.head
        if head.summary_through:
            slots = await self.slots()
            slots.ClearField("summary")
            slots.summary_tokens = head.summary_through = head.summarized_count = 0
            self.mark_changed()

    async def append(self, messages: Iterable[Incoming]) -> range:
        """Add messages, and return the sequences that those of the log got."""
        state, now, stamp = self.state, self.now, _random_bits(32)
        first = sequence = state.head.issued_sequence + 1
        entries = []
        for incoming in messages:
            if incoming.message.role == ROLE_SYSTEM:
                slots = await self.slots()
                slots.system_message.CopyFrom(incoming.placed(0, now))
                slots.system_tokens = incoming.tokens
            else:
                body = incoming.placed(sequence, now).SerializeToString()
                entries.append(Entry(sequence, incoming.flags, incoming.tokens, stamp, now, body))
                sequence += 1
        self.add_entries(entries)
        state.active_time = max(state.active_time, now)
        self.mark_changed()
        return range(first, sequence)

    def add_entries(self, entries: Sequence[Entry]) -> None:
        """Add messages that have their sequences, above all that were given out."""
        if not entries:
            return
        state, last = self.state, entries[-1]
        head = state.head
        if not head.message_count:
            state.floor = entries[0].sequence
        head.issued_sequence = head.last_sequence = last.sequence
        head.last_stamp = last.stamp
        head.message_count += len(entries)
        for entry in reversed(entries):
            if entry.flags & STARTS_TURN:
                head.turn_start = entry.sequence
                break
        self._added += entries

    async def oldest_first(self) -> AsyncIterator[Entry]:
        """Yield the log as it is now, if nothing but its oldest messages was removed."""
        floor = self.state.floor
        if self._stored:
            last = self._erased[0][0] - 1 if self._erased else self.state.head.last_sequence
            async for entry in self._stored.scan(floor - 1, last):
                yield entry
        for entry in self._added:
            if entry.sequence >= floor:
                yield entry

    def drop_oldest(self, count: int, first_kept: int | None) -> None:
        """Remove the `count` messages before `first_kept`, or all. This is no rewrite."""
        state = self.state
        head = state.head
        state.floor = first_kept or head.issued_sequence + 1
        head.message_count -= count
        head.summarized_count = max(0, head.summarized_count - count)
        if head.turn_start < state.floor:
            head.turn_start = 0
        if not head.message_count:
            head.last_sequence = head.last_stamp = 0
        self.mark_changed()

    async def drop_after(self, sequence: int) -> int:
        """Remove all that follows a sequence, and return how many messages that was."""
        head = self.state.head
        if sequence >= max(head.last_sequence, head.summary_through):
            return 0
        await self.rewrite(sequence + 1)
        if sequence < self.state.floor:
            self.drop_oldest(count := head.message_count, None)
            return count
        count = await self.stored.count(sequence, head.last_sequence)
        if count:
            self._erased.append((sequence + 1, head.last_sequence))
            head.message_count -= count
            await self._find_tail(sequence, set())
        return count

    async def drop(self, sequences: Sequence[int]) -> None:
        """Remove stored messages, given in ascending order."""
        state, gone = self.state, set(sequences)
        await self.rewrite(sequences[0])
        if len(gone) == state.head.message_count:
            self.drop_oldest(len(gone), None)
            return
        state.head.message_count -= len(gone)
        async for entry in self.stored.scan(0, state.head.last_sequence):
            if entry.sequence not in gone:
                state.floor = entry.sequence
                break
        self._erased += [(at, at) for at in sequences if at > state.floor]
        await self._find_tail(state.head.last_sequence, gone)

    async def edit(self, entry: Entry) -> None:
        head = self.state.head
        await self.rewrite(entry.sequence)
        self._edited.append(entry)
        if entry.flags & STARTS_TURN:
            head.turn_start = max(head.turn_start, entry.sequence)
        elif head.turn_start == entry.sequence:
            await self._find_turn_start(entry.sequence - 1, set())

    async def rewrite(self, first_touched: int) -> None:
        head = self.state.head
        head.epoch = _random_bits(64)
        self.mark_changed()
        if first_touched <= head.summary_through:
            await self.drop_summary()

    async def _find_tail(self, through: int, gone: set[int]) -> None:
        head = self.state.head
        async for entry in self.stored.scan(0, through, newest_first=True):
            if entry.sequence not in gone:
                head.last_sequence, head.last_stamp = entry.sequence, entry.stamp
                break
        if head.turn_start > through or head.turn_start in gone:
            await self._find_turn_start(min(through, head.turn_start), gone)

    async def _find_turn_start(self, through: int, gone: set[int]) -> None:
        self.state.head.turn_start = 0
        async for entry in self.stored.scan(0, through, newest_first=True):
            if entry.flags & STARTS_TURN and entry.sequence not in gone:
                self.state.head.turn_start = entry.sequence
                return

    def change(self) -> Change | None:
        """Return what there is to commit."""
        before, state = self.before, self._live
        if not self._is_changed:
            return (
                Change(self.key, before, before, receipts=self.receipts) if self.receipts else None
            )
        after = state.record(_random_bits(63) | 1) if state else None
        change = Change(self.key, before, after, erased=self._erased, receipts=self.receipts)
        if after:
            change.added = [entry.row() for entry in self._added if entry[0] >= after.floor]
            change.edited = [entry.row() for entry in self._edited]
            change.slots = None if self._slots is None else self._slots.SerializeToString()
        if before and (not after or after.log != before.log or after.floor != before.floor):
            dead_through = Head.FromString(before.data).last_sequence
            if after and after.log == before.log:
                dead_through = min(dead_through, after.floor - 1)
            if dead_through - before.floor >= _MOST_ROWS_ERASED:
                change.discarded_through = dead_through
            elif dead_through >= before.floor:
                self._erased.append((before.floor, dead_through))
        return change
