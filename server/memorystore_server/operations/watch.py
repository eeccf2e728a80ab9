"""WatchConversation: stream a conversation's changes to a follower.

The server keeps no list of events. A watch holds only a cursor, which is the etag that it sent
last. Whenever the conversation may have changed, the watch reads it and compares:

- If the log has only grown or been trimmed since the cursor, it sends the new messages.
- If the log was rewritten, it sends a snapshot, which replaces the follower's copy.

A follower who reconnects passes the same etag as `after_etag`, so resuming needs no other code.
"""

from collections.abc import AsyncIterator

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.etag import Etag
from memorystore_server.model.head import Head, describe
from memorystore_server.model.rows import entries_of
from memorystore_server.model.validation import check_at_least
from memorystore_server.operations.pages import PAGE_BYTES, fill_page, fill_slots
from memorystore_server.store.log_reader import LogReader, Stale
from memorystore_server.store.store import Store
from memorystore_server.store.watch_notifier import Listener

_EVENT_MESSAGES = 256


async def watch_conversation(
    store: Store, caller: Caller, request: api.WatchConversationRequest
) -> AsyncIterator[api.WatchConversationResponse]:
    key = caller.key(request.conversation_id)
    check_at_least("tail", request.tail, 0)
    tail = request.tail if request.HasField("tail") else None
    cursor = request.after_etag if request.HasField("after_etag") else None
    is_first = True
    with store.watchers.listen(key) as listener:
        while True:
            # This is cleared before the read, so that a commit during the read is not missed.
            listener.woken.clear()
            try:
                event = await _event_after(store, caller, key, cursor, tail, listener)
            except Stale:
                continue
            caught_up = event.caught_up
            # The first event is sent even if nothing is new, to confirm the follower's copy.
            if is_first or event.conversation.etag != cursor:
                cursor, is_first = event.conversation.etag, False
                yield event
            del event  # A watch may be idle for hours, and should hold no messages meanwhile.
            if caught_up:
                await listener.woken.wait()


async def _event_after(
    store: Store, caller: Caller, key: Key, cursor: str | None, tail: int | None, listener: Listener
) -> api.WatchConversationResponse:
    """Read the next event for a follower.

    `cursor` is None if the follower has seen nothing yet. It is empty if the follower has seen that
    the conversation does not exist, and so already has the right, empty copy.
    """
    etag = Etag.parse(cursor) if cursor else None
    after = min(etag.sequence, MAX_SEQUENCE) if etag else 0
    span = Span(after, MAX_SEQUENCE, _EVENT_MESSAGES, PAGE_BYTES)
    record, rows, slots, _ = await store.engine.read(key, span, slots=True)
    head = store.visible_head(caller, record)
    listener.version = record.version if record else 0
    listener.expire_time = head.expire_time if head else 0

    event = api.WatchConversationResponse()
    describe(event.conversation, key, head, store.defaults)
    if head is None:
        event.is_snapshot, event.caught_up = cursor != "", True
        return event
    log = LogReader(store.engine, head)
    event.is_snapshot = cursor != "" and not (etag and await log.grew_from(etag))
    if event.is_snapshot and (start := await _snapshot_start(log, head, tail)) != after:
        rows = await log.read(Span(start, head.data.last_sequence, _EVENT_MESSAGES, PAGE_BYTES))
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
    return event


async def _snapshot_start(log: LogReader, head: Head, tail: int | None) -> int:
    """Return the sequence after which a snapshot of the newest `tail` messages begins."""
    if tail is None or tail >= head.data.message_count:
        return 0
    return await log.sequence_at(tail, newest_first=True)
