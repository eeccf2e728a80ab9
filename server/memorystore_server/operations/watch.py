"""WatchConversation. Every event is read from storage, starting at the follower's place."""

from collections.abc import AsyncIterator

from memorystore.v1 import memory_store_pb2 as api
from memorystore_server.engines.protocol import MAX_SEQUENCE, Key, Span
from memorystore_server.model.access import Caller
from memorystore_server.model.etag import Etag
from memorystore_server.model.head import State, describe
from memorystore_server.model.rows import entries_of
from memorystore_server.model.validation import check_at_least
from memorystore_server.operations.pages import PAGE_BYTES, fill_page, fill_slots
from memorystore_server.store.log_reader import Stale, StoredLog
from memorystore_server.store.store import Store
from memorystore_server.store.watch_notifier import Listener

_EVENT_MESSAGES = 256


async def watch_conversation(
    store: Store, caller: Caller, request: api.WatchConversationRequest
) -> AsyncIterator[api.WatchConversationResponse]:
    key = caller.key(request.conversation_id)
    check_at_least("tail", request.tail, 0)
    tail = request.tail if request.HasField("tail") else None
    place = request.after_etag if request.HasField("after_etag") else None
    is_first = True
    with store.signals.listen(key) as listener:
        while True:
            listener.woken.clear()
            try:
                event = await _event_after(store, caller, key, place, tail, listener)
            except Stale:
                continue
            caught_up = event.caught_up
            # The first event goes out even if nothing is new, to say that the copy is current.
            if is_first or event.conversation.etag != place:
                place, is_first = event.conversation.etag, False
                yield event
            del event  # An idle watch holds no messages.
            if caught_up:
                await listener.woken.wait()


async def _event_after(
    store: Store, caller: Caller, key: Key, place: str | None, tail: int | None, listener: Listener
) -> api.WatchConversationResponse:
    """`place` is the follower's etag: empty if it saw no conversation, None if it saw nothing."""
    etag = Etag.parse(place) if place else None
    after = min(etag.sequence, MAX_SEQUENCE) if etag else 0
    span = Span(after, MAX_SEQUENCE, _EVENT_MESSAGES, PAGE_BYTES)
    head, rows, slots, _ = await store.engine.read(key, span, slots=True)
    state = store.visible(caller, head)
    listener.version = head.version if head else 0
    listener.expire_time = state.expire_time if state else 0

    event = api.WatchConversationResponse()
    describe(event.conversation, key, state, store.defaults)
    if state is None:
        event.is_snapshot, event.caught_up = place != "", True
        return event
    log = StoredLog(store.engine, state)
    event.is_snapshot = place != "" and not (etag and await log.grew_from(etag))
    if event.is_snapshot and (start := await _snapshot_start(log, state, tail)) != after:
        rows = await log.read(Span(start, state.head.last_sequence, _EVENT_MESSAGES, PAGE_BYTES))
        after = start

    fill_slots(event, slots)
    if taken := fill_page(event, rows):
        after = rows[taken - 1][0]
    event.caught_up = after >= state.head.last_sequence
    if not event.caught_up:
        [last] = entries_of(rows[taken - 1 : taken])
        event.conversation.etag = str(
            state.etag._replace(sequence=last.sequence, stamp=last.stamp, revision=0)
        )
    return event


async def _snapshot_start(log: StoredLog, state: State, tail: int | None) -> int:
    """Return the sequence after which a snapshot begins."""
    if tail is None or tail >= state.head.message_count:
        return 0
    return await log.nth(tail, newest_first=True)
