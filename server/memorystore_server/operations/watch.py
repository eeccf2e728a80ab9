"""WatchConversation: stream a conversation's changes to a follower.

The server keeps no list of events. A watch holds only a cursor, which is the etag that it sent
last. Whenever the conversation may have changed, the watch reads it and compares:

- If the log has only grown or been trimmed since the cursor, it sends the new messages.
- If the log was rewritten, it sends a snapshot, which replaces the follower's copy.

A follower who reconnects passes the same etag as `after_etag`, so resuming needs no other code.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.etag import Etag
from memorystore_server.model.head import Head, describe
from memorystore_server.model.rows import entries_of, size_of
from memorystore_server.model.validation import check_at_least
from memorystore_server.operations.pages import PAGE_BYTES, fill_page, fill_slots, stream_page_bytes
from memorystore_server.store.allowance import memory_of_response
from memorystore_server.store.log_reader import LogReader, Stale
from memorystore_server.store.store import Store
from memorystore_server.store.views import View, run_on_view
from memorystore_server.store.watch_notifier import SharedReads

_EVENT_MESSAGES = 256
_MESSAGES_PER_SLOTS = 4


class _Wanted(NamedTuple):
    """All that decides what a watch's next event holds."""

    key: Key
    # None if the follower has seen nothing yet. It is empty if the follower has seen that the
    # conversation does not exist, and so already has the right, empty copy.
    cursor: str | None
    tail: int | None
    max_bytes: int


class _Event(NamedTuple):
    """An encoded response, and what a watch must know about it."""

    data: bytes
    etag: str
    caught_up: bool
    # The next three describe the head. The owner is None if the conversation does not exist.
    owner: str | None
    version: int
    expire_time: int


async def watch_conversation(
    store: Store, caller: Caller, request: api.WatchConversationRequest
) -> AsyncIterator[bytes]:
    key = caller.key(request.conversation_id)
    check_at_least("tail", request.tail, 0)
    tail = request.tail if request.HasField("tail") else None
    cursor = request.after_etag if request.HasField("after_etag") else None
    is_first = True
    shared: SharedReads | None = None

    async def next_event() -> _Event:
        nonlocal shared
        reads, shared = shared, None
        wanted = _Wanted(key, cursor, tail, stream_page_bytes(store, caller))
        if reads is None:
            return await run_on_view(store, caller, _next_event, wanted)
        event = await _shared_event(store, wanted, reads)
        if event.owner is not None:
            caller.check_may_touch(event.owner)
        return event

    with store.watchers.listen(key) as listener:
        while True:
            event = await store.stream_memory.take_for(caller, next_event, _memory_of)
            listener.version, listener.expire_time = event.version, event.expire_time
            try:
                # The first event is sent even if nothing is new, to confirm the follower's copy.
                if is_first or event.etag != cursor:
                    cursor, is_first = event.etag, False
                    yield event.data
            finally:
                store.stream_memory.give_back(caller, _memory_of(event))
            caught_up = event.caught_up
            del event  # A watch may be idle for hours, and should hold no messages meanwhile.
            if caught_up:
                shared = await listener.wait()


def _memory_of(event: _Event) -> int:
    return memory_of_response(event.data)


async def _shared_event(store: Store, wanted: _Wanted, reads: SharedReads) -> _Event:
    """Return an event that other watches may get too. It is read with the tenant's rights."""
    if (read := reads.get(wanted)) is None:
        tenant = Caller(wanted.key.tenant)
        read = reads[wanted] = asyncio.create_task(run_on_view(store, tenant, _next_event, wanted))
        # If all its watches end first, nobody looks at its error, and asyncio would log that.
        read.add_done_callback(lambda done: done.cancelled() or done.exception())
    event: _Event = await asyncio.shield(read)
    return event


async def _next_event(view: View, wanted: _Wanted) -> _Event:
    while True:
        with suppress(Stale):
            return await _read_event(view, wanted)


async def _read_event(view: View, wanted: _Wanted) -> _Event:
    key, cursor, tail, max_bytes = wanted
    etag = Etag.parse(cursor) if cursor else None
    after = min(etag.sequence, MAX_SEQUENCE) if etag else 0
    # A new follower who asks for the newest messages has no use for the oldest.
    skips_start = cursor is None and tail is not None
    span = None if skips_start else Span(after, MAX_SEQUENCE, _EVENT_MESSAGES, max_bytes)
    head, (record, rows, slots, _) = await view.read(key, span, slots=True)
    version = record.version if record else 0

    event = api.WatchConversationResponse()
    describe(event.conversation, key, head, view.defaults)
    if head is None:
        event.is_snapshot, event.caught_up = cursor != "", True
        return _Event(event.SerializeToString(), "", True, None, version, 0)
    log = LogReader(view.engine, head)
    event.is_snapshot = cursor != "" and not (etag and await log.grew_from(etag))
    start = await _snapshot_start(log, head, tail) if event.is_snapshot else after
    # Every event repeats the slots, so an event with large slots should hold more messages too.
    enough = min(max(max_bytes, _MESSAGES_PER_SLOTS * len(slots)), PAGE_BYTES)
    if skips_start or start != after or max_bytes <= size_of(rows) < enough:
        rows = await log.read(Span(start, head.data.last_sequence, _EVENT_MESSAGES, enough))
        after = start

    fill_slots(event, slots)
    if taken := fill_page(event, rows):
        after, _ = rows[taken - 1]
    event.caught_up = after >= head.data.last_sequence
    if not event.caught_up:
        # More messages follow than one event holds. So this event's etag names its own last
        # message, and the next event, or a resumed watch, goes on from there.
        [last] = entries_of(rows[taken - 1 : taken])
        event.conversation.etag = str(
            head.etag._replace(sequence=last.sequence, stamp=last.stamp, revision=0)
        )
    data, cursor = event.SerializeToString(), event.conversation.etag
    return _Event(data, cursor, event.caught_up, head.owner, version, head.expire_time)


async def _snapshot_start(log: LogReader, head: Head, tail: int | None) -> int:
    """Return the sequence after which a snapshot of the newest `tail` messages begins."""
    if tail is None or tail >= head.data.message_count:
        return 0
    return await log.sequence_at(tail, newest_first=True)
